package faults_test

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// copyFrom is a Secret that looks like a copy of that hub's, with no owner.
func copyFrom(hub, name string) *corev1.Secret {
	secret := fixture.NewSecret(name)
	secret.Labels = map[string]string{syncer.LabelHub: hub}
	return secret
}

// orphan recalls a run so that the garbage collector leaves its copies, and only a sweep can remove them.
func (s *spoke) orphan(ctx context.Context, run *rig.Run) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	return errors.Join(
		s.cluster.Tekton.TektonV1().PipelineRuns(run.Namespace).Delete(ctx, run.Name, options),
		s.cluster.Kueue.KueueV1beta2().Workloads(run.Namespace).Delete(ctx, run.WorkloadName(), metav1.DeleteOptions{}),
	)
}

func TestSweepClearsASpokeThatWasAwayWhenItsRunsMoved(t *testing.T) {
	w := newWorld(t)
	away, next := w.addSpoke(), w.addSpoke()
	foreign := w.Unchanged(away.cluster, w.CreateSecret(away.cluster, copyFrom("another-hub", "theirs")), w.CreateSecret(away.cluster, fixture.NewSecret("own")))
	w.start()
	recalled, lingering, staying := w.sendRun(away), w.sendRun(away), w.sendRun(away)
	w.Eventually(w.delivered(away, recalled, lingering, staying))

	end := away.Cut()
	for _, run := range []*rig.Run{recalled, lingering} {
		w.Must(errors.Join(run.Evict(w.Context()), next.dispatch(w.Context(), run)))
	}
	w.Must(away.orphan(w.Context(), recalled))
	w.Eventually(w.delivered(next, recalled, lingering))
	w.Must(w.holds(away, recalled.Secret.Name)(w.Context()))

	end()
	w.within(catchUp+sweepGrace, time.Now(), "the sweep", w.NoSecret(away.cluster, recalled.Secret.Name))
	// A twin that is still there may be running its finally tasks.
	w.Must(w.delivered(away, lingering, staying)(w.Context()))
	w.Must(away.orphan(w.Context(), lingering))
	w.Eventually(w.NoSecret(away.cluster, lingering.Secret.Name), foreign, w.delivered(away, staying), w.delivered(next, recalled, lingering))
}

func TestSweepWaitsForEveryCache(t *testing.T) {
	t.Parallel()
	lists := func(resource string) proxy.Match { return proxy.Verb("list").And(proxy.Resource(resource)) }
	for name, blind := range map[string]func(hub *proxy.Proxy, s *spoke) (end func()){
		"the spoke's runs hang": func(_ *proxy.Proxy, s *spoke) func() { return s.Hang(lists("pipelineruns")) },
		"the spoke's workloads are listed but not watched": func(_ *proxy.Proxy, s *spoke) func() {
			return s.Answer(proxy.Watches.And(proxy.Resource("workloads")), apierrors.NewForbidden(corev1.Resource("workloads"), "", errors.New("no")).Status())
		},
		"the hub's repositories fail": func(hub *proxy.Proxy, _ *spoke) func() { return hub.Answer(lists("repositories"), internalError) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			w.CreateSecret(clusters.Hub, fixture.NewSecret("shared-a"))
			first := w.start()
			live := w.sendRun(s, "shared-a")
			w.Eventually(w.delivered(s, live), w.holds(s, "shared-a"))
			w.Must(first.Stop())
			leftOver := w.CreateSecret(s.cluster, copyFrom(clusters.Hub.Name, "left-over"))

			hub, restarted := w.newHubProxy(), time.Now()
			end := blind(hub, s)
			r := w.launch(hub)
			w.Must(r.Await(w.Context(), rig.Answers(r.ProbesURL+"/health")))
			fixture.Consistently(t, sweepGrace+8*time.Second, s.isNotSent(proxy.Writes.And(proxy.Since(restarted))))
			end()
			w.Eventually(w.NoSecret(s.cluster, leftOver.Name))
			if writes := s.Requests(proxy.Writes.And(proxy.Since(restarted))); len(writes) != 1 {
				t.Errorf("after the restart it wrote %v, want the one sweep", writes)
			}
		})
	}
}

// A frozen cache passes for synced for longer than the grace.
func TestSweepAsksTheSpokeAboutAnOwnerThatItsCacheLacks(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	w.Eventually(s.available)
	s.Freeze(proxy.Watches.And(proxy.Resource("pipelineruns", "workloads")))

	// This is what a former leader's last write looks like.
	run := w.sendBare(s)
	twin, err := run.On(w.Context(), s.cluster)
	w.Must(err)
	made := run.Secret.DeepCopy()
	made.Labels[syncer.LabelHub] = clusters.Hub.Name
	made.OwnerReferences = []metav1.OwnerReference{{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: twin.Name, UID: twin.UID}}
	kept := w.Unchanged(s.cluster, w.CreateSecret(s.cluster, made))
	w.Must(run.CreateSecret(w.Context()))

	w.Eventually(run.Told(syncer.ReasonDelivered), kept)
	w.Must(s.isNotSent(proxy.Verb("delete"))(w.Context()))
}
