package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientleaderelection "k8s.io/client-go/tools/leaderelection"
	"knative.dev/pkg/leaderelection"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

var leases = proxy.Resource("leases")

func (w *world) election() *leaderelection.Config {
	shipped, err := clusters.Hub.Kube.CoreV1().ConfigMaps(w.system).Get(w.ctx, leaderelection.ConfigMapName(), metav1.GetOptions{})
	w.must(err)
	config, err := leaderelection.NewConfigFromConfigMap(shipped)
	w.must(err)
	return config
}

func TestKillInMidBurstLosesNothing(t *testing.T) {
	w := newWorld(t)
	// A standby may see the last renewal one late poll after it was made, and the expiry one poll late too.
	election := w.election()
	if worst := election.LeaseDuration + 2*time.Duration((1+clientleaderelection.JitterFactor)*float64(election.RetryPeriod)); worst > crashPause {
		t.Errorf("with the shipped leases a standby may wait %s, and a crash may pause delivery for %s", worst, crashPause)
	}
	s := w.addSpoke()
	w.create(clusters.Hub, newSecret("shared-a", "a"))
	leader := w.start()
	w.eventually(s.available)
	standby := w.start()

	before, caught := w.newRuns(20, "shared-a"), w.newRuns(20, "shared-a")
	w.send(s, before...)
	w.eventually(w.delivered(s, before...))
	// The leader dies with writes on their way: some made but unanswered, and some never made.
	s.Delay(400 * time.Millisecond)
	sent := make(chan error)
	go func() { sent <- sendAll(w.ctx, s, caught) }()
	w.eventually(s.isSent(secretWrites.And(proxy.Since(time.Now()))))
	if writes := standby.hub.Requests(proxy.Writes.And(proxy.Not(leases))); len(writes) > 0 || standby.writes() > 0 {
		t.Errorf("the standby wrote %d copies, and on the hub %v", standby.writes(), writes)
	}
	leader.Kill()
	killed := time.Now()
	s.Delay(0)
	w.must(<-sent)
	gated := w.sendGated(s, "shared-a")

	w.within(crashPause, killed, "the pause", w.delivered(s, slices.Concat(before, caught, []*rig.Run{gated})...))
	w.eventually(w.holds(s, "shared-a"), preStepIs(s, gated, corev1.ConditionTrue))
	if leader.writes() < len(before) || standby.writes() == 0 {
		t.Errorf("the leader wrote %d copies and its successor %d", leader.writes(), standby.writes())
	}
	w.must(s.isNotSent(secretWrites.And(proxy.Since(killed)).And(func(r proxy.Request) bool { return isGitAuth(r.Name) }))(w.ctx))
	w.must(s.isNotSent(proxy.Verb("delete"))(w.ctx))
}

func TestLoneReplicaCarriesOnAfterAKill(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	first := w.start()
	run := w.sendRun(s)
	w.eventually(w.delivered(s, run))
	first.Kill()
	missed := w.sendGated(s)
	w.start()
	w.within(crashPause, time.Now(), "taking over", w.delivered(s, run, missed), preStepIs(s, missed, corev1.ConditionTrue))
}

func TestSlowRestartTellsServedRunsNothing(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	first := w.start()
	run := w.sendRun(s)
	w.eventually(run.Told(syncer.ReasonDelivered))
	w.must(first.Stop())
	told, restarted := eventsOf(w.ctx, run), time.Now()
	silent := func(ctx context.Context) error {
		if now := eventsOf(ctx, run); !slices.Equal(now, told) {
			return fmt.Errorf("the events were %q, and are %q", told, now)
		}
		return nil
	}

	lists := proxy.Verb("list").And(proxy.Resource("pipelineruns"))
	endHang := s.Hang(lists)
	w.start()
	w.eventually(s.isSent(lists.And(proxy.Since(restarted))))
	w.consistently(5*time.Second, silent)
	endHang()
	w.eventually(w.sendRun(s).Told(syncer.ReasonDelivered))
	w.must(silent(w.ctx))
}

