package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	soakHoldTimeout = 20 * time.Second
	// maxUnplaced bounds the runs that are held, or have lost their spoke.
	maxUnplaced = 20
)

var errSilent = errors.New("a run waits in silence")

// unplacedRun is a run of the soak that no spoke runs. It stays until the faults have ended, or until it is the oldest of too many.
type unplacedRun struct {
	*liveRun
	// outcomes are the ways in which it may stand by then. One has to pass.
	outcomes []rig.Check
}

func (s *soak) addUnplaced(run *liveRun, outcomes ...rig.Check) {
	s.live = slices.DeleteFunc(s.live, func(other *liveRun) bool { return other == run })
	if s.unplaced = append(s.unplaced, unplacedRun{run, outcomes}); len(s.unplaced) > maxUnplaced {
		s.dropUnplaced(1)
	}
}

func (s *soak) dropUnplaced(count int) {
	for _, run := range s.unplaced[:count] {
		s.Must(clusters.Hub.Tekton.TektonV1().PipelineRuns(s.Namespace).Delete(s.Context(), run.Name, metav1.DeleteOptions{}))
		s.recall(run.liveRun, s.spokes[0])
		s.recall(run.liveRun, s.spokes[1])
	}
	s.unplaced = s.unplaced[count:]
}

// holdRun offers a run to the hold of both spokes. A fault may outlast its timeout.
func (s *soak) holdRun() {
	secret := pick(s, "shared-a", "shared-a", "shared-b", privateSecret)
	run := s.newLiveRun([]string{secret})
	s.history.setHeld(run.WorkloadName(), run.needs)
	outcomes := []rig.Check{ended(run.Run, syncer.ReasonHoldTimedOut)}
	if !s.oneIn(5) {
		s.supplyGitAuth(run)
	}
	if secret == privateSecret {
		outcomes = append(outcomes, ended(run.Run, syncer.ReasonNotAllowed, privateSecret))
	} else if run.hasGitAuth {
		for _, on := range s.spokes {
			outcomes = append(outcomes, checkIs(run.Run, on, kueue.CheckStateReady, "Delivered"))
		}
	}
	s.offer(run.Run, s.spokes...)
	s.addUnplaced(run, outcomes...)
}

// loseSpoke does what Kueue does after workerLostTimeout. The other spoke holds the run, or else gets a twin.
func (s *soak) loseSpoke(run *liveRun) {
	s.recallStray(run)
	next := s.other(run.on)
	s.Must(run.Evict(s.Context()), run.Nominate(s.Context(), next.name))
	if s.oneIn(2) {
		s.Must(run.Reserve(s.Context(), next.cluster, s.Namespace))
		s.addUnplaced(run, ended(run.Run, syncer.ReasonSpokeLost))
	} else {
		s.Must(run.Reserve(s.Context(), next.cluster), run.CreateTwin(s.Context(), next.cluster))
		s.addUnplaced(run, run.Told(syncer.ReasonSpokeLost))
	}
}

// finishUnderFinalizer leaves a twin that is done and deleted. It goes once the spokes have settled without its copies.
func (s *soak) finishUnderFinalizer(run *liveRun) {
	s.recallStray(run)
	s.setFinalizer(run.Run, run.on, true)
	s.Must(run.Finish(s.Context(), run.on.cluster))
	s.live, s.lingering = slices.DeleteFunc(s.live, func(other *liveRun) bool { return other == run }), append(s.lingering, run)
}

// noneWaitsInSilence passes if each run that is not served has been ended, or told why.
func (s *soak) noneWaitsInSilence(ctx context.Context) error {
	for _, run := range s.unplaced {
		var errs []error
		if !slices.ContainsFunc(run.outcomes, func(check rig.Check) bool { errs = append(errs, check(ctx)); return errs[len(errs)-1] == nil }) {
			return fmt.Errorf("%w: %w", errSilent, errors.Join(errs...))
		}
	}
	for _, run := range s.live {
		var err error
		if slices.Contains(run.needs, privateSecret) {
			err = run.Told(syncer.ReasonNotAllowed, privateSecret)(ctx)
		} else if !run.hasGitAuth {
			err = run.Told(syncer.ReasonSourceMissing, run.Secret.Name)(ctx)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errSilent, err)
		}
	}
	return nil
}
