package object_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1alpha1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1alpha1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

var (
	named   = metav1.ObjectMeta{Namespace: "team", Name: "a", Labels: map[string]string{"k": "v"}}
	account = &corev1.ServiceAccount{
		ObjectMeta: named, AutomountServiceAccountToken: new(false),
		Secrets: []corev1.ObjectReference{{Name: "git"}}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
	}
)

func TestFromLosesNothing(t *testing.T) {
	for resource, typed := range map[string]runtime.Object{
		"secrets":              &corev1.Secret{ObjectMeta: named, Type: corev1.SecretTypeTLS, Immutable: new(true), Data: map[string][]byte{"k": {0}}},
		"configmaps":           &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"t": "x"}, BinaryData: map[string][]byte{"b": {1}}},
		"serviceaccounts":      account,
		"namespaces":           &corev1.Namespace{ObjectMeta: named},
		"resourcequotas":       &corev1.ResourceQuota{ObjectMeta: named, Spec: corev1.ResourceQuotaSpec{Scopes: []corev1.ResourceQuotaScope{"BestEffort"}}},
		"limitranges":          &corev1.LimitRange{ObjectMeta: named, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: "Pod"}}}},
		"networkpolicies":      &networkingv1.NetworkPolicy{ObjectMeta: named, Spec: networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{"Egress"}}},
		"rolebindings":         &rbacv1.RoleBinding{ObjectMeta: named, RoleRef: rbacv1.RoleRef{Name: "edit"}, Subjects: []rbacv1.Subject{{Name: "team"}}},
		"roles":                &rbacv1.Role{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}}}},
		"pipelines":            &pipelinev1.Pipeline{ObjectMeta: named, Spec: pipelinev1.PipelineSpec{Description: "d"}},
		"tasks":                &pipelinev1.Task{ObjectMeta: named, Spec: pipelinev1.TaskSpec{Description: "d"}},
		"stepactions":          &pipelinev1beta1.StepAction{ObjectMeta: named, Spec: pipelinev1beta1.StepActionSpec{Image: "i"}},
		"verificationpolicies": &pipelinev1alpha1.VerificationPolicy{ObjectMeta: named, Spec: pipelinev1alpha1.VerificationPolicySpec{Mode: "warn"}},
		"localqueues":          &kueue.LocalQueue{ObjectMeta: named, Spec: kueue.LocalQueueSpec{ClusterQueue: "all"}},
	} {
		o := object.From(typed)
		if got := o.Typed(); !reflect.DeepEqual(got, typed) {
			t.Errorf("got %v, want %v", got, typed)
		}
		if key := o.Key(); key.Namespace != "team" || key.Name != "a" || key.Kind.Resource() != resource {
			t.Errorf("the key of one of the %s is %#v", resource, key)
		}
	}
	if o := object.From(&corev1.Pod{}); o != nil {
		t.Errorf("a Pod gave %v", o)
	}
}

func TestFromDropsManagedFieldsFromItsResultOnly(t *testing.T) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}}}
	if o := object.From(secret); o.ManagedFields != nil || len(secret.ManagedFields) != 1 {
		t.Errorf("the result has %v and the Secret %v", o.ManagedFields, secret.ManagedFields)
	}
}

func TestFormattingShowsNoValue(t *testing.T) {
	o := object.From(&corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"token": []byte("hunter2")}})
	for _, format := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		for _, argument := range []any{o, *o, []*object.Object{o}} {
			if text := fmt.Sprintf(format, argument); strings.Contains(text, "token") {
				t.Errorf("%s of a %T shows the data", format, argument)
			}
		}
	}
}

func TestSameData(t *testing.T) {
	for name, test := range map[string]struct {
		a, b object.Object
		same bool
	}{
		"nil and empty":      {b: object.Object{Data: map[string][]byte{}, Text: map[string]string{}}, same: true},
		"nil and empty item": {object.Object{Data: map[string][]byte{"k": nil}}, object.Object{Data: map[string][]byte{"k": {}}}, true},
		"other metadata":     {b: object.Object{ObjectMeta: named, Immutable: true}, same: true},
		"other type":         {b: object.Object{Type: corev1.SecretTypeTLS}},
		"a further key":      {b: object.Object{Data: map[string][]byte{"k": nil}}},
		"other value":        {object.Object{Data: map[string][]byte{"k": {1}}}, object.Object{Data: map[string][]byte{"k": {2}}}, false},
		"other text":         {object.Object{Text: map[string]string{"k": "x"}}, object.Object{Text: map[string]string{"k": "y"}}, false},
	} {
		if test.a.SameData(&test.b) != test.same || test.b.SameData(&test.a) != test.same {
			t.Errorf("%s: want %t both ways", name, test.same)
		}
	}
}

func TestLinksKeepTheirField(t *testing.T) {
	if got, want := object.From(account).Links(), []object.Link{{Name: "git"}, {Name: "pull", Pull: true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestIDsSortByKindThenName(t *testing.T) {
	want := []object.ID{{Kind: object.ConfigMap, Name: "z"}, {Kind: object.Secret, Name: "a"}, {Kind: object.Secret, Name: "b"}}
	if got := slices.SortedFunc(slices.Values([]object.ID{want[2], want[0], want[1]}), object.ID.Compare); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAKindWithoutARowPassesForNoOther(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("it has a resource")
		}
	}()
	t.Log(object.Kind("Pod").Resource())
}
