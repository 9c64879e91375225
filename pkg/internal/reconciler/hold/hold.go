// Package hold answers the AdmissionChecks that keep a run back until its copies are on the spoke.
package hold

import (
	"context"
	"errors"
	"sync"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// Reconciler is the hold on one spoke.
type Reconciler struct {
	hub   *hub.Cache
	spoke *spoke.Cache

	// mu guards the map. A run has one pass at a time, which alone uses its wait.
	mu    sync.Mutex
	waits map[types.NamespacedName]*wait
}

// New makes a Reconciler.
func New(h *hub.Cache, s *spoke.Cache) *Reconciler {
	return &Reconciler{hub: h, spoke: s, waits: map[types.NamespacedName]*wait{}}
}

// Run keeps our AdmissionChecks active until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	changes := queue.New[struct{}]("admissionchecks", r.spoke.Name)
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		if change.All {
			changes.Add(struct{}{})
		}
	})
	changes.Add(struct{}{})
	changes.Run(ctx, 1, func(ctx context.Context, _ struct{}) (result queue.Result) {
		for _, check := range r.spoke.Checks.List("") {
			err := r.spoke.Activate(ctx, check)
			if failure := message.Of(err); !failure.IsZero() && ctx.Err() == nil {
				logging.FromContext(ctx).Warnw("Cannot activate an AdmissionCheck", "name", check.Name, "error", failure)
			}
			result = result.And(queue.Retry(err))
		}
		return result
	})
}

// waitOf gives a run's wait, or forgets it and gives nil if the run does not wait here.
func (r *Reconciler) waitOf(s *runstatus.RunStatus) *wait {
	r.mu.Lock()
	defer r.mu.Unlock()
	waits := s.Hold.Waiting || s.Selected
	if s.Stage == runstatus.SpokeUnknown {
		waits = s.Hold.InUse && s.Run != nil && s.Workload.Nominates(s.Spoke)
	}
	if !waits {
		delete(r.waits, s.Key)
	} else if r.waits[s.Key] == nil {
		r.waits[s.Key] = &wait{}
	}
	return r.waits[s.Key]
}

// Answer is the sink that releases a held run, ends it, or says what it waits for.
func (r *Reconciler) Answer(ctx context.Context, s *runstatus.RunStatus) (feedback runstatus.Feedback) {
	w := r.waitOf(s)
	if w == nil {
		return feedback
	}
	stalled := w.observe(s)
	in := input{RunStatus: s, timeout: r.hub.Settings().HoldTimeout, waited: w.elapsed(s.Now), stalled: stalled,
		leaseFailure: s.LeaseFailure}
	var a answer
	if s.Stage == runstatus.SpokeUnknown {
		a = r.outOfReach(ctx, in, &feedback)
	} else {
		in.spokes, in.ourOrigin = r.hub.Clusters.Keys(), s.OnSpoke.Workload != nil && r.hub.Claims(s.OnSpoke.Workload.Origin)
		a = in.answer()
	}
	if a.renew {
		next, err := r.renew(ctx, s.Workload)
		feedback.Result = next.And(queue.Retry(err))
		in.leaseFailure = leaseFailure(err)
		switch {
		case err == nil:
		case in.leaseFailure.IsZero() || s.Hold.Released:
			a = answer{timed: true, warning: in.leaseFailure}
		default:
			a = in.answer()
		}
	}
	if a.timed {
		w.start(s.Now)
	}
	err := r.apply(ctx, s, a)
	if feedback.AddError(err); err == nil && a.ended != "" {
		metrics.Spoke(s.Spoke).HoldEnded(ctx, a.ended, w.elapsed(time.Now()))
	}
	if err != nil && !a.timed {
		// The warning tells of an end that has not come about.
		a.warning = message.Message{}
	}
	feedback.Add(a.warning, queue.Result{After: a.after})
	return feedback
}

// outOfReach is for a candidate spoke that has the hold and cannot be read, and so admits no held run. The run is
// ended only if no other candidate can be reached either: on one that can, it may just be waiting for quota.
func (r *Reconciler) outOfReach(ctx context.Context, in input, feedback *runstatus.Feedback) answer {
	if in.waited < in.timeout && !in.Cancelled() || r.hub.Err() != nil {
		return answer{timed: true, after: in.timeout - in.waited}
	}
	for _, name := range in.Workload.Candidates {
		if name == in.Spoke {
			continue
		}
		if unavailable, err := r.hub.Unavailable(ctx, name); !unavailable {
			feedback.Add(message.Of(err), queue.Result{})
			return answer{timed: true, after: hub.SelectionTerm}
		}
	}
	if in.Cancelled() && in.waited < min(in.timeout, hub.SelectionTerm) {
		// It may have been released just before the spoke went out of reach.
		return answer{timed: true, after: min(in.timeout, hub.SelectionTerm) - in.waited}
	} else if in.Cancelled() {
		return answer{end: in.cancelled().end}
	}
	a := in.refuse(in.gaveUp(in.Cause))
	return answer{end: a.end, warning: a.warning, ended: a.ended}
}

func (r *Reconciler) apply(ctx context.Context, s *runstatus.RunStatus, a answer) error {
	if !a.end.IsZero() {
		err := r.hub.End(ctx, s.Run, a.end, false)
		if !errors.Is(err, hub.ErrMayNotEnd) {
			return err
		}
		if a.state == "" {
			return r.hub.End(ctx, s.Run, a.end, true)
		}
	}
	if a.cancelTwin {
		if err := r.spoke.StopTwin(ctx, s.OnSpoke.Twin, pipelinev1.PipelineRunSpecStatusCancelled); err != nil {
			return err
		}
	}
	if a.state == "" {
		return nil
	}
	return r.spoke.SetHold(ctx, s.OnSpoke.Workload, a.state, a.text)
}
