package faults_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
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
	w.Eventually(w.delivered(s, old))

	w.Must(s.cluster.Kube.CoreV1().ServiceAccounts(rig.KueueNamespace).Delete(w.Context(), s.name, metav1.DeleteOptions{}))
	w.Eventually(s.degraded(syncer.ReasonSpokeUnauthorized))
	run := w.sendRun(s)
	w.Eventually(run.Told(syncer.ReasonSpokeUnauthorized, s.name))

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
	w.Eventually(run.Told(syncer.ReasonKubeconfigMissing, s.name, rig.KueueNamespace), s.degraded(syncer.ReasonKubeconfigMissing))
	w.Eventually(w.delivered(other, w.sendRun(other)))

	w.register(s, []byte("users: ["+rig.TokenPrefix))
	w.Eventually(run.Told(syncer.ReasonKubeconfigInvalid, s.name), s.degraded(syncer.ReasonKubeconfigInvalid))
	w.expectNoValue("the events", fmt.Sprint(eventsOf(w.Context(), run)))

	w.register(s, w.identity(s, rig.SpokeRole))
	w.Eventually(w.delivered(s, run), s.available)

	// Taking the Secret away takes our access away, as it does Kueue's.
	w.Must(clusters.Hub.Kube.CoreV1().Secrets(rig.KueueNamespace).Delete(w.Context(), s.name, metav1.DeleteOptions{}))
	w.Eventually(s.degraded(syncer.ReasonKubeconfigMissing), s.disconnected, w.delivered(s, run))
}

func TestSpokesComeAndGoWithoutALeak(t *testing.T) {
	w := newWorld(t)
	w.configure("config-observability", map[string]string{"runtime-export-interval": "100ms"})
	r := w.start()
	// Each round adds a spoke, makes it watch a name and hang in a write, changes its kubeconfig and removes it.
	w.CreateSecret(clusters.Hub, fixture.NewSecret("shared-seeded"))
	for _, c := range clusters.Spokes {
		w.CreateSecret(c, fixture.NewSecret("shared-seeded"))
	}
	round := func() {
		s := w.newSpoke()
		early := w.sendRun(s, "shared-seeded")
		w.register(s, w.identity(s, rig.SpokeRole))
		w.Eventually(w.delivered(s, early), early.Told(syncer.ReasonSpokeOwnDiffers))
		moved := &spoke{Proxy: w.newSpokeProxy(s.cluster), cluster: s.cluster, name: s.name}
		moved.Hang(secretWrites)
		w.register(moved, w.identity(moved, rig.SpokeRole))
		w.Eventually(s.disconnected)
		late := w.sendRun(moved)
		w.Eventually(moved.isSent(secretWrites))

		w.Must(clusters.Hub.RemoveSpoke(w.Context(), s.name))
		w.Eventually(moved.disconnected, func(ctx context.Context) error {
			if spokes, err := r.leads(ctx); err != nil || len(spokes) > 0 {
				return fmt.Errorf("the metrics still show %v: %w", spokes, err)
			}
			return nil
		})
		w.Must(w.delivered(s, early)(w.Context()))
		w.Must(early.Finish(w.Context(), s.cluster))
		w.Must(late.Finish(w.Context(), s.cluster))
	}
	round()
	var baseline int
	fixture.Consistently(t, time.Second, func(ctx context.Context) error {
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
	w.Eventually(func(ctx context.Context) error {
		count, err := r.goroutines(ctx)
		// One left by each round would show.
		if count >= baseline+rounds {
			return fmt.Errorf("there are %d goroutines, and were %d", count, baseline)
		}
		w.Logf("There were %d goroutines, and are %d after %d rounds", baseline, count, rounds)
		return err
	})
}
