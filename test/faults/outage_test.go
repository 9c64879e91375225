package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

var secretWrites = proxy.Writes.And(proxy.Resource("secrets"))

func TestHungSpokeDelaysNoOtherAndCatchesUp(t *testing.T) {
	w := newWorld(t)
	hung, healthy := w.addSpoke(), w.addSpoke()
	w.start()
	w.eventually(hung.available, healthy.available)
	deliveryTimes := func() (times []time.Duration) {
		for range 9 {
			run := w.sendRun(healthy)
			start := time.Now()
			w.eventually(w.delivered(healthy, run))
			times = append(times, time.Since(start).Round(time.Millisecond))
		}
		return slices.Sorted(slices.Values(times))
	}
	before := deliveryTimes()

	// While its watches still work, the spoke takes up every worker that it can.
	endWrites := hung.Hang(proxy.Not(proxy.Verb("list", "watch")))
	waiting := w.newRuns(200)
	w.send(hung, waiting...)
	w.eventually(func(context.Context) error {
		if open := hung.Open(secretWrites); open < 10 {
			return fmt.Errorf("only %d writes hang", open)
		}
		return nil
	})
	endAll := hung.Hang(proxy.All)
	during := deliveryTimes()
	w.Logf("Deliveries to the healthy spoke took %v before the hang, and %v during it", before, during)
	// A delivery that waited for a hung write would wait for most of that write's timeout.
	if median := during[len(during)/2]; median > writeTimeout/4 || during[len(during)-1] > writeTimeout {
		t.Error("the hung spoke delays the healthy one")
	}
	w.eventually(waiting[199].Told(syncer.ReasonSpokeUnreachable, hung.name), hung.degraded(syncer.ReasonSpokeUnreachable), healthy.available)

	// The requests that it swallowed are never answered.
	hung.Freeze(proxy.All)
	endWrites()
	endAll()
	w.within(catchUp, time.Now(), "catching up with 200 runs", w.delivered(hung, waiting...))
	w.eventually(hung.available, waiting[199].Told(syncer.ReasonDelivered))
}

// The outage is short, so the controller has had no reason yet to doubt its connection.
func TestDroppedPacketsEndInANewConnection(t *testing.T) {
	for _, side := range []string{"spoke", "hub"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			path := map[string]*proxy.Proxy{"spoke": s.Proxy, "hub": w.start().hub}[side]
			w.eventually(w.delivered(s, w.sendRun(s)))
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
	w.eventually(w.delivered(s, w.sendRun(s)), s.available)
	// A watch that ends in its first second is taken for broken anyway.
	w.consistently(2*time.Second, s.available)

	end, start := s.Cut(), time.Now()
	run := w.sendGated(s)
	w.within(frozenAfter, start, "reporting the cut", run.Told(syncer.ReasonSpokeUnreachable, s.name), s.degraded(syncer.ReasonSpokeUnreachable))
	end()
	w.within(catchUp, time.Now(), "catching up", w.delivered(s, run), preStepIs(s, run, corev1.ConditionTrue))
}

func TestFrozenWatchesAreRestarted(t *testing.T) {
	for _, side := range []string{"spoke", "hub"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			path := map[string]*proxy.Proxy{"spoke": s.Proxy, "hub": w.start().hub}[side]
			source := w.create(clusters.Hub, newSecret("shared-a", "old"))
			first := w.sendRun(s, source.Name)
			w.eventually(w.delivered(s, first), w.holds(s, source.Name))

			start := time.Now()
			if path.Freeze(proxy.Watches) == 0 {
				t.Fatal("no watch is open")
			}
			// Each of these is seen through a different watch.
			second := w.sendGated(s)
			source.Data = newSecret("", "new").Data
			_, err := clusters.Hub.Kube.CoreV1().Secrets(w.namespace).Update(w.ctx, source, metav1.UpdateOptions{})
			w.must(errors.Join(err, s.cluster.Kube.CoreV1().Secrets(w.namespace).Delete(w.ctx, first.Secret.Name, metav1.DeleteOptions{})))
			w.must(w.lacks(s, second.Secret.Name)(w.ctx))

			w.within(frozenAfter, start, "making up for the freeze",
				w.delivered(s, first, second), w.holds(s, source.Name), preStepIs(s, second, corev1.ConditionTrue))
		})
	}
}

func TestWriteWhoseAnswerIsLostIsMadeOnce(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	w.eventually(s.available)
	// Nor does the watch tell of it, at first.
	s.LoseAnswers(secretWrites)
	endLag := s.Hang(proxy.Watches.And(proxy.Resource("secrets")))
	run := w.sendGated(s)
	w.eventually(w.delivered(s, run))
	made, err := run.SecretOn(w.ctx, s.cluster)
	w.must(err)
	w.consistently(2*time.Second, preStepIs(s, run, corev1.ConditionUnknown))

	endLag()
	w.eventually(preStepIs(s, run, corev1.ConditionTrue), run.Told(syncer.ReasonDelivered))
	if now, err := run.SecretOn(w.ctx, s.cluster); err != nil || now.ResourceVersion != made.ResourceVersion {
		t.Errorf("the copy was written again, or has gone: %v", err)
	}
	if run.Told(syncer.ReasonConflict)(w.ctx) == nil {
		t.Error("our own copy was taken for a conflict")
	}
}

// This test has the rig to itself, since every world shares the hub's API server.
func TestHubAPIServerRestart(t *testing.T) {
	w := newLoneWorld(t)
	s := w.addSpoke()
	r := w.start()
	old := w.sendRun(s)
	w.eventually(w.delivered(s, old))
	endHang := s.Hang(secretWrites)
	caught := w.newRuns(5)
	w.send(s, caught...)

	down := time.Now()
	clusters.Hub.StopAPIServer()
	endHang()
	w.must(clusters.Hub.StartAPIServer(w.ctx))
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
