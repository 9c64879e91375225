package integration_test

import (
	"testing"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func TestGitAuthComesAndGoesWithItsRun(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build"), east)
	name := run.Secret.Name
	n.eventually(n.copied(east, name), n.ownedBy(east, name, run.Name), run.Told(syncer.ReasonDelivered, name, east.Name))
	n.consistently(east.Holds(n.namespace, "secrets/"+name), west.Holds(n.namespace), history(run, "Normal Delivered"), n.wrote(1))

	n.must(run.Finish(n.ctx, east))
	n.eventually(n.lacks(east, name))
	n.consistently(n.lacks(east, name), history(run, "Normal Delivered"), n.wrote(1))
}

func TestCopyDoesNotPassToAWorkloadThatOutlivesItsTwin(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build"), east)
	n.eventually(run.Told(syncer.ReasonDelivered))
	// Without its owner reference, the collector leaves the Workload.
	_, err := east.Kueue.KueueV1beta2().Workloads(n.namespace).Patch(n.ctx, run.WorkloadName(), types.MergePatchType, []byte(`{"metadata": {"ownerReferences": null}}`), metav1.PatchOptions{})
	n.must(err, east.Tekton.TektonV1().PipelineRuns(n.namespace).Delete(n.ctx, run.Name, metav1.DeleteOptions{}))
	n.eventually(n.lacks(east, run.Secret.Name))
	n.consistently(n.wrote(1))
}

func TestEveryOrderOfSecretTwinAndPlacement(t *testing.T) {
	t.Parallel()
	for _, order := range [][3]string{
		{"secret", "twin", "place"}, {"secret", "place", "twin"}, {"twin", "secret", "place"},
		{"twin", "place", "secret"}, {"place", "secret", "twin"}, {"place", "twin", "secret"},
	} {
		t.Run(order[0]+"-"+order[1]+"-"+order[2], func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.newRun("build").AddPreStep()
			n.must(run.Create(n.ctx), run.Enqueue(n.ctx), run.Nominate(n.ctx, east.Name, west.Name), run.Reserve(n.ctx, east), run.Reserve(n.ctx, west))
			early := []rig.Check{n.lacks(east, run.Secret.Name), n.lacks(west, run.Secret.Name)}
			for i, step := range order {
				switch step {
				case "secret":
					// It stays without an owner, as it is for a moment with PaC.
					n.must(run.CreateSecret(n.ctx))
				case "twin":
					n.must(run.CreateTwin(n.ctx, east))
					n.gate(run, east)
					early = append(early, undecided(run, east))
				case "place":
					n.must(run.Place(n.ctx, east.Name))
				}
				if i == 1 {
					n.consistently(early...)
				}
			}
			n.eventually(passed(run, east))
			n.now(n.copied(east, run.Secret.Name), west.Holds(n.namespace))
		})
	}
}

func TestSecretMadeBeforeItsRun(t *testing.T) {
	n := newTenant(t, nil)
	run := n.newRun("build")
	n.must(run.CreateSecret(n.ctx), run.Create(n.ctx), run.Dispatch(n.ctx, east))
	n.eventually(n.copied(east, run.Secret.Name))
	made := n.get(east, run.Secret.Name)
	n.must(run.OwnSecret(n.ctx))
	n.consistently(n.unchanged(east, made), n.wrote(1))
}

func TestEventsComeOnChangeOnly(t *testing.T) {
	n := newLoneTenant(t, nil)
	run := n.sendBare(n.newRun("build"), east)
	n.eventually(run.Told(syncer.ReasonSourceMissing, run.Secret.Name, "Create it"))
	for _, touch := range []string{"a", "b", "c"} {
		n.annotateRepository(annotations{syncer.AnnotationAllowSecrets: touch})
	}
	n.must(run.CreateSecret(n.ctx), run.OwnSecret(n.ctx))
	events := history(run, "Normal SourceMissing", "Normal Delivered")
	n.eventually(events)

	made := n.get(east, run.Secret.Name)
	n.whileDown(func() {})
	later := n.send(n.newRun("later"), east)
	n.eventually(later.Told(syncer.ReasonDelivered))
	n.consistently(events, n.unchanged(east, made))
}

func TestRunMovesToAnotherSpoke(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build"), east)
	name := run.Secret.Name
	n.eventually(n.copied(east, name))

	n.must(run.Evict(n.ctx), run.Dispatch(n.ctx, west))
	n.eventually(n.copied(west, name), run.Told(syncer.ReasonDelivered, west.Name))
	// The first twin may still be running its finally tasks.
	frozen := n.get(east, name)
	n.edit(hub, name, rotate)
	n.eventually(n.copied(west, name))
	n.consistently(n.unchanged(east, frozen))

	n.must(run.Recall(n.ctx, east))
	n.eventually(n.lacks(east, name))
	n.now(n.copied(west, name))
}

func TestRunReturnsToTheSameSpoke(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build").AddPreStep(), east)
	n.eventually(n.copied(east, run.Secret.Name))
	n.must(run.Evict(n.ctx), run.Recall(n.ctx, east), run.Dispatch(n.ctx, east))
	n.gate(run, east)
	n.eventually(passed(run, east))
	n.consistently(n.copied(east, run.Secret.Name))
}

