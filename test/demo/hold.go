package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func showHold(ctx context.Context, r *rig.Rig) error {
	a := newAct(r, "unedited")
	a.run.SetQueue(rig.HeldQueue)
	return play(ctx, "2. The hold: no pre-step. A check on the spokes' queue keeps the run back.",
		a.createRun, await(a.held), throughout(a.noTwin),
		a.createSecret, await(a.copied), a.placed, a.copyCameFirst, await(a.taskStarted),
		a.finish, await(a.copyGone),
	)
}

func holdIsActive(ctx context.Context, r *rig.Rig) error {
	for _, spoke := range r.Spokes {
		queue, err := spoke.Kueue.KueueV1beta2().ClusterQueues().Get(ctx, rig.HeldQueue, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive) {
			return fmt.Errorf("the held queue on %s is not active: %v", spoke.Name, queue.Status.Conditions)
		}
	}
	return nil
}

func (a *act) held(ctx context.Context) (string, error) {
	for _, spoke := range a.rig.Spokes {
		workload, err := a.run.WorkloadOn(ctx, spoke)
		if err != nil {
			return "", err
		}
		for _, check := range workload.Status.AdmissionChecks {
			if check.State == kueue.CheckStatePending && strings.Contains(check.Message, a.run.Secret.Name) {
				return say(spoke.Name, "The hold waits: %s", check.Message), nil
			}
		}
	}
	return "", errors.New("no spoke's hold is waiting for the Secret")
}

func (a *act) noTwin(ctx context.Context) (string, error) {
	for _, spoke := range a.rig.Spokes {
		if _, err := a.run.On(ctx, spoke); !apierrors.IsNotFound(err) {
			return "", errors.Join(fmt.Errorf("the run is not held back from %s", spoke.Name), err)
		}
	}
	return say("spokes", "Neither has the PipelineRun yet."), nil
}

// copyCameFirst replays the spoke's history, since looking could not tell two writes apart.
// All the rig's clusters are in one etcd, so their resource versions can be compared.
func (a *act) copyCameFirst(ctx context.Context) (string, error) {
	copied, err := a.createdAt(ctx, a.spoke.Kube.CoreV1().Secrets(namespace).Watch, a.run.Secret.Name)
	if err != nil {
		return "", err
	}
	twinned, err := a.createdAt(ctx, a.spoke.Tekton.TektonV1().PipelineRuns(namespace).Watch, a.run.Name)
	if err != nil {
		return "", err
	}
	if order, err := resourceversion.CompareResourceVersion(copied, twinned); err != nil || order >= 0 {
		return "", errors.Join(errors.New("the twin did not come after the copy"), err)
	}
	return say(a.spoke.Name, "The PipelineRun was created after the copy: at revision %s, against %s.", twinned, copied), nil
}

func (a *act) createdAt(ctx context.Context, start func(context.Context, metav1.ListOptions) (watch.Interface, error), name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	history, err := start(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: a.run.PipelineRun.ResourceVersion})
	if err != nil {
		return "", err
	}
	defer history.Stop()
	first := <-history.ResultChan()
	object, isObject := first.Object.(metav1.Object)
	if first.Type != watch.Added || !isObject {
		return "", fmt.Errorf("the history of %s begins with %v", name, first)
	}
	return object.GetResourceVersion(), nil
}
