package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// maxLive is enough for a shared copy to have more runs than it keeps as owners.
const maxLive = 80

// step is something that the soak does, and how often. It may not let what the controller
// has done decide anything, or a seed would not give the same steps again.
type step struct {
	name   string
	weight int
	do     func(*soak)
}

var runSteps = []step{
	{"start a run", 2200, (*soak).startRun},
	{"end a run", 1500, onRun((*soak).endRun)},
	{"start a pre-step", 1500, onRun((*soak).startPreStep)},
	{"supply git-auth", 1000, onRun((*soak).supplyGitAuth)},
	{"move a run", 600, onRun((*soak).moveRun)},
	{"hold a run", 250, (*soak).holdRun},
	{"lose a run's spoke", 100, onRun((*soak).loseSpoke)},
	{"end a run under a finalizer", 150, onRun((*soak).finishUnderFinalizer)},
	{"forge a twin", 200, onRun((*soak).forgeTwin)},
	{"recall a stray twin", 1000, onRun((*soak).recallStray)},
	{"edit a source", 900, func(s *soak) { s.setValue(clusters.Hub, pick(s, append(sharedSecrets, pullSecret)...)) }},
	{"deny or permit a source", 150, (*soak).toggleDeny},
	{"edit a copy", 50, func(s *soak) { s.setValue(pick(s, s.spokes...).cluster, pick(s, "shared-a", "shared-b")) }},
	{"delete a copy", 300, onRun(func(s *soak, run *liveRun) {
		s.mustIfFound(run.on.cluster.Kube.CoreV1().Secrets(s.Namespace).Delete(s.Context(), run.Secret.Name, metav1.DeleteOptions{}))
	})},
}

var faultSteps = []step{
	{"slow a path", 80, onPath(func(p *proxy.Proxy) func() {
		p.Delay(100 * time.Millisecond)
		return func() { p.Delay(0) }
	})},
	{"slow a path down to a crawl", 20, onPath(func(p *proxy.Proxy) func() {
		p.Delay(time.Second)
		return func() { p.Delay(0) }
	})},
	{"hang a path", 60, onPath(func(p *proxy.Proxy) func() { return p.Hang(proxy.All) })},
	{"hang writes", 60, onPath(func(p *proxy.Proxy) func() { return p.Hang(proxy.Writes) })},
	{"let a watch lag", 150, func(s *soak) {
		resource := pick(s, "secrets", "pipelineruns", "workloads", "customruns", "serviceaccounts")
		s.forAWhile(s.path().Hang(proxy.Watches.And(proxy.Resource(resource))))
	}},
	{"lose answers", 60, onPath(func(p *proxy.Proxy) func() { return p.LoseAnswers(proxy.Writes) })},
	{"answer 429", 40, onPath(func(p *proxy.Proxy) func() { return p.Answer(proxy.All, throttled) })},
	{"answer 500", 40, onPath(func(p *proxy.Proxy) func() { return p.Answer(proxy.All, internalError) })},
	{"cut a path", 40, onPath((*proxy.Proxy).Cut)},
	{"revoke credentials", 15, (*soak).revoke},
	{"remove a spoke", 15, (*soak).removeSpoke},
	// These take many seconds to get over.
	{"kill a replica", 12, func(s *soak) { s.replace(func(r *replica) { r.Kill() }) }},
	{"stop a replica", 8, func(s *soak) { s.replace(func(r *replica) { s.Must(r.Stop()) }) }},
	{"freeze a watch", 5, func(s *soak) {
		resource := pick(s, "secrets", "pipelineruns", "workloads", "customruns")
		s.path().Freeze(proxy.Watches.And(proxy.Resource(resource)))
	}},
	{"drop packets", 2, onPath((*proxy.Proxy).Blackhole)},
}

func pick[T any](s *soak, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *soak) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func onRun(do func(*soak, *liveRun)) func(*soak) {
	return func(s *soak) {
		if len(s.live) == 0 {
			s.startRun()
		}
		do(s, pick(s, s.live...))
	}
}

func onPath(harm func(*proxy.Proxy) (end func())) func(*soak) {
	return func(s *soak) { s.forAWhile(harm(s.path())) }
}

// path is the way to a spoke, or one replica's way to the hub.
func (s *soak) path() *proxy.Proxy {
	return pick(s, s.spokes[0].Proxy, s.spokes[1].Proxy, pick(s, s.replicas...).hub)
}

func (s *soak) mustIfFound(err error) {
	s.Helper()
	if !apierrors.IsNotFound(err) {
		s.Must(err)
	}
}

func (s *soak) startRun() {
	if len(s.live) >= maxLive {
		s.endRun(s.live[0])
	}
	secrets := slices.DeleteFunc(slices.Clone(sharedSecrets), func(name string) bool { return s.oneIn(2) && name != "shared-a" || s.oneIn(4) })
	if s.oneIn(20) {
		secrets = append(secrets, privateSecret)
	}
	edits := slices.DeleteFunc([]func(*liveRun){usingAccount, withoutGitAuth}, func(func(*liveRun)) bool { return !s.oneIn(8) })
	run := s.newLiveRun(secrets, edits...)
	if !s.oneIn(5) {
		s.supplyGitAuth(run)
	}
	s.place(run, pick(s, s.spokes...))
}