func TestDemotedReplicaStopsAtOnce(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	demoted := w.start()
	w.eventually(s.available)
	// It has more work than workers, and a replica that drained its queue would do it.
	endHang := s.Hang(secretWrites)
	runs := w.newRuns(70)
	w.send(s, runs...)

	endCut := demoted.hub.Answer(leases, internalError)
	w.eventually(s.disconnected)
	stopped, election := time.Now(), w.election()
	renewals := demoted.hub.Requests(leases.And(proxy.Writes).And(func(r proxy.Request) bool { return r.Code/100 == 2 }))
	held := stopped.Sub(renewals[len(renewals)-1].At).Round(100 * time.Millisecond)
	if w.Logf("It stopped %s after its last renewal", held); held > election.LeaseDuration {
		t.Errorf("it was still connected when its lease of %s had run out", election.LeaseDuration)
	}
	endHang()
	w.consistently(3*time.Second, s.isNotSent(proxy.Since(stopped)))

	successor := w.start()
	w.eventually(w.delivered(s, runs...))
	if writes := demoted.hub.Requests(proxy.Writes.And(proxy.Not(leases)).And(proxy.Since(stopped.Add(time.Second)))); len(writes) > 0 || demoted.writes() > 0 {
		t.Errorf("the demoted replica wrote %d copies, and on the hub %v", demoted.writes(), writes)
	}

	// A leader that is stopped gives up its lease, and the demoted replica can lead again.
	leader := w.leaseHolder()
	w.must(successor.Stop())
	if holder := w.leaseHolder(); leader == "" || holder != "" {
		t.Errorf("the lease was held by %q, and after the stop is held by %q", leader, holder)
	}
	endCut()
	w.eventually(w.delivered(s, w.sendRun(s)))
}

func (w *world) leaseHolder() string {
	lease, err := clusters.Hub.Kube.CoordinationV1().Leases(w.system).Get(w.ctx, "syncer.spokes.00-of-01", metav1.GetOptions{})
	w.must(err)
	return *lease.Spec.HolderIdentity
}

func TestBucketsSpreadSpokesOverReplicas(t *testing.T) {
	w := newWorld(t)
	w.configure(leaderelection.ConfigMapName(), map[string]string{"buckets": "2"})
	// Replicas race for every bucket, so each is kept from one to settle who wins.
	var replicas []*replica
	var endRigging []func()
	for _, lost := range []string{".00-of-02", ".01-of-02"} {
		hub := w.newHubProxy()
		endRigging = append(endRigging, hub.Answer(leases.And(func(r proxy.Request) bool { return strings.HasSuffix(r.Name, lost) }), internalError))
		replicas = append(replicas, w.launch(hub))
	}
	// Names are hashed to buckets. Spokes are added until each replica has one on an API server of its own.
	var own [2]*spoke
	for i := 0; own[0] == nil || own[1] == nil; i++ {
		if i == 40 {
			t.Fatalf("of %d spokes, a replica leads none", i)
		}
		s := w.addSpoke()
		w.eventually(s.available)
		var leaders []int
		for j, r := range replicas {
			w.must(r.Await(w.ctx, rig.Answers(r.MetricsURL)))
			spokes, err := r.leads(w.ctx)
			if w.must(err); slices.Contains(spokes, s.name) {
				leaders = append(leaders, j)
			}
		}
		if len(leaders) != 1 {
			t.Fatalf("%s is led by replicas %v", s.name, leaders)
		}
		if j := leaders[0]; own[j] == nil && (own[1-j] == nil || own[1-j].cluster != s.cluster) {
			own[j] = s
		} else {
			w.must(clusters.Hub.RemoveSpoke(w.ctx, s.name))
			w.eventually(s.disconnected)
		}
	}
	for _, end := range endRigging {
		end()
	}
	w.eventually(w.delivered(own[0], w.sendRun(own[0])), w.delivered(own[1], w.sendRun(own[1])), func(context.Context) error {
		if a, b := replicas[0].writes(), replicas[1].writes(); a != 1 || b != 1 {
			return fmt.Errorf("the replicas wrote %d and %d copies, want one each", a, b)
		}
		return nil
	})

	replicas[0].Kill()
	w.within(crashPause, time.Now(), "taking over the other bucket", w.delivered(own[0], w.sendRun(own[0])))
}
