package hold

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
)

// The ages of a choice. A check is released only under a choice so young that, even with
// the slowest request and some skew between replicas' clocks, no other spoke can have it.
const (
	renewAt = 10 * time.Second
	// retakeAt gives the other nominees a head start on a spoke that let its choice lapse.
	retakeAt = hub.ChoiceTerm + 5*time.Second
)

// Turn says what a spoke may do about a held run.
type Turn int

// The turns.
const (
	// Aside: the hold has no say. The spoke keeps what it has.
	Aside Turn = iota
	// Ours: the spoke is the one nominee that gets the copies.
	Ours
	// Theirs: the spoke must give back what it got.
	Theirs
)

// move is what to do about the choice.
type move int

const (
	stay move = iota
	take
	yield
)

// standing is all that decides a turn.
type standing struct {
	spoke    string
	workload *hub.Workload
	choice   *hub.Choice
	checks   Checks
	// eligible is false if the spoke may receive nothing, or the run needs nothing any more.
	eligible bool
	now      time.Time
}

// decide gives the turn, as it will be once the move has succeeded, and when it may change by itself.
func (s standing) decide() (Turn, move, time.Duration) {
	w, holder, age := s.workload, "", time.Duration(0)
	if s.choice != nil {
		holder, age = s.choice.Spoke, s.now.Sub(s.choice.Renewed)
	}
	mine := holder == s.spoke
	switch {
	case !w.Nominates(s.spoke) && s.checks.Waiting && w.Cluster != "" && w.Cluster != s.spoke:
		return Theirs, stay, 0
	case !w.Nominates(s.spoke):
		return Aside, stay, 0
	case s.checks.Released && mine:
		return Ours, stay, 0
	case s.checks.Released:
		// Its twin may start at any moment.
		return Aside, stay, 0
	case mine && (!s.checks.Waiting || !s.eligible):
		return Theirs, yield, 0
	case !s.checks.Waiting && s.choice == nil:
		return Aside, stay, 0
	case !s.checks.Waiting && s.checks.workload != nil && s.checks.workload.Reserved:
		// This spoke's queue has no hold.
		return Aside, stay, 0
	case !s.checks.Waiting, !s.eligible:
		return Theirs, stay, 0
	case mine && age < hub.ChoiceTerm:
		return Ours, stay, hub.ChoiceTerm - age
	case mine && age < retakeAt && len(w.Nominees) > 1:
		return Theirs, stay, retakeAt - age
	case !mine && age < hub.ChoiceTerm && slices.Contains(w.Nominees, holder):
		return Theirs, stay, hub.ChoiceTerm - age
	default:
		return Ours, take, renewAt
	}
}

var errOutdated = errors.New("the cache is behind the hub")

// Turn decides whether this spoke is the one that gets a held run's copies, and claims or gives up that choice.
func (g *Gate) Turn(ctx context.Context, w *hub.Workload, checks Checks, eligible bool) (Turn, queue.Result) {
	if g.spoke.Checks.Err() != nil {
		return Aside, queue.Result{}
	}
	s := standing{spoke: g.spoke.Name, workload: w, choice: g.hub.Choice(w), checks: checks, eligible: eligible, now: g.clock.Now()}
	turn, move, after := s.decide()
	var err error
	switch move {
	case stay:
	case yield:
		_, err = g.hub.Choose(ctx, w, s.choice, "", s.now)
	case take:
		if err = g.take(ctx, s); err != nil {
			turn = Aside
		}
	}
	// The loser of a race hears of the winner through the watch.
	return turn, queue.Result{After: after, Backoff: err != nil && !apierrors.IsAlreadyExists(err)}
}

func (g *Gate) take(ctx context.Context, s standing) error {
	// A choice also lapses because its spoke has got the run, which our cache may not show yet.
	if s.choice != nil {
		if still, err := g.hub.StillNominates(ctx, s.workload, s.spoke); !still {
			return errors.Join(errOutdated, err)
		}
	}
	_, err := g.hub.Choose(ctx, s.workload, s.choice, s.spoke, s.now)
	return err
}

// keep renews our choice when that is due, and fails unless it is then ours and young.
func (g *Gate) keep(ctx context.Context, w *hub.Workload) (queue.Result, error) {
	choice, now := g.hub.Choice(w), g.clock.Now()
	if choice == nil || choice.Spoke != g.spoke.Name {
		return queue.Result{}, errOutdated
	}
	if age := now.Sub(choice.Renewed); age < renewAt {
		return queue.After(renewAt - age), nil
	}
	_, err := g.hub.Choose(ctx, w, choice, g.spoke.Name, now)
	return queue.After(renewAt), err
}
