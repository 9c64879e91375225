package integration_test

import (
	"context"
	"fmt"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
)

func TestAHeldRunsCopiesPassToItsTwin(t *testing.T) {
	n := newTenant(t, nil)
	n.CreateSources("push")
	n.createAccount(hub, "builder", "push")
	run := n.offer(as("builder", n.NewRun("build")), east)
	n.Must(run.CreateSecret(n.Context()))
	n.Eventually(checkIs(run, east, kueue.CheckStateReady), n.ownedBy(east, "push", run.WorkloadName()))
	account := n.account(east, "builder")

	signing := func(twin *tektonv1.PipelineRun) { twin.Finalizers = []string{"chains.tekton.dev/pipelinerun"} }
	n.Must(run.Admit(n.Context(), east), run.CreateTwin(n.Context(), east, signing), run.Place(n.Context(), east.Name))
	n.Eventually(n.ownedBy(east, "push", run.Name), n.ownedBy(east, run.Secret.Name, run.Name), n.wrote(3, `"update"`))
	n.Must(run.Finish(n.Context(), east))
	n.Consistently(n.copied(east, "push"), n.links(east, "builder", "push"))
	if n.account(east, "builder").UID != account.UID {
		t.Error("the account was made again")
	}

	n.Must(fixture.ErrOf(east.Tekton.TektonV1().PipelineRuns(n.Namespace).
		Patch(n.Context(), run.Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})))
	n.Eventually(east.Holds(n.Namespace))
}

func TestACopyThatAnotherControllerOwnsIsLetGo(t *testing.T) {
	n := newTenant(t, nil)
	n.CreateSources("push")
	n.createAccount(hub, "pipeline", "push")
	run := n.send(as("pipeline", n.NewRun("build")), east)
	n.Eventually(run.Told(syncer.ReasonDelivered), n.links(east, "pipeline", "push"))

	// The Tekton operator replaces the owners with an object of its own.
	owner, err := east.Kube.CoreV1().Namespaces().Get(n.Context(), n.Namespace, metav1.GetOptions{})
	n.Must(err)
	account := n.account(east, "pipeline")
	account.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID}}
	n.Must(fixture.ErrOf(east.Kube.CoreV1().ServiceAccounts(n.Namespace).Update(n.Context(), account, metav1.UpdateOptions{})))
	theirs := func(context.Context) error {
		now := n.account(east, "pipeline")
		if now.UID != account.UID || now.Labels[syncer.LabelHub] != "" || len(now.OwnerReferences) != 1 || now.OwnerReferences[0].UID != owner.UID {
			return fmt.Errorf("the account has the labels %v and the owners %v", now.Labels, now.OwnerReferences)
		}
		return nil
	}
	n.Eventually(theirs, n.wrote(1, `"release"`))
	n.Consistently(theirs, n.links(east, "pipeline", "push"))

	n.Must(run.Finish(n.Context(), east))
	n.Eventually(east.Holds(n.Namespace, "serviceaccounts/pipeline"), n.links(east, "pipeline"), theirs)
}
