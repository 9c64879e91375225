package integration_test

import (
	"testing"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func TestGitAuthComesAndGoesWithItsRun(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build"), east)
	name := run.Secret.Name
	n.Eventually(n.copied(east, name), n.ownedBy(east, name, run.Name), run.Told(syncer.ReasonDelivered, name, east.Name))
	n.Consistently(east.Holds(n.Namespace, "secrets/"+name), west.Holds(n.Namespace), run.ToldOnly("Normal Delivered"), n.wrote(1))

	n.Must(run.Finish(n.Context(), east))
	n.Eventually(n.NoSecret(east, name))
	n.Consistently(n.NoSecret(east, name), run.ToldOnly("Normal Delivered"), n.wrote(1))
}

func TestCopyDoesNotPassToAWorkloadThatOutlivesItsTwin(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build"), east)
	n.Eventually(run.Told(syncer.ReasonDelivered))
	// Without its owner reference, the collector leaves the Workload.
	_, err := east.Kueue.KueueV1beta2().Workloads(n.Namespace).Patch(n.Context(), run.WorkloadName(), types.MergePatchType, []byte(`{"metadata": {"ownerReferences": null}}`), metav1.PatchOptions{})
	n.Must(err, east.Tekton.TektonV1().PipelineRuns(n.Namespace).Delete(n.Context(), run.Name, metav1.DeleteOptions{}))
	n.Eventually(n.NoSecret(east, run.Secret.Name))
	n.Consistently(n.wrote(1))
}

func TestEveryOrderOfSecretTwinAndPlacement(t *testing.T) {
	t.Parallel()
	for _, order := range [][3]string{
		{"secret", "twin", "place"}, {"secret", "place", "twin"}, {"twin", "secret", "place"},
		{"twin", "place", "secret"}, {"place", "secret", "twin"}, {"place", "twin", "secret"},
	} {
		t.Run(order[0]+"-"+order[1]+"-"+order[2], func(t *testing.T) {
			n := newTenant(t, nil)
			run := n.NewRun("build").AddPreStep()
			n.Must(run.Create(n.Context()), run.Enqueue(n.Context()), run.Nominate(n.Context(), east.Name, west.Name), run.Reserve(n.Context(), east), run.Reserve(n.Context(), west))
			early := []rig.Check{n.NoSecret(east, run.Secret.Name), n.NoSecret(west, run.Secret.Name)}
			for i, step := range order {
				switch step {
				case "secret":
					// It stays without an owner, as it is for a moment with PaC.
					n.Must(run.CreateSecret(n.Context()))
				case "twin":
					n.Must(run.CreateTwin(n.Context(), east))
					n.gate(run, east)
					early = append(early, undecided(run, east))
				case "place":
					n.Must(run.Place(n.Context(), east.Name))
				}
				if i == 1 {
					n.Consistently(early...)
				}
			}
			n.Eventually(passed(run, east))
			n.Now(n.copied(east, run.Secret.Name), west.Holds(n.Namespace))
		})
	}
}

func TestSecretMadeBeforeItsRun(t *testing.T) {
	n := newTenant(t, nil)
	run := n.NewRun("build")
	n.Must(run.CreateSecret(n.Context()), run.Create(n.Context()), run.Dispatch(n.Context(), east))
	n.Eventually(n.copied(east, run.Secret.Name), n.wrote(1))
	made := n.Secret(east, run.Secret.Name)
	n.Must(run.OwnSecret(n.Context()))
	n.Consistently(n.Unchanged(east, made), n.wrote(1))
}

func TestEventsComeOnChangeOnly(t *testing.T) {
	n := newLoneTenant(t, nil)
	run := n.sendBare(n.NewRun("build"), east)
	n.Eventually(run.Told(syncer.ReasonSourceMissing, run.Secret.Name, "Pipelines-as-Code makes it"))
	for _, touch := range []string{"a", "b", "c"} {
		n.annotateRepository(annotations{syncer.AnnotationAllowSecrets: touch})
	}
	n.Must(run.CreateSecret(n.Context()), run.OwnSecret(n.Context()))
	events := run.ToldOnly("Normal SourceMissing", "Normal Delivered")
	n.Eventually(events)

	made := n.Secret(east, run.Secret.Name)
	controller.WhileDown(t, func() {})
	later := n.send(n.NewRun("later"), east)
	n.Eventually(later.Told(syncer.ReasonDelivered))
	n.Consistently(events, n.Unchanged(east, made))
}

func TestRunMovesToAnotherSpoke(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build"), east)
	name := run.Secret.Name
	n.Eventually(n.copied(east, name))

	n.Must(run.Evict(n.Context()), run.Dispatch(n.Context(), west))
	n.Eventually(n.copied(west, name), run.Told(syncer.ReasonDelivered, west.Name))
	// The first twin may still be running its finally tasks.
	frozen := n.Secret(east, name)
	n.EditSecret(hub, name, fixture.Rotate)
	n.Eventually(n.copied(west, name))
	n.Consistently(n.Unchanged(east, frozen))

	n.Must(run.Recall(n.Context(), east))
	n.Eventually(n.NoSecret(east, name))
	n.Now(n.copied(west, name))
}

func TestRunReturnsToTheSameSpoke(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build").AddPreStep(), east)
	n.Eventually(n.copied(east, run.Secret.Name))
	n.Must(run.Evict(n.Context()), run.Recall(n.Context(), east), run.Dispatch(n.Context(), east))
	n.gate(run, east)
	n.Eventually(passed(run, east))
	n.Consistently(n.copied(east, run.Secret.Name))
}

func TestFrozenCopyIsNotRepaired(t *testing.T) {
	n := newTenant(t, nil)
	run, marker := n.send(n.NewRun("build"), east), n.NewRun("marker")
	n.Eventually(n.copied(east, run.Secret.Name))
	n.Must(run.Evict(n.Context()))
	// Its delivery shows that the eviction, which came before, has been seen.
	n.Eventually(n.copied(east, n.send(marker, east).Secret.Name))
	n.DeleteSecret(east, run.Secret.Name)
	n.Consistently(n.NoSecret(east, run.Secret.Name))
}

func TestTwoRunsShareOneGitAuthSecret(t *testing.T) {
	n := newTenant(t, nil)
	first, second := n.NewRun("first"), n.NewRun("second")
	name := first.Secret.Name
	second.PipelineRun.Annotations[packeys.GitAuthSecret] = name
	second.PipelineRun.Spec.Workspaces[0].Secret = &corev1.SecretVolumeSource{SecretName: name}
	n.Must(first.CreateSecret(n.Context()))
	n.sendBare(first, east)
	n.sendBare(second, east)
	n.Eventually(n.ownedBy(east, name, "first", "second"))

	n.Must(first.Finish(n.Context(), east))
	n.Eventually(n.ownedBy(east, name, "second"))
	n.Must(second.Finish(n.Context(), east))
	n.Eventually(n.NoSecret(east, name))
}

func TestCopyGoesWithItsRunWhileTheControllerIsDown(t *testing.T) {
	n := newLoneTenant(t, nil)
	run, next := n.send(n.NewRun("build"), east), n.NewRun("next")
	n.Eventually(n.copied(east, run.Secret.Name))
	controller.WhileDown(t, func() {
		n.Must(run.Finish(n.Context(), east))
		n.Eventually(n.NoSecret(east, run.Secret.Name))
		n.send(next, east)
	})
	n.Eventually(n.copied(east, next.Secret.Name))
}

func TestWorkloadNamedInAnAnnotation(t *testing.T) {
	const key = "kueue.x-k8s.io/prebuilt-workload-name"
	n := newTenant(t, nil)
	run := n.NewRun("build").AddPreStep()
	n.Must(run.Submit(n.Context()), run.Enqueue(n.Context()), run.Reserve(n.Context(), east), run.Place(n.Context(), east.Name))
	// As from Kueue 0.18.
	n.Must(run.CreateTwin(n.Context(), east, func(twin *tektonv1.PipelineRun) {
		twin.Annotations[key] = twin.Labels[key]
		delete(twin.Labels, key)
	}))
	n.gate(run, east)
	n.Eventually(passed(run, east))
}

func TestForgedTwinGetsNothing(t *testing.T) {
	n := newTenant(t, nil)
	n.CreateSources("private")
	run := n.NewRun("build").AddPreStep()
	n.send(run, east)
	n.Eventually(n.copied(east, run.Secret.Name))

	// On a spoke that does not run it, and under another name on the one that does.
	n.Must(run.CreateTwin(n.Context(), west))
	n.gate(run, west)
	n.Must(run.CreateTwin(n.Context(), east, func(twin *tektonv1.PipelineRun) {
		twin.Name, twin.Annotations[packeys.GitAuthSecret] = "forged", "private"
	}))
	forged := &rig.Run{Hub: hub, Namespace: n.Namespace, Name: "forged"}
	n.gate(forged, east)
	n.Eventually(waits(run, west, syncer.ReasonNotPlaced), waits(forged, east, syncer.ReasonNotPlaced))
	n.Consistently(west.Holds(n.Namespace), east.Holds(n.Namespace, "secrets/"+run.Secret.Name), n.ownedBy(east, run.Secret.Name, run.Name))
}

func TestTwinThatIsNotPlacedComesToOwnNoSharedCopy(t *testing.T) {
	n := newTenant(t, listsPush)
	n.CreateSources("push")
	owners := []string{"a", "b", "c", "d"}
	for _, name := range owners {
		n.send(n.NewRun(name), east)
	}
	n.Eventually(n.ownedBy(east, "push", owners...))
	stray := n.send(n.NewRun("stray").AddPreStep(), west)
	n.Must(stray.CreateTwin(n.Context(), east))
	n.gate(stray, east)
	n.Eventually(waits(stray, east, syncer.ReasonNotPlaced))
	n.send(n.NewRun("e"), east)
	n.Eventually(n.ownedBy(east, "push", append(owners, "e")...))
}

func TestEditedTwinNamesNoOtherSecret(t *testing.T) {
	n := newTenant(t, nil)
	n.CreateSources("private")
	run := n.NewRun("build")
	n.Must(run.Submit(n.Context()), run.Enqueue(n.Context()), run.Reserve(n.Context(), east), run.Place(n.Context(), east.Name))
	n.Must(run.CreateTwin(n.Context(), east, func(twin *tektonv1.PipelineRun) {
		twin.Annotations[packeys.GitAuthSecret], twin.Annotations[syncer.AnnotationAllowSecrets] = "private", "*"
		twin.Spec.Workspaces[0].Secret.SecretName = "private"
	}))
	only := east.Holds(n.Namespace, "secrets/"+run.Secret.Name)
	n.Eventually(only)
	n.Consistently(only)
}
