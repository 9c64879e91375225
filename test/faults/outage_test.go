package faults_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

var secretWrites = proxy.Writes.And(proxy.Resource("secrets"))

// moreThanWorkers is a number of runs whose writes cannot all be on their way to one spoke at once.
const moreThanWorkers = 70

func TestHungSpokeDelaysNoOtherAndCatchesUp(t *testing.T) {
	w := newWorld(t)
	hung, healthy := w.addSpoke(), w.addSpoke()
	// While its watches still work, the spoke takes up every worker that it can. The runs are
	// there before the controller, so that their writes begin, and time out, at about one time.
	endWrites := hung.Hang(secretWrites)
	waiting := w.newRuns(moreThanWorkers)
	last := waiting[len(waiting)-1]
	w.send(hung, waiting...)
	w.start()
	// A delivery that needed one of those workers could not end before one of the writes did.
	w.Eventually(healthy.available, func(context.Context) error {
		run := w.sendBare(healthy)
		var sent, open int
		w.Eventually(func(context.Context) error {
			if sent, open = len(hung.Requests(secretWrites)), hung.Open(secretWrites); open < 10 {
				return fmt.Errorf("only %d writes hang", open)
			}
			return nil
		})
		w.Must(run.CreateSecret(w.Context()))
		w.Eventually(w.delivered(healthy, run))
		if len(hung.Requests(secretWrites)) != sent || hung.Open(secretWrites) != open {
			return errors.New("no delivery to the healthy spoke has overtaken the hung writes")
		}
		return nil
	})
	endAll := hung.Hang(proxy.All)
	w.Eventually(w.delivered(healthy, w.sendRun(healthy)))
	w.Eventually(last.Told(syncer.ReasonSpokeUnreachable, hung.name), hung.degraded(syncer.ReasonSpokeUnreachable), healthy.available)

	// The requests that it swallowed are never answered.
	hung.Freeze(proxy.All)
	endWrites()
	endAll()
	w.within(catchUp, time.Now(), "catching up", w.delivered(hung, waiting...))
	w.Eventually(hung.available, last.Told(syncer.ReasonDelivered))
}

// The outage is short, so the controller has had no reason yet to doubt its connection.
func TestDroppedPacketsEndInANewConnection(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"spoke", "hub"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			path := map[string]*proxy.Proxy{"spoke": s.Proxy, "hub": w.start().hub}[side]
			w.Eventually(w.delivered(s, w.sendRun(s)))
			path.Blackhole()()
			w.within(catchUp, time.Now(), "delivering again", w.delivered(s, w.sendRun(s)))
		})
	}
}

// A load balancer with nothing behind it accepts each connection and closes it.
func TestCutSpokeIsReportedAndCatchesUp(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	w.Eventually(w.delivered(s, w.sendRun(s)), s.available)
	// A watch that ends in its first second is taken for broken anyway.
	w.Consistently(s.available)

	end, start := s.Cut(), time.Now()
	run := w.sendGated(s)
	w.within(frozenAfter, start, "reporting the cut", run.Told(syncer.ReasonSpokeUnreachable, s.name), s.degraded(syncer.ReasonSpokeUnreachable))
	end()
	w.within(catchUp, time.Now(), "catching up", w.delivered(s, run), preStepIs(s, run, corev1.ConditionTrue))
}

func TestFrozenWatchesAreRestarted(t *testing.T) {
	t.Parallel()
	for _, side := range []string{"spoke", "hub"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			path := map[string]*proxy.Proxy{"spoke": s.Proxy, "hub": w.start().hub}[side]
			source := w.CreateSecret(clusters.Hub, fixture.NewSecret("shared-a"))
			first := w.sendRun(s, source.Name)
			w.Eventually(w.delivered(s, first), w.holds(s, source.Name))

			start := time.Now()
			if path.Freeze(proxy.Watches) == 0 {
				t.Fatal("no watch is open")
			}
			// Each of these is seen through a different watch.
			second := w.sendGated(s)
			w.EditSecret(clusters.Hub, source.Name, fixture.Rotate)
			w.DeleteSecret(s.cluster, first.Secret.Name)

			w.within(frozenAfter, start, "making up for the freeze",
				w.delivered(s, first, second), w.holds(s, source.Name), preStepIs(s, second, corev1.ConditionTrue))
			if len(path.Requests(proxy.Verb("list").And(proxy.Since(start)))) == 0 {
				t.Error("nothing was listed again, so no watch had frozen")
			}
		})
	}
}

func TestWriteWhoseAnswerIsLostIsMadeOnce(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	w.Eventually(s.available)
	// Nor does the cache learn of it, at first. The lag begins with the write, which a stale cache would hold back.
	var written atomic.Bool
	s.LoseAnswers(secretWrites.And(func(proxy.Request) bool { written.Store(true); return true }))
	endLag := s.Hang(proxy.Verb("list", "watch").And(proxy.Resource("secrets")).And(func(proxy.Request) bool { return written.Load() }))
	run := w.sendGated(s)
	w.Eventually(w.delivered(s, run))
	made, err := run.SecretOn(w.Context(), s.cluster)
	w.Must(err)
	w.Consistently(preStepIs(s, run, corev1.ConditionUnknown))

	endLag()
	w.Eventually(preStepIs(s, run, corev1.ConditionTrue), run.Told(syncer.ReasonDelivered))
	if now, err := run.SecretOn(w.Context(), s.cluster); err != nil || now.ResourceVersion != made.ResourceVersion {
		t.Errorf("the copy was written again, or has gone: %v", err)
	}
	if run.Told(syncer.ReasonConflict)(w.Context()) == nil {
		t.Error("our own copy was taken for a conflict")
	}
}

// This test has the rig to itself, since every world shares the hub's API server.
func TestHubAPIServerRestart(t *testing.T) {
	w := newLoneWorld(t)
	s := w.addSpoke()
	r := w.start()
	old := w.sendRun(s)
	w.Eventually(w.delivered(s, old))
	endHang := s.Hang(secretWrites)
	caught := w.newRuns(5)
	w.send(s, caught...)

	down := time.Now()
	clusters.Hub.StopAPIServer()
	endHang()
	w.Must(clusters.Hub.StartAPIServer(w.Context()))
	back := time.Now()
	w.within(catchUp, back, "delivering again", w.delivered(s, append(caught, old, w.sendRun(s))...))
	w.Logf("The API server was away for %s", back.Sub(down).Round(100*time.Millisecond))

	select {
	case <-r.Exited():
		t.Error("the controller ended")
	default:
	}
	if undone := s.Requests(secretWrites.And(proxy.Not(proxy.Verb("create")))); len(undone) > 0 {
		t.Errorf("copies were changed: %v", undone)
	}
}
