package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/leaderelection"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
)

const (
	defaultSteps = 250
	// checkEvery is the number of steps after which the faults end and the spokes must settle.
	checkEvery = 1000
	// longestFault is in steps.
	longestFault = 30
)

// soak takes random steps against a fleet with two replicas.
type soak struct {
	*fleet
	random   *rand.Rand
	replicas []*replica
	step     int
	// endings are the ends of the faults in force, in the order of their beginnings.
	endings  []ending
	unplaced []unplacedRun
	// lingering have twins that a finalizer keeps.
	lingering []*liveRun
}

type ending struct {
	step int
	end  func()
}

// TestSoak mixes faults with runs that start, move and end. A seed fixes the steps, but not how they race with the controller.
func TestSoak(t *testing.T) {
	seed, count := fixture.Number(t, "SOAK_SEED", rand.IntN(1e9)), fixture.Number(t, "SOAK_STEPS", defaultSteps)
	t.Logf("SOAK_SEED=%d SOAK_STEPS=%d", seed, count)
	w := newWorld(t)
	// Short leases let a successor work on what a crash left, and are sometimes lost to a fault.
	w.configure(leaderelection.ConfigMapName(), map[string]string{"lease-duration": "4s", "renew-deadline": "3s", "retry-period": "500ms", "buckets": "2"})
	w.useHold(soakHoldTimeout)
	s := &soak{fleet: w.newFleet(), random: rand.New(rand.NewPCG(uint64(seed), 0)), replicas: []*replica{w.start(), w.start()}} //nolint:gosec // Any seed will do.
	w.Eventually(s.spokes[0].available, s.spokes[1].available)

	taken := map[string]int{}
	for s.step = 1; s.step <= count; s.step++ {
		next := s.choose(slices.Concat(runSteps, faultSteps))
		taken[next.name]++
		next.do(s)
		s.endFaults(s.step)
		if s.step%checkEvery == 0 || s.step == count {
			s.settle()
		}
	}
	for len(s.live) > 0 {
		s.endRun(s.live[0])
	}
	s.settle()
	t.Logf("The steps were %v", taken)
	if versions, passes := s.history.size(); count >= defaultSteps && (versions == 0 || passes == 0) {
		t.Error("there was no copy or no pass to judge")
	}
}

func (s *soak) choose(steps []step) step {
	total := 0
	for _, step := range steps {
		total += step.weight
	}
	left := s.random.IntN(total)
	return steps[slices.IndexFunc(steps, func(step step) bool { left -= step.weight; return left < 0 })]
}

// forAWhile has a fault ended some steps from now.
func (s *soak) forAWhile(end func()) {
	s.endings = append(s.endings, ending{s.step + 1 + s.random.IntN(longestFault), end})
}

func (s *soak) endFaults(step int) {
	s.endings = slices.DeleteFunc(s.endings, func(e ending) bool {
		if e.step <= step {
			e.end()
		}
		return e.step <= step
	})
}

func (s *soak) settle() {
	s.Helper()
	s.endFaults(s.step + longestFault)
	for _, run := range s.live {
		s.recallStray(run)
	}
	start := time.Now()
	s.Eventually(s.noneWaitsInSilence)
	s.dropUnplaced(len(s.unplaced))
	// Repairing an edited copy is rate-limited, so this has no stated time.
	s.Eventually(s.settled)
	s.Eventually(s.history.check)
	for _, run := range s.lingering {
		s.setFinalizer(run.Run, run.on, false)
	}
	s.lingering = nil
	versions, passes := s.history.size()
	s.Logf("Step %d: settled with %d live runs in %s; judged %d versions of Secrets and %d passes so far",
		s.step, len(s.live), time.Since(start).Round(100*time.Millisecond), versions, passes)
}

// TestSoakChecksCanFail runs no controller. It plays one that breaks each rule in turn.
func TestSoakChecksCanFail(t *testing.T) {
	w := newWorld(t)
	s := &soak{fleet: w.newFleet(), random: rand.New(rand.NewPCG(1, 0))}
	here, there := s.spokes[0], s.spokes[1]
	var run *liveRun
	copyTo := func(target *spoke, name string) {
		twin, err := run.On(w.Context(), target.cluster)
		w.Must(err)
		made := copyFrom(clusters.Hub.Name, name)
		made.OwnerReferences = []metav1.OwnerReference{{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: twin.Name, UID: twin.UID}}
		w.CreateSecret(target.cluster, made)
	}
	both := func(ctx context.Context) error {
		return errors.Join(s.settled(ctx), s.history.check(ctx), s.noneWaitsInSilence(ctx))
	}
	w.Must(both(w.Context()))
	for _, test := range []struct {
		want  error
		cause func()
	}{
		{errLacking, func() {
			run = s.newLiveRun(nil)
			s.supplyGitAuth(run)
			run.on = here
			w.Must(here.dispatch(w.Context(), run.Run))
		}},
		{errPreStep, func() { s.startPreStep(run) }},
		{errEarlyPass, func() {
			preStep, err := run.PreStepOn(w.Context(), here.cluster)
			w.Must(err)
			preStep.Status.MarkCustomRunSucceeded(string(syncer.ReasonDelivered), "Early.")
			_, err = here.cluster.Tekton.TektonV1beta1().CustomRuns(w.Namespace).UpdateStatus(w.Context(), preStep, metav1.UpdateOptions{})
			w.Must(err)
			copyTo(here, run.Secret.Name)
		}},
		{errLeftOver, func() { copyTo(here, "shared-b") }},
		{errWrongSpoke, func() { s.forgeTwin(run); copyTo(there, run.Secret.Name) }},
		{errOwnerless, func() { w.CreateSecret(there.cluster, copyFrom(clusters.Hub.Name, "shared-a")) }},
		{errForeign, func() { s.setValue(here.cluster, seededSecret) }},
		{errSilent, s.holdRun},
		{errLinks, func() { s.newLiveRun(nil, usingAccount).on = here }},
	} {
		if err := both(w.Context()); errors.Is(err, test.want) {
			t.Errorf("too soon: %v", err)
		}
		test.cause()
		w.Eventually(func(ctx context.Context) error {
			if err := both(ctx); !errors.Is(err, test.want) {
				return errors.Join(fmt.Errorf("no check says that %w", test.want), err)
			}
			return nil
		})
	}
	if err := s.history.check(w.Context()); !errors.Is(err, errNotEntitled) {
		t.Errorf("shared-b was not the run's to have, but the check gives %v", err)
	}
}
