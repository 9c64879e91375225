package integration_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func (n tenant) twinOwner(run *rig.Run, spoke *rig.Cluster) []metav1.OwnerReference {
	n.Helper()
	twin, err := run.On(n.ctx, spoke)
	n.must(err)
	return []metav1.OwnerReference{{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: twin.Name, UID: twin.UID}}
}

func TestTheSpokesOwnServes(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "same, other, unsourced"})
	same := newSecret("same")
	n.create(hub, same)
	n.createSources("other", "refused")
	own := []*corev1.Secret{n.create(east, same), n.create(east, newSecret("other")), n.create(east, newSecret("unsourced")), n.create(east, newSecret("refused"))}
	run := n.send(n.newRun("build", "same", "other", "unsourced", "refused").AddPreStep(), east)
	n.gate(run, east)
	n.eventually(passed(run, east), run.Told(syncer.ReasonSpokeOwnDiffers, `"other"`))
	for _, silent := range []string{`"same"`, `"refused"`} {
		if run.Told(syncer.ReasonSpokeOwnDiffers, silent)(n.ctx) == nil {
			t.Errorf("%s is said to differ", silent)
		}
	}

	n.must(run.Finish(n.ctx, east))
	n.eventually(n.lacks(east, run.Secret.Name))
	for _, secret := range own {
		n.now(n.unchanged(east, secret))
	}
}

func TestCopyTakesThePlaceOfTheSpokesOwn(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	n.create(east, newSecret("push"))
	n.eventually(n.send(n.newRun("build"), east).Told(syncer.ReasonSpokeOwnDiffers))
	n.remove(east, "push")
	n.eventually(n.copied(east, "push"))
}

func TestConflictBlocksUntilItClears(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit  func(tenant, *corev1.Secret)
		words string
	}{
		"other data":    {func(_ tenant, s *corev1.Secret) { s.Data = newValue() }, "other data"},
		"another hub":   {func(_ tenant, s *corev1.Secret) { s.Labels[syncer.LabelHub] = "far" }, `hub "far"`},
		"being deleted": {func(_ tenant, s *corev1.Secret) { s.Finalizers = []string{"example.invalid/keep"} }, "being deleted"},
		"another run": {func(n tenant, s *corev1.Secret) {
			s.OwnerReferences = n.twinOwner(n.send(n.newRun("other"), east), east)
		}, "another run"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.newRun("build").AddPreStep()
			squatter := run.Secret.DeepCopy()
			c.edit(n, squatter)
			if n.create(east, squatter); len(squatter.Finalizers) > 0 {
				n.remove(east, squatter.Name)
			}
			squatter = n.get(east, squatter.Name)
			n.gate(n.send(run, east), east)
			n.eventually(waits(run, east, syncer.ReasonConflict, squatter.Name, c.words), history(run, "Warning Conflict"))
			n.consistently(n.unchanged(east, squatter))

			if len(squatter.Finalizers) > 0 {
				n.edit(east, squatter.Name, func(s *corev1.Secret) { s.Finalizers = nil })
			} else {
				n.remove(east, squatter.Name)
			}
			n.eventually(passed(run, east))
			n.now(n.copied(east, squatter.Name))
		})
	}
}

func TestWhatSyncerServiceLeftIsAdopted(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(tenant, *rig.Run, *corev1.Secret){
		"no owner and equal data": func(tenant, *rig.Run, *corev1.Secret) {},
		"the twin's with old data": func(n tenant, run *rig.Run, s *corev1.Secret) {
			s.OwnerReferences, s.Data = n.twinOwner(run, east), newValue()
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.newRun("build")
			n.must(run.Submit(n.ctx), run.Enqueue(n.ctx), run.Reserve(n.ctx, east), run.CreateTwin(n.ctx, east))
			left := run.Secret.DeepCopy()
			edit(n, run, left)
			left = n.create(east, left)
			n.must(run.Place(n.ctx, east.Name))
			n.eventually(n.copied(east, left.Name), n.ownedBy(east, left.Name, run.Name), n.wrote(1, `"adopt"`))
			if n.get(east, left.Name).UID != left.UID {
				t.Error("the Secret was made again, so a pod could have found it missing")
			}
		})
	}
}
