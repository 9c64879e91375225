package token

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gitprovider"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// The actions, as the log and the metrics name them.
const (
	actionMint   = "mint"
	actionRenew  = "renew"
	actionRevoke = "revoke"
	actionSweep  = "sweep"
)

// decision is the next step for a run, and what that needs of its state.
type decision struct {
	gittoken.Step
	// resume comes before any step: the copy has a token from an earlier leader.
	resume bool
	run    runState
}

// reconcile makes at most one request for a run. Only its passes change its lease.
func (r *Reconciler) reconcile(ctx context.Context, key types.NamespacedName) queue.Result {
	if key == keyAll {
		r.enqueueAll()
		return queue.Result{}
	}
	switch d := r.decide(key); {
	case d.resume:
		if err := r.resume(ctx, d.run); err != nil {
			return queue.Retry(err)
		}
	case d.Revoke != nil:
		r.update(key, revoke(ctx, r.providers, d.run, d.Revoke))
	case d.Mint:
		r.mint(ctx, key, d.run.request.Host.Name)
	case d.At.IsZero():
		return queue.Result{}
	default:
		return queue.After(time.Until(d.At))
	}
	return queue.After(0)
}

// decide also tells the run of what has changed for it, and forgets one that there is no more to do for.
func (r *Reconciler) decide(key types.NamespacedName) decision {
	d, changed := r.decideLocked(key)
	if changed {
		r.Broadcast(key)
	}
	return d
}

func (r *Reconciler) decideLocked(key types.NamespacedName) (d decision, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.runs[key]
	if s == nil {
		return d, false
	}
	stay, gone := r.observe(s)
	if need := stay.Need(); need != s.need {
		s.need = need
		r.enqueueUsers(s.secret)
	}
	if record, inherited := r.inherited(s.secret); stay.SpokeKnown && (!inherited || record.Workload != key.Name) {
		s.resumed = true
	}
	need := s.need
	if need == gittoken.Supply && (!s.resumed || r.holder(s.secret) != s) {
		need = gittoken.Keep
	}
	d = decision{Step: s.lease.Next(need, s.request, time.Now()), run: *s}
	bothKnown := stay.SpokeKnown && stay.OnHub != gittoken.Unknown
	d.resume = !s.resumed && bothKnown && (s.request != nil || s.need == gittoken.Revoke)
	if gone && s.need == gittoken.Revoke && s.lease.Empty() {
		r.leaveSecret(s)
		delete(r.runs, key)
	}
	now := r.offer(s, s.request)
	changed, s.notified = now != s.notified, now
	return d, changed
}

// observe reads the caches. Gone is true if the spoke is known to have nothing of the run.
func (r *Reconciler) observe(s *runState) (stay gittoken.Stay, gone bool) {
	stay.OnHub, stay.SpokeKnown = standing(r.hub, s.key, r.spoke.Name), r.spoke.Err() == nil
	// The hub may have forgotten the run, and with it which of the family is the twin.
	family := r.spoke.Twins.ByIndex(s.key.Namespace, s.key.Name)
	for _, twin := range family {
		stay.Running = stay.Running || !twin.Done && !twin.Deleting
		stay.Done = stay.Done || twin.Done
	}
	made, err := r.spoke.Copy(s.secret)
	stay.SpokeKnown = stay.SpokeKnown && err == nil
	if made != nil {
		record, _ := gittoken.RecordOf(made.Annotations)
		stay.Copied = record.Workload == s.key.Name
	}
	// The hub's Secret may yet bring a `deny`, so the first token waits for it.
	stay.Served, stay.Withheld = s.active && (s.sourceIsOnHub || made != nil || s.lease.Used()), s.withheld
	return stay, stay.SpokeKnown && len(family) == 0 && !stay.Copied
}

func (r *Reconciler) mint(ctx context.Context, key types.NamespacedName, host string) {
	release, err := r.mints.take(ctx, key.Namespace+" "+host)
	if err != nil {
		return
	}
	defer release()
	// The run may have ended while it was in line.
	d := r.decide(key)
	if !d.Mint {
		return
	}
	run, action := d.run, actionMint
	if run.notified.token != nil {
		action = actionRenew
	}
	token, err := r.providers.Mint(ctx, run.request, run.owner)
	record(ctx, action, run.request, key, err)
	r.update(key, func(s *runState) {
		if err != nil {
			s.lease.MintFailed(message.Of(err), time.Now(), gitprovider.NotBefore(err))
			return
		}
		s.stamp = gittoken.Stamp{Workload: key.Name, Stay: run.stay, Spoke: r.spoke.Name, Term: r.term,
			Successor: s.lease.Used()}
		s.lease.Add(token)
	})
}

// revoke makes the request, and gives the edit that notes how it went.
func revoke(ctx context.Context, providers *gitprovider.Providers, run runState, token *gittoken.Token) func(*runState) {
	err := providers.Revoke(ctx, token, run.owner)
	record(ctx, actionRevoke, token.Request, run.key, err)
	return func(s *runState) {
		if err != nil {
			s.lease.RevokeFailed(token, time.Now(), gitprovider.NotBefore(err))
			return
		}
		s.lease.Revoked(token)
	}
}

func (r *Reconciler) update(key types.NamespacedName, edit func(*runState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.runs[key]; s != nil {
		edit(s)
	}
}

// record logs and counts how a request to a provider went. The run is zero for a sweep.
func record(ctx context.Context, action string, request *gittoken.Request, run types.NamespacedName, err error) {
	if err != nil && ctx.Err() != nil {
		return
	}
	failure := message.Of(err)
	metrics.GitToken(ctx, request.Host.Name, action, failure.Reason)
	logger := logging.FromContext(ctx).
		With("action", action, "repository", request.Repo.String(), "namespace", run.Namespace, "workload", run.Name)
	if err != nil {
		logger.Infow("A request for a git token has failed", "reason", failure.Reason, "error", failure)
	} else {
		logger.Infow("git token", "readOnly", request.ReadOnly)
	}
}
