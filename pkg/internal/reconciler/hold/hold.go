// Package hold answers the AdmissionChecks that keep a run back until its copies are on the spoke.
package hold

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"knative.dev/pkg/logging"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// refusedPrefix starts the message of a check that is Ready only so that its twin can be
// cancelled. Being on the spoke's Workload, that intent outlasts a restart.
const refusedPrefix = "Refused: "

const maxMessage = 4096

// Gate is the hold on one spoke.
type Gate struct {
	hub   *hub.Hub
	spoke *spoke.Spoke
	clock clock.PassiveClock
	queue *queue.Queue[string]
}

// New makes a Gate.
func New(h *hub.Hub, s *spoke.Spoke, clock clock.PassiveClock) *Gate {
	return &Gate{hub: h, spoke: s, clock: clock, queue: queue.New[string]()}
}

// Run keeps our AdmissionChecks active until the context ends.
func (g *Gate) Run(ctx context.Context) {
	g.queue.Run(ctx, 1, func(ctx context.Context, name string) queue.Result {
		check := g.spoke.Checks.Get("", name)
		if check == nil {
			return queue.Result{}
		}
		err := g.spoke.Activate(ctx, check)
		if note, told := errors.AsType[message.Message](err); told && ctx.Err() == nil {
			logging.FromContext(ctx).Warnw("Cannot activate an AdmissionCheck", "name", name, "error", note)
		}
		return spoke.Retry(err)
	})
}

// Enqueue has an AdmissionCheck looked at.
func (g *Gate) Enqueue(check string) { g.queue.Add(check) }

// Checks is how our checks stand on one spoke Workload.
type Checks struct {
	workload *spoke.Workload
	// Waiting is true while the Workload has quota and one of them is pending. Released is
	// true while it has quota and none is.
	Waiting, Released bool
	// Refused is true if it was released only to be cancelled.
	Refused bool
	since   time.Time
	text    string
}

// ChecksOn reads a spoke Workload, which may be nil.
func (g *Gate) ChecksOn(w *spoke.Workload) Checks {
	checks := Checks{workload: w}
	if w == nil || !w.Reserved {
		return checks
	}
	for _, state := range w.Checks {
		switch {
		case !g.ours(state):
		case state.State == kueue.CheckStatePending:
			checks.Waiting, checks.since, checks.text = true, state.LastTransitionTime.Time, state.Message
		case state.State == kueue.CheckStateReady:
			checks.Released = true
			checks.Refused = checks.Refused || strings.HasPrefix(state.Message, refusedPrefix)
		}
	}
	checks.Released = checks.Released && !checks.Waiting
	return checks
}

func (g *Gate) ours(state kueue.AdmissionCheckState) bool {
	return g.spoke.Checks.Get("", string(state.Name)) != nil
}

// set gives our pending checks a state and a message.
func (g *Gate) set(ctx context.Context, checks Checks, state kueue.CheckState, text string) error {
	if text = message.Shorten(text, maxMessage); state == kueue.CheckStatePending && text == checks.text {
		return nil
	}
	states := slices.Clone(checks.workload.Checks)
	for i := range states {
		if !g.ours(states[i]) || states[i].State != kueue.CheckStatePending {
			continue
		}
		if states[i].State, states[i].Message = state, text; state != kueue.CheckStatePending {
			states[i].LastTransitionTime = metav1.NewTime(g.clock.Now())
		}
	}
	return g.spoke.SetChecks(ctx, checks.workload, states)
}

// left is the time until the hold gives up.
func (g *Gate) left(checks Checks) time.Duration {
	return g.hub.Settings().HoldTimeout - g.clock.Since(checks.since)
}
