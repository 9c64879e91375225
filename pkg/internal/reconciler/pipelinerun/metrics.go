package pipelinerun

import (
	"context"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
)

func (r *Reconciler) recordMetrics(ctx context.Context, s *runstatus.RunStatus, state *runState) {
	now := s.State()
	state.waiting.Store(now != nil && now.Signal == delivery.Wait || s.Selected && s.Hold.Waiting)
	if now == nil || s.Run == nil {
		return
	}
	if state.began.IsZero() {
		state.began = s.Now
	}
	if now.Reason == syncer.ReasonDelivered && !state.served {
		state.served = true
		// A run that was admitted well before we started was served then, or waited for us.
		if admitted := s.Workload.Admitted; admitted.IsZero() || r.started.Sub(admitted) < time.Minute {
			metrics.Spoke(s.Spoke).Delivered(ctx, s.Now.Sub(state.began))
		}
	}
	// A transient state counts only once it has lasted long enough for an event.
	if !delivery.Transient(now.Reason) {
		state.reach(s.Spoke, now.Reason)
	}
}

func (state *runState) reach(spoke string, reason syncer.Reason) {
	if state.reached != reason {
		state.reached = reason
		metrics.Spoke(spoke).Reached(context.Background(), reason)
	}
}

// Waiting counts the runs that wait for something that blocks them.
func (r *Reconciler) Waiting() (count int) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, states := range r.states {
		for _, state := range states {
			if state.waiting.Load() {
				count++
			}
		}
	}
	return count
}
