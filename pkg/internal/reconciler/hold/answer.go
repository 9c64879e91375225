package hold

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// input is all that decides the answer to a held Workload.
type input struct {
	*runstatus.RunStatus
	timeout time.Duration
	// spokes are all that the hub has.
	spokes []types.NamespacedName
	// ourOrigin is true if the spoke's Workload bears this hub's MultiKueue origin.
	ourOrigin bool
}

// answer is what to do about a held Workload. The zero value is nothing.
type answer struct {
	// renew: the selection has to be ours, and young, before anything else is done.
	renew bool
	// state and text are for our pending checks, unless state is empty.
	state kueue.CheckState
	text  string
	// endOnHub: fail the hub run with the warning.
	endOnHub bool
	warning  message.Message
	// ended is the reason under which the wait is counted, if this ends it.
	ended syncer.Reason
	after time.Duration
}

func release(why string) answer { return answer{state: kueue.CheckStateReady, text: why} }

// left is the time until the hold gives up.
func (in input) left() time.Duration { return in.timeout - in.Now.Sub(in.Hold.Since) }

func (in input) answer() answer {
	switch {
	case in.Selected && in.Hold.Released:
		return answer{renew: true}
	case in.Selected:
		return in.selected()
	case !in.Hold.Waiting, in.Stage == runstatus.SpokeUnknown:
		return answer{}
	case !in.OnSpoke.Workload.Dispatched && in.Plan == nil, in.Workload != nil && in.Workload.Run == "":
		return release("This is not a PipelineRun that MultiKueue dispatched.")
	case in.Stage == runstatus.NoRun && in.Workload == nil && in.ourOrigin:
		return in.unmatched()
	case in.Plan == nil:
		return answer{}
	case in.Placed && in.OnSpoke.Running() && in.Report.Hold().Signal == delivery.Go:
		return release("The run is already on this spoke, with its copies.")
	case !in.Workload.Nominates(in.Spoke):
		return answer{}
	case in.Plan.Barred != nil:
		return in.barred()
	case in.Cancelled():
		return release("The run is cancelled, so it needs nothing.")
	default:
		return answer{}
	}
}

// selected is for the spoke that gets the copies.
func (in input) selected() answer {
	state := in.Report.Hold()
	inFlight := state.Reason == syncer.ReasonDelivering
	if state.Signal == delivery.Wait && !inFlight && in.left() <= 0 {
		gaveUp := state.Prefix("The hold gave up after %s (%s).", in.timeout, settings.KeyHoldTimeout)
		state = delivery.Answer{Signal: delivery.Stop, Message: gaveUp.WithReason(syncer.ReasonHoldTimedOut)}
	}
	a := answer{renew: true, state: kueue.CheckStateReady, text: state.String(), ended: state.Reason}
	switch state.Signal {
	case delivery.Stop:
		a.text, a.warning = spoke.RefusedPrefix+a.text, state.Prefix("The run is cancelled, because it cannot be served.")
	case delivery.Wait:
		// A spoke that is itself the obstacle lets its selection lapse, so that another candidate can try.
		a = answer{renew: !stalled(in.Report) || len(in.Workload.Candidates) == 1}
		if !inFlight {
			a.state, a.text, a.after = kueue.CheckStatePending, state.String(), in.left()
		}
	}
	return a
}

func stalled(report delivery.Report) bool {
	return slices.ContainsFunc(report.Outcomes, func(o delivery.Outcome) bool {
		return o.State == delivery.Pending || o.BlocksHold && (o.State == delivery.Failed || o.State == delivery.Conflict)
	})
}

// unmatched is for a Workload that has our origin, but that the hub does not know.
func (in input) unmatched() answer {
	if in.left() > 0 {
		return answer{after: in.left()}
	}
	return answer{state: kueue.CheckStateRejected, text: "The hub has no such Workload for this spoke."}
}

// barred is for a spoke outside `clusters`, which is never released. If no other
// candidate can take the run either, only a write to the hub run can end it.
func (in input) barred() answer {
	permitted := func(name string) bool {
		_, barred := in.Plan.Policy.BarsCluster(name)
		return !barred
	}
	anySpoke := slices.ContainsFunc(in.spokes, func(key types.NamespacedName) bool { return permitted(key.Name) })
	if slices.ContainsFunc(in.Workload.Candidates, permitted) || anySpoke && in.left() > 0 {
		warning := in.Plan.Barred.Prefix("The run is held back here:")
		return answer{state: kueue.CheckStatePending, text: warning.String(), warning: warning, after: max(in.left(), 0)}
	}
	return answer{endOnHub: true, warning: in.Plan.Barred.Prefix("No spoke that Kueue offers may run this:")}
}
