package hold

import (
	"context"
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// Answer releases a run whose turn is ours, or says what it waits for. The note, if
// any, is a warning for the hub run.
func (g *Gate) Answer(ctx context.Context, w *hub.Workload, checks Checks, report delivery.Report) (message.Message, queue.Result) {
	answer := report.Hold()
	if left := g.left(checks); checks.Waiting && answer.Signal == delivery.Wait && left <= 0 && answer.Reason != syncer.ReasonDelivering {
		answer = delivery.Answer{Signal: delivery.Stop, Message: message.New(syncer.ReasonHoldTimedOut,
			"The hold gave up after %s (%s). %s", g.hub.Settings().HoldTimeout, settings.KeyHoldTimeout, answer.String())}
	}
	var next queue.Result
	// A spoke that is itself the obstacle lets its choice lapse, so that another nominee can try.
	if checks.Released || answer.Signal != delivery.Wait || !stalled(report) || len(w.Nominees) == 1 {
		var err error
		if next, err = g.keep(ctx, w); err != nil {
			return message.Message{}, queue.Result{Backoff: true}
		}
	}
	var err error
	var note message.Message
	switch {
	case checks.Released:
	case answer.Signal == delivery.Go:
		err = g.release(ctx, checks, answer.Reason, answer.String())
	case answer.Signal == delivery.Stop:
		note = message.New(answer.Reason, "The run is cancelled, because it cannot be served. %s", answer.String())
		err = g.release(ctx, checks, answer.Reason, refusedPrefix+answer.String())
	case answer.Reason != syncer.ReasonDelivering:
		next = next.And(queue.After(g.left(checks)))
		err = g.set(ctx, checks, kueue.CheckStatePending, answer.String())
	}
	if err != nil {
		return message.Of(err), spoke.Retry(err)
	}
	return note, next
}

func stalled(report delivery.Report) bool {
	return slices.ContainsFunc(report.Outcomes, func(o delivery.Outcome) bool {
		return o.State == delivery.Pending || o.BlocksHold && (o.State == delivery.Failed || o.State == delivery.Conflict)
	})
}

func (g *Gate) release(ctx context.Context, checks Checks, reason syncer.Reason, text string) error {
	err := g.set(ctx, checks, kueue.CheckStateReady, text)
	if err == nil {
		metrics.Spoke(g.spoke.Name).HoldEnded(ctx, reason, max(0, g.clock.Since(checks.since)))
	}
	return err
}

// Pass releases a Workload that needs no copies.
func (g *Gate) Pass(ctx context.Context, checks Checks, why string) queue.Result {
	return spoke.Retry(g.set(ctx, checks, kueue.CheckStateReady, why))
}

// Unmatched is for a Workload that has our origin, but that the hub does not know or does not offer to this spoke.
func (g *Gate) Unmatched(ctx context.Context, checks Checks) queue.Result {
	if left := g.left(checks); left > 0 {
		return queue.After(left)
	}
	return spoke.Retry(g.set(ctx, checks, kueue.CheckStateRejected, "The hub has no such Workload for this spoke."))
}

// Barred is for a spoke outside `clusters`, which is never released. If no other
// nominee can take the run either, only a write to the hub run can end it.
func (g *Gate) Barred(ctx context.Context, w *hub.Workload, run *plan.Run, checks Checks, p *plan.Plan) (message.Message, queue.Result) {
	permitted := func(spoke string) bool {
		_, barred := p.Policy.BarsCluster(spoke)
		return !barred
	}
	anySpoke := slices.ContainsFunc(g.hub.Clusters.List(""), func(c *hub.Cluster) bool { return permitted(c.Name) })
	if left := g.left(checks); slices.ContainsFunc(w.Nominees, permitted) || anySpoke && left > 0 {
		note := message.New(p.Barred.Reason, "The run is held back here: %s", p.Barred.String())
		return note, spoke.Retry(g.set(ctx, checks, kueue.CheckStatePending, note.String())).And(queue.Result{After: max(left, time.Duration(0))})
	}
	note := message.New(p.Barred.Reason, "No spoke that Kueue offers may run this: %s", p.Barred.String())
	return note, queue.Result{Backoff: g.hub.End(ctx, run, note, g.clock.Now()) != nil}
}
