package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// tenant is one test's namespace, on every cluster, with a plain queue and a held one.
type tenant struct{ fixture.Tenant }

func newTenant(t *testing.T) tenant {
	t.Helper()
	n := tenant{fixture.NewTenant(t, clusters.Hub, clusters.Spokes...)}
	n.Must(clusters.Tenant(t.Context(), n.Namespace))
	n.Must(clusters.HoldQueue(t.Context(), n.Namespace))
	// Until then, one spoke could win a run merely because the other's queue is not ready.
	for _, spoke := range clusters.Spokes {
		n.Eventually(func(ctx context.Context) error {
			queue, err := spoke.Kueue.KueueV1beta2().LocalQueues(n.Namespace).Get(ctx, rig.HeldQueue, metav1.GetOptions{})
			if err == nil && !meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.LocalQueueActive) {
				return fmt.Errorf("the held queue on %s is not active: %v", spoke.Name, queue.Status.Conditions)
			}
			return err
		})
	}
	return n
}

// awaitEnd waits for the hub run's final condition, which has to have one of the reasons.
func (n tenant) awaitEnd(run *rig.Run, reasons ...tektonv1.PipelineRunReason) *tektonv1.PipelineRun {
	n.Helper()
	ended, err := run.AwaitDone(n.Context(), fixture.Patience)
	n.Must(err)
	if outcome := ended.Status.GetCondition(apis.ConditionSucceeded); !slices.Contains(reasons, tektonv1.PipelineRunReason(outcome.Reason)) {
		n.Fatalf("run %s ended as %s, not %s: %s", run.Name, outcome.Reason, reasons, outcome.Message)
	}
	return ended
}

// awaitPod waits until a task's pod is running. See rig.LabelKeepRunning.
func (n tenant) awaitPod(run *rig.Run, spoke *rig.Cluster, task string) {
	n.Helper()
	n.Eventually(func(ctx context.Context) error {
		pods, err := spoke.Kube.CoreV1().Pods(n.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: fmt.Sprintf("%s=%s,%s=%s", pipeline.PipelineRunLabelKey, run.Name, pipeline.PipelineTaskLabelKey, task),
			FieldSelector: "status.phase=Running",
		})
		if err != nil || len(pods.Items) > 0 {
			return err
		}
		twin, err := run.On(ctx, spoke)
		if err != nil {
			return err
		}
		return fmt.Errorf("task %s is not running: %v", task, twin.Status.Conditions)
	})
}