// place dispatches a run. Some pre-steps start before the hub has named the spoke, as real ones can.
func (s *soak) place(run *liveRun, on *spoke) {
	run.on, run.hasPreStep = on, false
	s.Must(errors.Join(run.Enqueue(s.Context()), run.Reserve(s.Context(), on.cluster), run.CreateTwin(s.Context(), on.cluster)))
	if s.oneIn(2) {
		s.startPreStep(run)
	}
	s.Must(run.Place(s.Context(), on.name))
}

func (s *soak) supplyGitAuth(run *liveRun) {
	if !run.hasGitAuth {
		run.hasGitAuth = true
		s.Must(errors.Join(run.CreateSecret(s.Context()), run.OwnSecret(s.Context())))
	}
}

func (s *soak) startPreStep(run *liveRun) {
	if !run.hasPreStep {
		run.hasPreStep = true
		s.createPreStep(run, run.on)
	}
}

func (s *soak) createPreStep(run *liveRun, on *spoke) {
	_, err := run.CreatePreStep(s.Context(), on.cluster)
	s.Must(err)
}

// recall takes a run off a spoke, and does not wait for the garbage collector with its pre-step, whose name a later twin needs.
func (s *soak) recall(run *liveRun, from *spoke) {
	s.Must(run.Recall(s.Context(), from.cluster))
	s.mustIfFound(from.cluster.Tekton.TektonV1beta1().CustomRuns(s.Namespace).Delete(s.Context(), run.Name+"-"+rig.PreStepTask, metav1.DeleteOptions{}))
}

func (s *soak) endRun(run *liveRun) {
	s.recallStray(run)
	switch {
	case s.oneIn(2):
		s.Must(run.Finish(s.Context(), run.on.cluster))
	case s.oneIn(5):
		s.Must(errors.Join(run.FinishWorkload(s.Context(), clusters.Hub), run.on.orphan(s.Context(), run.Run)))
	default:
		s.Must(clusters.Hub.Tekton.TektonV1().PipelineRuns(s.Namespace).Delete(s.Context(), run.Name, metav1.DeleteOptions{}))
		s.Must(run.Recall(s.Context(), run.on.cluster))
	}
	s.live = slices.DeleteFunc(s.live, func(other *liveRun) bool { return other == run })
}

// moveRun evicts a run, and dispatches it to the other spoke or to the same again.
func (s *soak) moveRun(run *liveRun) {
	s.recallStray(run)
	s.Must(run.Evict(s.Context()))
	to := pick(s, run.on, s.other(run.on), s.other(run.on))
	if to == run.on || s.oneIn(2) {
		s.recall(run, run.on)
	} else {
		run.stray = run.on
	}
	s.place(run, to)
}

func (s *soak) forgeTwin(run *liveRun) {
	if run.stray == nil {
		run.stray = s.other(run.on)
		s.Must(run.CreateTwin(s.Context(), run.stray.cluster))
		s.createPreStep(run, run.stray)
	}
}

func (s *soak) recallStray(run *liveRun) {
	if run.stray != nil {
		s.recall(run, run.stray)
		run.stray = nil
	}
}

func (s *soak) patchSecret(c *rig.Cluster, name, patch string) {
	_, err := c.Kube.CoreV1().Secrets(s.Namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	s.mustIfFound(err)
}

func (s *soak) setValue(c *rig.Cluster, name string) {
	s.patchSecret(c, name, fmt.Sprintf(`{"stringData": {"token": "%s%d"}}`, rig.TokenPrefix, s.step))
}

func (s *soak) toggleDeny() {
	s.denied = !s.denied
	s.patchSecret(clusters.Hub, revocableSecret, fmt.Sprintf(`{"metadata": {"annotations": {%q: "%t"}}}`, syncer.AnnotationDeny, s.denied))
}

func (s *soak) revoke() {
	target := pick(s, s.spokes...)
	s.mustIfFound(target.cluster.Kube.CoreV1().ServiceAccounts(rig.KueueNamespace).Delete(s.Context(), target.name, metav1.DeleteOptions{}))
	s.forAWhile(func() { s.register(target, s.identity(target, rig.SpokeRole)) })
}

func (s *soak) removeSpoke() {
	target := pick(s, s.spokes...)
	s.Must(clusters.Hub.RemoveSpoke(s.Context(), target.name))
	s.forAWhile(func() { s.register(target, s.identity(target, rig.SpokeRole)) })
}

func (s *soak) replace(end func(*replica)) {
	i := s.random.IntN(len(s.replicas))
	end(s.replicas[i])
	s.replicas[i] = s.start()
}
