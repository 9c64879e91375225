package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// A copy with enough owners serves a new run without a write. During an outage the owners
// may all go, and the copy with them.
func TestPreStepDoesNotPassOnWhatWasThereBeforeAnOutage(t *testing.T) {
	w := newWorld(t)
	s := &soak{fleet: w.newFleet(), random: rand.New(rand.NewPCG(1, 0))}
	here := s.spokes[0]
	var shared []string
	for i := range 8 {
		shared = append(shared, w.CreateSecret(clusters.Hub, fixture.NewSecret(fmt.Sprint("shared-", i))).Name)
	}
	startRuns := func() {
		for range 6 {
			run := s.newLiveRun(shared, withoutGitAuth)
			s.place(run, here)
			s.startPreStep(run)
		}
	}
	r := w.start()
	startRuns()
	w.Eventually(s.settled)

	for _, path := range []*proxy.Proxy{here.Proxy, r.hub} {
		blind := path.Answer(proxy.Verb("list", "watch").And(proxy.Resource("workloads")), internalError)
		path.Cut()()
		w.Eventually(s.live[0].Told(map[*proxy.Proxy]syncer.Reason{here.Proxy: syncer.ReasonSpokeError, r.hub: syncer.ReasonHubUnreadable}[path]))
		for _, run := range s.live {
			w.Must(run.Finish(w.Context(), here.cluster))
		}
		s.live = nil
		w.Eventually(s.settled)
		startRuns()

		endHang := here.Hang(secretWrites)
		back := time.Now()
		blind()
		w.Eventually(here.isSent(secretWrites.And(proxy.Since(back))))
		fixture.Consistently(t, time.Second, func(ctx context.Context) (err error) {
			for _, run := range s.live {
				err = errors.Join(err, preStepIs(here, run.Run, corev1.ConditionUnknown)(ctx))
			}
			return err
		})
		endHang()
		w.Eventually(s.settled)
	}
	w.Eventually(s.history.check)
}

// A copy goes with its twin, and the watch of Secrets may be the first to tell.
func TestACopyThatWentWithItsTwinIsNotRepaired(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	run := w.sendRun(s)
	w.Eventually(w.delivered(s, run), run.Told(syncer.ReasonDelivered))

	endLag, deleted := s.Hang(proxy.Watches.And(proxy.Resource("pipelineruns", "workloads"))), time.Now()
	w.Must(run.Recall(w.Context(), s.cluster))
	w.Eventually(s.isSent(proxy.Not(proxy.Watches).And(proxy.Resource("pipelineruns", "secrets")).And(proxy.Since(deleted))))
	noCopy := s.isNotSent(secretWrites.And(proxy.Since(deleted)))
	w.Consistently(noCopy)
	endLag()
	w.Consistently(noCopy)
}

// That an earlier run found no Repository says nothing of a later one, whose Repository may be too new for the cache.
func TestEachRunAsksAboutARepositoryThatTheCacheLacks(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	r := w.start()
	send := func() *rig.Run {
		run := w.newRun()
		run.PipelineRun.Annotations[packeys.Repository] = "later"
		w.send(s, run)
		return run
	}
	w.Eventually(w.delivered(s, send()))

	endLag, narrowed := r.hub.Hang(proxy.Watches.And(proxy.Resource("repositories"))), time.Now()
	w.Must(clusters.Hub.ApplyYAML(w.Context(), w.Namespace, `---
{apiVersion: pipelinesascode.tekton.dev/v1alpha1, kind: Repository, spec: {url: "https://git.invalid/later"},
 metadata: {name: later, annotations: {syncer.tekton.dev/clusters: elsewhere}}}`))
	barred := send()
	noCopy := s.isNotSent(secretWrites.And(proxy.Verb("create")).And(proxy.Since(narrowed)))
	w.Consistently(noCopy)
	endLag()
	w.Eventually(barred.Told(syncer.ReasonClusterNotAllowed))
	w.Must(noCopy(w.Context()))
}
