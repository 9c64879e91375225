package delivery

import (
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

func want(edit *object.Object, hub string, links []object.Link) bool {
	_, changed := relink(edit, hub, links, func(link object.Link) bool { return slices.Contains(links, link) })
	return changed
}

// Whatever two hubs want in turn, a second look writes nothing, and at the end the account is as it was.
func TestLinksSettleAndLeaveNoTrace(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	for round := range 500 {
		own := &object.Object{Secrets: []corev1.ObjectReference{{Name: "a"}}, PullSecrets: []corev1.LocalObjectReference{{Name: "b"}}}
		account := own.Editable()
		for range 6 {
			var links []object.Link
			for range random.IntN(4) {
				links = append(links, object.Link{Name: []string{"a", "b", "c", "d"}[random.IntN(4)], Pull: random.IntN(2) == 0})
			}
			hub := []string{"east", "west"}[random.IntN(2)]
			if want(account, hub, links); !hasLinks(account, slices.Concat(links, own.Links())) || want(account, hub, links) {
				t.Fatalf("round %d: %s wants %v, and the account has %v", round, hub, links, account.Links())
			}
		}
		want(account, "east", nil)
		want(account, "west", nil)
		if !slices.Equal(account.Links(), own.Links()) || len(account.Labels)+len(account.Annotations) > 0 {
			t.Fatalf("round %d: the account is left with %v and %v", round, account.Links(), account.Annotations)
		}
	}
}

// Every release has to read what an earlier one stored.
func TestStoredLinkRecord(t *testing.T) {
	const stored = `{"hub":[{"name":"push"},{"name":"pull","pull":true}]}`
	account := new(object.Object).Editable()
	want(account, "hub", []object.Link{{Name: "push"}, {Name: "pull", Pull: true}})
	if got := account.Annotations[syncer.AnnotationLinks]; got != stored {
		t.Errorf("the record is %s, want %s", got, stored)
	}
	account.Annotations[syncer.AnnotationLinks] = "{mangled"
	if want(account, "hub", nil) || len(account.Links()) != 2 {
		t.Errorf("a mangled record made the links %v", account.Links())
	}
}
