package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// The test is not parallel, because it takes a spoke from every run.
func TestRunsOnALostSpokeEndOrAreTold(t *testing.T) {
	hub, lost, other := clusters.Hub, clusters.Spokes[0], clusters.Spokes[1]
	for name, lose := range map[string]func(*testing.T) (restore func()){
		"out of Kueue's reach": func(t *testing.T) func() {
			end := lost.Link.Drop(rig.FromKueue)
			return func() {
				end()
				fixture.Eventually(t, hub.KueueReaches(lost.Name, true))
			}
		},
		"taken out of the MultiKueueConfig": func(t *testing.T) func() {
			fixture.Must(t, hub.ListSpoke(t.Context(), lost.Name, false))
			return func() { fixture.Must(t, hub.ListSpoke(t.Context(), lost.Name, true)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			held, cancelled, unheld := newTenant(t), newTenant(t), newTenant(t)
			runs := map[tenant]*rig.Run{
				held:      held.newStoppableRun().SetQueue(rig.HeldQueue),
				cancelled: cancelled.newStoppableRun().SetQueue(rig.HeldQueue),
				unheld:    unheld.newStoppableRun(),
			}
			func() {
				fixture.Must(t, hub.ListSpoke(t.Context(), other.Name, false))
				defer func() { fixture.Must(t, hub.ListSpoke(t.Context(), other.Name, true)) }()
				for n, run := range runs {
					n.Must(run.Submit(t.Context()))
				}
				for n, run := range runs {
					n.awaitPod(run, lost, "clone")
					n.Eventually(startedOnHub(run))
				}
			}()

			defer lose(t)()
			cancelled.awaitHeld(runs[cancelled], other)
			cancelled.Must(runs[cancelled].SetSpecStatus(t.Context(), tektonv1.PipelineRunSpecStatusCancelled))
			cancelled.awaitEnd(runs[cancelled], tektonv1.PipelineRunReasonCancelled)
			held.awaitEnd(runs[held], tektonv1.PipelineRunReason(syncer.ReasonSpokeLost))
			for _, n := range []tenant{held, cancelled} {
				n.Eventually(holdsNoQuota(runs[n], hub), holdsNoQuota(runs[n], other), other.Holds(n.Namespace))
			}
			unheld.Eventually(toldOfItsLoss(runs[unheld], other), other.Holds(unheld.Namespace))
		})
	}
}

// toldOfItsLoss is for a run with no hold. Not every Kueue makes a second twin of it.
func toldOfItsLoss(run *rig.Run, next *rig.Cluster) rig.Check {
	return func(ctx context.Context) error {
		if _, err := run.On(ctx, next); apierrors.IsNotFound(err) {
			return run.Told(syncer.ReasonEvicted, "If its spoke is lost")(ctx)
		}
		return run.Told(syncer.ReasonSpokeLost, next.Name)(ctx)
	}
}

func startedOnHub(run *rig.Run) rig.Check {
	return func(ctx context.Context) error {
		onHub, err := run.On(ctx, clusters.Hub)
		if err == nil && !onHub.HasStarted() {
			return fmt.Errorf("the hub has not heard that %s started", run.Name)
		}
		return err
	}
}

func holdsNoQuota(run *rig.Run, c *rig.Cluster) rig.Check {
	return func(ctx context.Context) error {
		list, err := c.Kueue.KueueV1beta2().Workloads(run.Namespace).List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(list.Items, func(w kueue.Workload) bool {
			is := func(condition string) bool { return meta.IsStatusConditionTrue(w.Status.Conditions, condition) }
			return is(kueue.WorkloadQuotaReserved) && !is(kueue.WorkloadFinished)
		}) {
			return fmt.Errorf("%s still holds quota on %s", run.Name, c.Name)
		}
		return err
	}
}
