package integration_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// offer creates a run and has it wait at the hold of each nominee. Its git-auth Secret is left to the caller.
func (n tenant) offer(run *rig.Run, nominees ...*rig.Cluster) *rig.Run {
	n.Helper()
	n.must(clusters.HoldQueue(n.ctx, n.namespace), run.SetQueue(rig.HeldQueue).Create(n.ctx), run.Enqueue(n.ctx))
	var names []string
	for _, spoke := range nominees {
		names = append(names, spoke.Name)
	}
	n.must(run.Nominate(n.ctx, names...))
	for _, spoke := range nominees {
		n.must(run.Reserve(n.ctx, spoke, rig.HoldCheck))
	}
	return run
}

func checkIs(run *rig.Run, spoke *rig.Cluster, state kueue.CheckState, words ...string) rig.Check {
	return func(ctx context.Context) error {
		workload, err := run.WorkloadOn(ctx, spoke)
		if err != nil {
			return err
		}
		if check := workload.Status.AdmissionChecks[0]; check.State != state || !rig.HasAll(check.Message, words...) {
			return fmt.Errorf("the check of %s on %s is %+v, not %s with %q", run.Name, spoke.Name, check, state, words)
		}
		return nil
	}
}

// chosen waits until one spoke has the Secret, and gives it and the other.
func (n tenant) chosen(name string) (winner, loser *rig.Cluster) {
	n.Helper()
	n.eventually(func(ctx context.Context) error {
		if winner, loser = east, west; n.copied(winner, name)(ctx) == nil {
			return nil
		}
		winner, loser = west, east
		return n.copied(winner, name)(ctx)
	})
	return winner, loser
}

func TestHoldKeepsItsCheckActive(t *testing.T) {
	n := newTenant(t, nil)
	n.must(clusters.HoldQueue(n.ctx, n.namespace))
	checks := east.Kueue.KueueV1beta2().AdmissionChecks()
	active := func(ctx context.Context) error {
		check, err := checks.Get(ctx, rig.HoldCheck, metav1.GetOptions{})
		if err == nil && !meta.IsStatusConditionTrue(check.Status.Conditions, kueue.AdmissionCheckActive) {
			return errors.New("the AdmissionCheck is not active")
		}
		return err
	}
	n.eventually(active)
	_, err := checks.Patch(n.ctx, rig.HoldCheck, types.MergePatchType, []byte(`{"status": {"conditions": null}}`), metav1.PatchOptions{}, "status")
	n.must(err)
	n.eventually(active)
}

func TestHoldsChoiceSurvivesARestart(t *testing.T) {
	n := newLoneTenant(t, listsPush)
	n.createSources("push")
	run := n.offer(n.newRun("build"), east, west)
	winner, loser := n.chosen("push")
	n.eventually(checkIs(run, winner, kueue.CheckStatePending, run.Secret.Name), n.ownedBy(winner, "push", run.WorkloadName()))
	made := n.get(winner, "push")

	n.whileDown(func() { n.must(run.CreateSecret(n.ctx)) })
	n.eventually(checkIs(run, winner, kueue.CheckStateReady))
	n.now(n.copied(winner, run.Secret.Name), n.unchanged(winner, made))
	n.consistently(loser.Holds(n.namespace), checkIs(run, loser, kueue.CheckStatePending))

	n.must(run.Admit(n.ctx, winner), run.CreateTwin(n.ctx, winner), run.Place(n.ctx, winner.Name), run.Recall(n.ctx, loser))
	n.edit(hub, "push", rotate)
	n.eventually(n.copied(winner, "push"))
	n.must(run.Finish(n.ctx, winner))
	n.eventually(winner.Holds(n.namespace))
}

func TestHoldMovesOnFromASpokeThatLosesItsQuota(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	run := n.offer(n.newRun("build"), east, west)
	first, second := n.chosen("push")
	n.must(run.UpdateWorkloadStatus(n.ctx, first, func(status *kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: kueue.WorkloadEvictedByPreemption})
	}))
	n.eventually(first.Holds(n.namespace), n.copied(second, "push"))
	n.must(run.CreateSecret(n.ctx))
	n.eventually(checkIs(run, second, kueue.CheckStateReady))
	n.now(first.Holds(n.namespace))
}

func TestHoldMovesOnFromASpokeThatStalls(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	run := n.newRun("build")
	n.create(east, newSecret(run.Secret.Name))
	n.must(n.offer(run, east).CreateSecret(n.ctx))
	n.eventually(n.copied(east, "push"), checkIs(run, east, kueue.CheckStatePending, "other data"))

	n.must(run.Nominate(n.ctx, east.Name, west.Name), run.Reserve(n.ctx, west, rig.HoldCheck))
	n.eventually(checkIs(run, west, kueue.CheckStateReady), n.lacks(east, "push"))
	n.now(n.copied(west, "push", run.Secret.Name), checkIs(run, east, kueue.CheckStatePending))
}

func TestHoldDoesNotWaitForGitAuthThatTheSpecNeverNames(t *testing.T) {
	n := newTenant(t, nil)
	run := n.newRun("build")
	run.PipelineRun.Spec.Workspaces = nil
	n.eventually(checkIs(n.offer(run, east), east, kueue.CheckStateReady))
}

func TestHoldPassesOtherJobsAndLeavesOtherHubs(t *testing.T) {
	n := newTenant(t, nil)
	local, far := n.newRun("local"), n.newRun("far")
	n.must(clusters.HoldQueue(n.ctx, n.namespace), local.Submit(n.ctx), far.Submit(n.ctx))
	for run, origin := range map[*rig.Run]string{local: "null", far: `"far"`} {
		n.must(run.Reserve(n.ctx, east, rig.HoldCheck))
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, kueue.MultiKueueOriginLabel, origin)
		_, err := east.Kueue.KueueV1beta2().Workloads(n.namespace).Patch(n.ctx, run.WorkloadName(), types.MergePatchType, patch, metav1.PatchOptions{})
		n.must(err)
	}
	n.eventually(checkIs(local, east, kueue.CheckStateReady))

	theirs := n.offer(otherHub.NewRun(n.namespace, "theirs"), east)
	n.eventually(theirs.Told(syncer.ReasonSourceMissing))
	n.consistently(checkIs(far, east, kueue.CheckStatePending), checkIs(theirs, east, kueue.CheckStatePending), east.Holds(n.namespace))
	n.must(theirs.CreateSecret(n.ctx))
	n.eventually(checkIs(theirs, east, kueue.CheckStateReady))
	n.now(n.copiedFrom(otherHub, east, theirs.Secret.Name))
}
