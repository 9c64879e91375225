package hold

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// The ages of a Lease. A check is released only under a Lease so young that, even with
// the slowest request and some skew between replicas' clocks, no other spoke can have it.
const (
	renewAt = 10 * time.Second
	// retakeAt gives the other candidates a head start on a spoke that let its selection lapse.
	retakeAt = hub.SelectionTerm + 5*time.Second
)

// Selection says what a spoke may do about a held run.
type Selection int

// The selections.
const (
	// Undecided: the hold has no say. The spoke keeps what it has.
	Undecided Selection = iota
	// Ours: the spoke is the one candidate that gets the copies.
	Ours
	// Theirs: the spoke must give back what it got.
	Theirs
)

// move is what to do about the Lease.
type move int

const (
	stay move = iota
	take
	yield
)

// contest is all that decides a selection.
type contest struct {
	spoke    string
	workload *hub.Workload
	lease    *hub.SelectionLease
	hold     spoke.Hold
	// eligible is false if the spoke may receive nothing.
	eligible bool
	now      time.Time
}

// decide gives the selection, as it will be once the move has succeeded, and when it may change by itself.
func (s contest) decide() (Selection, move, time.Duration) {
	w, holder, age := s.workload, "", time.Duration(0)
	if s.lease != nil {
		holder, age = s.lease.Spoke, s.now.Sub(s.lease.Renewed)
	}
	mine := holder == s.spoke
	switch {
	case !w.Nominates(s.spoke) && s.hold.Waiting && w.Cluster != "" && w.Cluster != s.spoke:
		return Theirs, stay, 0
	case !w.Nominates(s.spoke):
		return Undecided, stay, 0
	case s.hold.Released && mine:
		return Ours, stay, 0
	case s.hold.Released:
		// Its twin may start at any moment.
		return Undecided, stay, 0
	case mine && (!s.hold.Waiting || !s.eligible):
		return Theirs, yield, 0
	case !s.hold.Waiting && s.lease == nil:
		return Undecided, stay, 0
	case !s.hold.Waiting && s.hold.Reserved:
		// This spoke's queue has no hold.
		return Undecided, stay, 0
	case !s.hold.Waiting, !s.eligible:
		return Theirs, stay, 0
	case mine && age < hub.SelectionTerm:
		return Ours, stay, hub.SelectionTerm - age
	case mine && age < retakeAt && len(w.Candidates) > 1:
		return Theirs, stay, retakeAt - age
	case !mine && age < hub.SelectionTerm && slices.Contains(w.Candidates, holder):
		return Theirs, stay, hub.SelectionTerm - age
	default:
		return Ours, take, renewAt
	}
}

var errOutdated = errors.New("the cache is behind the hub")

// Select decides whether this spoke is the one that gets a held run's copies, and claims or gives up the Lease that says so.
// The Message says why that could not be done.
func (r *Reconciler) Select(ctx context.Context, status *runstatus.RunStatus) (Selection, queue.Result, message.Message) {
	if err := r.spoke.Checks.Err(); err != nil {
		return Undecided, queue.Result{}, message.Lasting(spoke.ClassifyError(status.Spoke, "watch", "admissionchecks", "", err))
	}
	w := status.Workload
	s := contest{
		spoke: status.Spoke, workload: w, lease: r.hub.SelectionLease(w), hold: status.Hold,
		eligible: status.Plan.Barred == nil, now: time.Now(),
	}
	selection, move, after := s.decide()
	var err error
	switch move {
	case stay:
	case yield:
		_, err = r.hub.Select(ctx, w, s.lease, "", s.now)
	case take:
		if err = r.take(ctx, s); err != nil {
			selection = Undecided
		}
	}
	// The loser of a race hears of the winner through the watch.
	return selection, queue.Result{After: after, Backoff: err != nil && !apierrors.IsAlreadyExists(err)}, leaseFailure(err)
}

// leaseFailure is zero for a lost race.
func leaseFailure(err error) message.Message {
	lostRace := errors.Is(err, errOutdated) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
	if err == nil || lostRace || errors.Is(err, context.Canceled) {
		return message.Message{}
	}
	return hub.ClassifyError("write the Lease that selects a held run's spoke", err).
		WithFix("Check the Role workload-controller in its namespace, and any quota or policy on Leases there.")
}

func (r *Reconciler) take(ctx context.Context, s contest) error {
	// A selection also lapses because its spoke has got the run, which our cache may not show yet.
	if s.lease != nil {
		if still, err := r.hub.StillNominates(ctx, s.workload, s.spoke); !still {
			return cmp.Or(err, errOutdated)
		}
	}
	_, err := r.hub.Select(ctx, s.workload, s.lease, s.spoke, s.now)
	return err
}

// renew renews our selection when that is due, and fails unless it is then ours and young.
func (r *Reconciler) renew(ctx context.Context, w *hub.Workload) (queue.Result, error) {
	lease, now := r.hub.SelectionLease(w), time.Now()
	if lease == nil || lease.Spoke != r.spoke.Name {
		return queue.Result{}, errOutdated
	}
	if age := now.Sub(lease.Renewed); age < renewAt {
		return queue.After(renewAt - age), nil
	}
	_, err := r.hub.Select(ctx, w, lease, r.spoke.Name, now)
	return queue.After(renewAt), err
}
