// Package hold answers the AdmissionChecks that keep a run back until its copies are on the spoke.
package hold

import (
	"context"
	"time"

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
}

// New makes a Reconciler.
func New(h *hub.Cache, s *spoke.Cache) *Reconciler { return &Reconciler{hub: h, spoke: s} }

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

// Answer is the sink that releases a held run, or says what it waits for.
func (r *Reconciler) Answer(ctx context.Context, s *runstatus.RunStatus) (feedback runstatus.Feedback) {
	if !s.Hold.Waiting && !s.Selected {
		return feedback
	}
	a := input{
		RunStatus: s, timeout: r.hub.Settings().HoldTimeout,
		spokes: r.hub.Clusters.Keys(), ourOrigin: s.OnSpoke.Workload != nil && r.hub.Claims(s.OnSpoke.Workload.Origin),
	}.answer()
	feedback.Result.After = a.after
	var err error
	if a.renew {
		var next queue.Result
		if next, err = r.renew(ctx, s.Workload); err != nil {
			return runstatus.Feedback{Result: queue.Result{Backoff: true}}
		}
		feedback.Result = feedback.Result.And(next)
	}
	switch {
	case a.endOnHub:
		err = r.hub.End(ctx, s.Run, a.warning, s.Now)
	case a.state != "":
		err = r.spoke.SetHold(ctx, s.OnSpoke.Workload, a.state, a.text)
	}
	if err != nil {
		feedback.AddError(err)
		return feedback
	}
	if a.ended != "" {
		metrics.Spoke(s.Spoke).HoldEnded(ctx, a.ended, max(0, time.Since(s.Hold.Since)))
	}
	feedback.Add(a.warning, queue.Result{})
	return feedback
}
