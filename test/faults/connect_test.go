package faults_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

func (s *spoke) disconnected(context.Context) error {
	if open := s.Connections(); open > 0 {
		return fmt.Errorf("%d connections to %s are open", open, s.name)
	}
	return nil
}

func TestRevokedCredentialsAreReplaced(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	old := w.sendRun(s)
	w.eventually(w.delivered(s, old))

	w.must(s.cluster.Kube.CoreV1().ServiceAccounts(rig.KueueNamespace).Delete(w.ctx, s.name, metav1.DeleteOptions{}))
	w.eventually(s.degraded(syncer.ReasonSpokeUnauthorized))
	run := w.sendRun(s)
	w.eventually(run.Told(syncer.ReasonSpokeUnauthorized, s.name))

	replaced := time.Now()
	w.register(s, w.identity(s, rig.SpokeRole))
	w.within(catchUp, replaced, "delivering with new credentials", w.delivered(s, old, run), s.available)
	if writes := s.Requests(secretWrites.And(proxy.Since(replaced))); len(writes) != 1 {
		t.Errorf("the new connection wrote %v, want the one missing copy", writes)
	}
}

func TestKubeconfigArrivesLateOrBroken(t *testing.T) {
	w := newWorld(t)
	s, other := w.newSpoke(), w.addSpoke()
	w.register(s, nil)
	run := w.sendRun(s)
	w.start()
	w.eventually(run.Told(syncer.ReasonKubeconfigMissing, s.name, rig.KueueNamespace), s.degraded(syncer.ReasonKubeconfigMissing))
	w.eventually(w.delivered(other, w.sendRun(other)))

	w.register(s, []byte("users: ["+rig.TokenPrefix))
	w.eventually(run.Told(syncer.ReasonKubeconfigInvalid, s.name), s.degraded(syncer.ReasonKubeconfigInvalid))
	w.expectNoValue("the events", fmt.Sprint(eventsOf(w.ctx, run)))

	w.register(s, w.identity(s, rig.SpokeRole))
	w.eventually(w.delivered(s, run), s.available)

	// Taking the Secret away takes our access away, as it does Kueue's.
	w.must(clusters.Hub.Kube.CoreV1().Secrets(rig.KueueNamespace).Delete(w.ctx, s.name, metav1.DeleteOptions{}))
	w.eventually(s.degraded(syncer.ReasonKubeconfigMissing), s.disconnected, w.delivered(s, run))
}

func TestSpokesComeAndGoWithoutALeak(t *testing.T) {
	w := newWorld(t)
	r := w.start()
	// Each round adds a spoke, makes it watch a name and hang in a write, changes its kubeconfig and removes it.
	w.create(clusters.Hub, newSecret("shared-seeded", "hub"))
	for _, c := range clusters.Spokes {
		w.create(c, newSecret("shared-seeded", "spoke"))
	}
	round := func() {
		s := w.newSpoke()
		early := w.sendRun(s, "shared-seeded")
		w.register(s, w.identity(s, rig.SpokeRole))
		w.eventually(w.delivered(s, early), early.Told(syncer.ReasonSpokeOwnDiffers))
		moved := &spoke{Proxy: w.newSpokeProxy(s.cluster), cluster: s.cluster, name: s.name}
		moved.Hang(secretWrites)
		w.register(moved, w.identity(moved, rig.SpokeRole))
		w.eventually(s.disconnected)
		late := w.sendRun(moved)
		w.eventually(moved.isSent(secretWrites))

		w.must(clusters.Hub.RemoveSpoke(w.ctx, s.name))
		w.eventually(moved.disconnected, func(ctx context.Context) error {
			if spokes, err := r.leads(ctx); err != nil || len(spokes) > 0 {
				return fmt.Errorf("the metrics still show %v: %w", spokes, err)
			}
			return nil
		})
		w.must(w.delivered(s, early)(w.ctx))
		w.must(early.Finish(w.ctx, s.cluster))
		w.must(late.Finish(w.ctx, s.cluster))
	}
	round()
	var baseline int
	w.consistently(time.Second, func(ctx context.Context) error {
		count, err := r.goroutines(ctx)
		if baseline == 0 || count < baseline {
			baseline = count
		}
		return err
	})

	const rounds = 6
	for range rounds {
		round()
	}
	w.eventually(func(ctx context.Context) error {
		count, err := r.goroutines(ctx)
		// One left by each round would show.
		if count >= baseline+rounds {
			return fmt.Errorf("there are %d goroutines, and were %d", count, baseline)
		}
		w.Logf("There were %d goroutines, and are %d after %d rounds", baseline, count, rounds)
		return err
	})
}
