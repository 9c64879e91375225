package integration_test

import (
	"context"
	"fmt"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func twinHas(run *rig.Run, spoke *rig.Cluster, want tektonv1.PipelineRunSpecStatus) rig.Check {
	return func(ctx context.Context) error {
		twin, err := run.On(ctx, spoke)
		if err == nil && twin.Spec.Status != want {
			return fmt.Errorf("the twin's spec.status is %q, not %q", twin.Spec.Status, want)
		}
		return err
	}
}

func TestStopsGrowHarderAndNeverEase(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build"), east)
	n.Must(run.SetSpecStatus(n.Context(), tektonv1.PipelineRunSpecStatusPending))
	n.Eventually(n.copied(east, run.Secret.Name))
	n.Consistently(twinHas(run, east, ""))
	for _, stop := range []tektonv1.PipelineRunSpecStatus{
		tektonv1.PipelineRunSpecStatusStoppedRunFinally, tektonv1.PipelineRunSpecStatusCancelledRunFinally, tektonv1.PipelineRunSpecStatusCancelled,
	} {
		n.Must(run.SetSpecStatus(n.Context(), stop))
		n.Eventually(twinHas(run, east, stop), run.Told(syncer.ReasonCancelForwarded, "Set "+string(stop)+" "))
	}
	n.Must(run.SetSpecStatus(n.Context(), tektonv1.PipelineRunSpecStatusStoppedRunFinally))
	n.Consistently(twinHas(run, east, tektonv1.PipelineRunSpecStatusCancelled), n.copied(east, run.Secret.Name))
}

func TestForwardingCanBeTurnedOff(t *testing.T) {
	n := newLoneTenant(t, nil)
	n.configure(map[string]string{"forward-cancel": "false"})
	run := n.send(n.NewRun("build"), east)
	n.Must(run.SetSpecStatus(n.Context(), tektonv1.PipelineRunSpecStatusCancelled))
	n.Consistently(twinHas(run, east, ""))
	n.Must(configure(n.Context(), map[string]string{"forward-cancel": "true"}))
	n.Eventually(twinHas(run, east, tektonv1.PipelineRunSpecStatusCancelled))
}
