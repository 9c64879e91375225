package gittoken

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// The keys of a git-auth Secret, as Pipelines-as-Code lays it out.
const (
	keyConfig      = ".gitconfig"
	keyCredentials = ".git-credentials"   //nolint:gosec // A name.
	keyToken       = "git-provider-token" //nolint:gosec // A name.
)

// Stamp ties a token on a spoke to one stay of one run there.
type Stamp struct {
	// Workload names the hub Workload. Stay is the UID of the spoke's.
	Workload string    `json:"workload"`
	Stay     types.UID `json:"stay,omitempty"`
	// Spoke is there because two MultiKueueClusters may lead to one cluster.
	Spoke string `json:"spoke"`
	// Term tells apart the leaders of a spoke. A leader never reads back a token of its own, which it may have revoked.
	Term string `json:"term"`
	// Successor is true if the run had another token before this one.
	Successor bool `json:"successor,omitempty"`
}

// Record is what a copy's annotation says of the token in it. Whoever edits the spoke can forge one, so it
// can spare a mint, but it permits nothing.
type Record struct {
	Stamp
	Scope
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
}

// Secret is the git-auth Secret that holds the token. It takes nothing from the hub's.
func (t *Token) Secret(key object.Key, stamp Stamp) *object.Object {
	// Only a time past the year 9999 cannot be encoded.
	record, _ := json.Marshal(Record{Stamp: stamp, Scope: t.Scope, Issued: t.Issued.UTC(), Expires: t.Expires.UTC()})
	return &object.Object{
		Kind: object.Secret, Type: corev1.SecretTypeOpaque, Data: t.data(),
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name, ResourceVersion: t.Version(),
			Labels:      map[string]string{"app.kubernetes.io/managed-by": pipelinesascode.GroupName},
			Annotations: map[string]string{syncer.AnnotationMinted: string(record)},
		},
	}
}

func (t *Token) data() map[string][]byte {
	scheme, value := "https", url.QueryEscape(t.Value)
	if t.Repo.Plain {
		scheme = "http"
	}
	return map[string][]byte{
		keyConfig:      fmt.Appendf(nil, "[credential \"%s://%s\"]\n\thelper = store\n", scheme, t.Repo.Host),
		keyCredentials: fmt.Appendf(nil, "%s://%s:%s@%s", scheme, url.QueryEscape(t.User), value, t.Repo),
		keyToken:       []byte(value),
	}
}

// RecordOf reads the Record in a copy's annotations, if they have one.
func RecordOf(annotations map[string]string) (record Record, found bool) {
	text, found := annotations[syncer.AnnotationMinted]
	return record, found && json.Unmarshal([]byte(text), &record) == nil && record.Workload != ""
}

// ReadBack gives the token in a spoke's copy, or nil unless the copy is just as Secret made it. The hub's
// Secret of that name, which may be nil, is there to be told apart: its token is not ours, whatever the Record says.
func ReadBack(made, onHub *object.Object) (*Token, Stamp) {
	record, found := RecordOf(made.Annotations)
	credentials, err := url.Parse(string(made.Data[keyCredentials]))
	if !found || err != nil || onHub != nil && slices.Equal(onHub.Data[keyToken], made.Data[keyToken]) {
		return nil, Stamp{}
	}
	token := &Token{Scope: record.Scope, User: credentials.User.Username(), Issued: record.Issued, Expires: record.Expires}
	token.Value, _ = credentials.User.Password()
	if token.Value == "" || !maps.EqualFunc(made.Data, token.data(), slices.Equal) {
		return nil, Stamp{}
	}
	return token, record.Stamp
}