func TestFrozenCopyIsNotMended(t *testing.T) {
	n := newTenant(t, nil)
	run, marker := n.send(n.newRun("build"), east), n.newRun("marker")
	n.eventually(n.copied(east, run.Secret.Name))
	n.must(run.Evict(n.ctx))
	// Its delivery shows that the eviction, which came before, has been seen.
	n.eventually(n.copied(east, n.send(marker, east).Secret.Name))
	n.remove(east, run.Secret.Name)
	n.consistently(n.lacks(east, run.Secret.Name))
}

func TestTwoRunsShareOneGitAuthSecret(t *testing.T) {
	n := newTenant(t, nil)
	first, second := n.newRun("first"), n.newRun("second")
	name := first.Secret.Name
	second.PipelineRun.Annotations[packeys.GitAuthSecret] = name
	second.PipelineRun.Spec.Workspaces[0].Secret = &corev1.SecretVolumeSource{SecretName: name}
	n.must(first.CreateSecret(n.ctx))
	n.sendBare(first, east)
	n.sendBare(second, east)
	n.eventually(n.ownedBy(east, name, "first", "second"))

	n.must(first.Finish(n.ctx, east))
	n.eventually(n.ownedBy(east, name, "second"))
	n.must(second.Finish(n.ctx, east))
	n.eventually(n.lacks(east, name))
}

func TestCopyGoesWithItsRunWhileTheControllerIsDown(t *testing.T) {
	n := newLoneTenant(t, nil)
	run, next := n.send(n.newRun("build"), east), n.newRun("next")
	n.eventually(n.copied(east, run.Secret.Name))
	n.whileDown(func() {
		n.must(run.Finish(n.ctx, east))
		n.eventually(n.lacks(east, run.Secret.Name))
		n.send(next, east)
	})
	n.eventually(n.copied(east, next.Secret.Name))
}

func TestWorkloadNamedInAnAnnotation(t *testing.T) {
	const key = "kueue.x-k8s.io/prebuilt-workload-name"
	n := newTenant(t, nil)
	run := n.newRun("build").AddPreStep()
	n.must(run.Submit(n.ctx), run.Enqueue(n.ctx), run.Reserve(n.ctx, east), run.Place(n.ctx, east.Name))
	// As from Kueue 0.18.
	n.must(run.CreateTwin(n.ctx, east, func(twin *tektonv1.PipelineRun) {
		twin.Annotations[key] = twin.Labels[key]
		delete(twin.Labels, key)
	}))
	n.gate(run, east)
	n.eventually(passed(run, east))
}

func TestForgedTwinGetsNothing(t *testing.T) {
	n := newTenant(t, nil)
	n.createSources("private")
	run := n.newRun("build").AddPreStep()
	n.send(run, east)
	n.eventually(n.copied(east, run.Secret.Name))

	// On a spoke that does not run it, and under another name on the one that does.
	n.must(run.CreateTwin(n.ctx, west))
	n.gate(run, west)
	n.must(run.CreateTwin(n.ctx, east, func(twin *tektonv1.PipelineRun) {
		twin.Name, twin.Annotations[packeys.GitAuthSecret] = "forged", "private"
	}))
	forged := &rig.Run{Hub: hub, Namespace: n.namespace, Name: "forged"}
	n.gate(forged, east)
	n.eventually(waits(run, west, syncer.ReasonNotPlaced), waits(forged, east, syncer.ReasonNotPlaced))
	n.consistently(west.Holds(n.namespace), east.Holds(n.namespace, "secrets/"+run.Secret.Name), n.ownedBy(east, run.Secret.Name, run.Name))
}

func TestTwinThatIsNotPlacedComesToOwnNoSharedCopy(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	owners := []string{"a", "b", "c", "d"}
	for _, name := range owners {
		n.send(n.newRun(name), east)
	}
	n.eventually(n.ownedBy(east, "push", owners...))
	stray := n.send(n.newRun("stray").AddPreStep(), west)
	n.must(stray.CreateTwin(n.ctx, east))
	n.gate(stray, east)
	n.eventually(waits(stray, east, syncer.ReasonNotPlaced))
	n.send(n.newRun("e"), east)
	n.eventually(n.ownedBy(east, "push", append(owners, "e")...))
}

func TestEditedTwinNamesNoOtherSecret(t *testing.T) {
	n := newTenant(t, nil)
	n.createSources("private")
	run := n.newRun("build")
	n.must(run.Submit(n.ctx), run.Enqueue(n.ctx), run.Reserve(n.ctx, east), run.Place(n.ctx, east.Name))
	n.must(run.CreateTwin(n.ctx, east, func(twin *tektonv1.PipelineRun) {
		twin.Annotations[packeys.GitAuthSecret], twin.Annotations[syncer.AnnotationAllowSecrets] = "private", "*"
		twin.Spec.Workspaces[0].Secret.SecretName = "private"
	}))
	only := east.Holds(n.namespace, "secrets/"+run.Secret.Name)
	n.eventually(only)
	n.consistently(only)
}
