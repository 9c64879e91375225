package integration_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func (n tenant) twinOwner(run *rig.Run, spoke *rig.Cluster) []metav1.OwnerReference {
	n.Helper()
	twin, err := run.On(n.Context(), spoke)
	n.Must(err)
	return []metav1.OwnerReference{{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: twin.Name, UID: twin.UID}}
}

func TestTheSpokesOwnServes(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "same, other, unsourced"})
	same := fixture.NewSecret("same")
	n.CreateSecret(hub, same)
	n.CreateSources("other", "refused")
	own := []*corev1.Secret{n.CreateSecret(east, same), n.CreateSecret(east, fixture.NewSecret("other")), n.CreateSecret(east, fixture.NewSecret("unsourced")), n.CreateSecret(east, fixture.NewSecret("refused"))}
	run := n.send(n.NewRun("build", "same", "other", "unsourced", "refused").AddPreStep(), east)
	n.gate(run, east)
	n.Eventually(passed(run, east), run.Told(syncer.ReasonSpokeOwnDiffers, `"other"`))
	for _, silent := range []string{`"same"`, `"refused"`} {
		if run.Told(syncer.ReasonSpokeOwnDiffers, silent)(n.Context()) == nil {
			t.Errorf("%s is said to differ", silent)
		}
	}

	n.Must(run.Finish(n.Context(), east))
	n.Eventually(n.NoSecret(east, run.Secret.Name))
	for _, secret := range own {
		n.Now(n.Unchanged(east, secret))
	}
}

func TestCopyTakesThePlaceOfTheSpokesOwn(t *testing.T) {
	n := newTenant(t, listsPush)
	n.CreateSources("push")
	n.CreateSecret(east, fixture.NewSecret("push"))
	n.Eventually(n.send(n.NewRun("build"), east).Told(syncer.ReasonSpokeOwnDiffers))
	n.DeleteSecret(east, "push")
	n.Eventually(n.copied(east, "push"))
}

func TestConflictBlocksUntilItClears(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit  func(tenant, *corev1.Secret)
		words string
	}{
		"other data":    {func(_ tenant, s *corev1.Secret) { s.Data = fixture.NewValue() }, "other data"},
		"another hub":   {func(_ tenant, s *corev1.Secret) { s.Labels[syncer.LabelHub] = "far" }, `hub "far"`},
		"being deleted": {func(_ tenant, s *corev1.Secret) { s.Finalizers = []string{"example.invalid/keep"} }, "being deleted"},
		"another run": {func(n tenant, s *corev1.Secret) {
			s.OwnerReferences = n.twinOwner(n.send(n.NewRun("other"), east), east)
		}, "another run"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.NewRun("build").AddPreStep()
			squatter := run.Secret.DeepCopy()
			c.edit(n, squatter)
			if n.CreateSecret(east, squatter); len(squatter.Finalizers) > 0 {
				n.DeleteSecret(east, squatter.Name)
			}
			squatter = n.Secret(east, squatter.Name)
			n.gate(n.send(run, east), east)
			n.Eventually(waits(run, east, syncer.ReasonConflict, squatter.Name, c.words), run.ToldOnly("Warning Conflict"))
			n.Consistently(n.Unchanged(east, squatter))

			if len(squatter.Finalizers) > 0 {
				n.EditSecret(east, squatter.Name, func(s *corev1.Secret) { s.Finalizers = nil })
			} else {
				n.DeleteSecret(east, squatter.Name)
			}
			n.Eventually(passed(run, east))
			n.Now(n.copied(east, squatter.Name))
		})
	}
}

func TestWhatSyncerServiceLeftIsAdopted(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(tenant, *rig.Run, *corev1.Secret){
		"no owner and equal data": func(tenant, *rig.Run, *corev1.Secret) {},
		"the twin's with old data": func(n tenant, run *rig.Run, s *corev1.Secret) {
			s.OwnerReferences, s.Data = n.twinOwner(run, east), fixture.NewValue()
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.NewRun("build")
			n.Must(run.Submit(n.Context()), run.Enqueue(n.Context()), run.Reserve(n.Context(), east), run.CreateTwin(n.Context(), east))
			left := run.Secret.DeepCopy()
			edit(n, run, left)
			left = n.CreateSecret(east, left)
			n.Must(run.Place(n.Context(), east.Name))
			n.Eventually(n.copied(east, left.Name), n.ownedBy(east, left.Name, run.Name), n.wrote(1, `"adopt"`))
			if n.Secret(east, left.Name).UID != left.UID {
				t.Error("the Secret was made again, so a pod could have found it missing")
			}
		})
	}
}
