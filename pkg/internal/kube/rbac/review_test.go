package rbac_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/rbac"
)

var asked = []rbac.Right{
	{Verb: "get", Resource: "secrets"},
	{Verb: "delete", Resource: "secrets"},
	{Verb: "update", Group: "tekton.dev", Resource: "customruns/status"},
}

// authorizer answers a rules review with rules, or refuses it if that is nil. Its access
// reviews allow whatever is on a status or in a namespace, to all but the user "nobody".
type authorizer struct {
	rules    *authorizationv1.SubjectRulesReviewStatus
	down     bool
	requests atomic.Int32
}

func (a *authorizer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.requests.Add(1)
	w.Header().Set("Content-Type", "application/json")
	var review authorizationv1.SubjectAccessReview
	isRules := path.Base(r.URL.Path) == "selfsubjectrulesreviews"
	if a.down || isRules && a.rules == nil || json.NewDecoder(r.Body).Decode(&review) != nil {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	var status any = a.rules
	if attributes := review.Spec.ResourceAttributes; !isRules {
		allowed := attributes.Subresource == "status" || attributes.Namespace != ""
		status = authorizationv1.SubjectAccessReviewStatus{Allowed: allowed && review.Spec.User != "nobody"}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"status": status})
}

func (a *authorizer) client(t *testing.T) kubernetes.Interface {
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
}

func TestMissing(t *testing.T) {
	rules := []authorizationv1.ResourceRule{
		{Verbs: []string{"get"}, APIGroups: []string{"*"}, Resources: []string{"*"}},
		{Verbs: []string{"*"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"just-one"}},
	}
	type status = authorizationv1.SubjectRulesReviewStatus
	for name, test := range map[string]struct {
		rules    *status
		rights   []rbac.Right
		want     []string
		requests int32
	}{
		"complete rules":         {&status{ResourceRules: rules}, asked, []string{"delete secrets", "update customruns.tekton.dev/status"}, 1},
		"incomplete rules":       {&status{ResourceRules: rules, Incomplete: true}, asked, []string{"delete secrets"}, 3},
		"rules with an error":    {&status{ResourceRules: rules, EvaluationError: "no such role"}, asked, []string{"delete secrets"}, 3},
		"no rules review":        {nil, asked, []string{"get secrets", "delete secrets"}, 4},
		"a right in a namespace": {&status{}, []rbac.Right{{Verb: "get", Resource: "leases", Namespace: "ours"}}, nil, 2},
	} {
		t.Run(name, func(t *testing.T) {
			server := &authorizer{rules: test.rules}
			missing, err := rbac.Missing(t.Context(), server.client(t), test.rights)
			if got := rbac.Strings(missing); err != nil || !slices.Equal(got, test.want) {
				t.Errorf("got %q, %v; want %q", got, err, test.want)
			}
			if got := server.requests.Load(); got != test.requests {
				t.Errorf("made %d requests, want %d", got, test.requests)
			}
		})
	}
}

func TestNoAnswerIsNotAVerdict(t *testing.T) {
	missing, err := rbac.Missing(t.Context(), (&authorizer{down: true}).client(t), asked)
	if missing != nil || !apierrors.IsForbidden(err) {
		t.Errorf("got %v, %v", missing, err)
	}
}

func TestMissingForAsksAboutTheSubject(t *testing.T) {
	client := (&authorizer{}).client(t)
	for _, test := range []struct {
		subject rbac.Subject
		want    []rbac.Right
	}{
		{rbac.ServiceAccount("ours", "controller"), asked[:2]},
		{rbac.Subject{User: "nobody"}, asked},
	} {
		if got, err := rbac.MissingFor(t.Context(), client, test.subject, asked); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%v: got %v, %v", test.subject, got, err)
		}
	}
}
