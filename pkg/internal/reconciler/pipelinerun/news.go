package pipelinerun

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

const (
	// patience is how long a state that usually passes by itself must last to be worth an event.
	patience = 3 * time.Second
	// startPatience is the same after a start, when every run that has long been served passes through such states.
	startPatience = 30 * time.Second
	// maxEvents bounds the warnings of one pass, and maxHistory the events of one run.
	maxEvents  = 16
	maxHistory = 256
)

var passingReasons = []syncer.Reason{syncer.ReasonDelivering, syncer.ReasonTwinMissing, syncer.ReasonSpokeSyncing}

// memo is what passes over one run hand on to each other. Losing it repeats no event.
type memo struct {
	// standing are the events that still hold. history counts how often each has been recorded.
	standing []event
	history  map[event]int
	reached  syncer.Reason
	// began is when the run was first found waiting, and passingSince when its present passing state began.
	began, passingSince time.Time
	served              bool
	waiting             atomic.Bool
	// noRepository names a Repository that the hub has confirmed it does not have. The
	// answer holds for this run alone: the next may come just after that Repository.
	noRepository string
}

type event struct {
	kind string
	message.Message
}

// news is what one pass has to tell.
type news struct {
	// state is nil if the run is not this spoke's to report on.
	state  *delivery.Answer
	events []event
	// explained is true if the events already hold the cause of a wait or a refusal.
	explained bool
	// partial is true if what was told before may still hold.
	partial bool
}

func (n *news) warn(note message.Message) {
	n.events = append(n.events, event{corev1.EventTypeWarning, note})
}
func (n *news) remark(note message.Message) {
	n.events = append(n.events, event{corev1.EventTypeNormal, note})
}

// read turns a report into news.
func (p *pass) read(report delivery.Report) {
	state, problems := report.Delivery(), report.Problems()
	p.news.state, p.news.partial, p.news.explained = &state, report.Busy(), true
	if len(problems) > maxEvents {
		problems = append(problems[:maxEvents-1], message.Join(problems[maxEvents-1:]))
	}
	for _, problem := range problems {
		// PaC makes the Secret after the run, so to wait for a source is nothing wrong.
		if slices.ContainsFunc(report.Outcomes, func(o delivery.Outcome) bool {
			return o.Blocks && o.Verdict == plan.Missing && o.State == delivery.Absent && o.Note == problem
		}) {
			p.news.remark(problem)
		} else {
			p.news.warn(problem)
		}
	}
	for _, remark := range report.Plan.Remarks {
		p.news.remark(remark)
	}
	started := p.Clock.Now()
	if p.twin != nil {
		started = p.twin.Created
	}
	for _, warning := range expiryWarnings(p.run, report, started, p.Clock.Now(), p.Hub.Settings().ExpiryWarning) {
		p.news.warn(warning)
	}
}

// announce records the events that are new, and ends the pass.
func (p *pass) announce(ctx context.Context) queue.Result {
	m := p.memo
	m.waiting.Store(p.news.state != nil && p.news.state.Signal == delivery.Wait)
	if p.run == nil {
		return p.next
	}
	if p.news.state != nil {
		p.announceState(ctx, *p.news.state)
	}
	standing := p.news.events
	for _, e := range p.news.events {
		if slices.Contains(m.standing, e) || len(m.history) >= maxHistory {
			continue
		}
		if m.history == nil {
			m.history = map[event]int{}
		}
		occasion := fmt.Sprint(p.Spoke.Name, " ", m.history[e])
		if p.onSpoke != nil {
			occasion += " " + string(p.onSpoke.UID)
		}
		p.Events.RecordOnce(hub.AboutRun(p.run), e.kind, e.Message, occasion)
		m.history[e]++
		m.standing = append(m.standing, e)
	}
	if !p.news.partial && p.news.state != nil {
		m.standing = standing
	}
	return p.next
}

func (p *pass) announceState(ctx context.Context, state delivery.Answer) {
	m, now, spoke := p.memo, p.Clock.Now(), metrics.Spoke(p.Spoke.Name)
	if m.began.IsZero() {
		m.began = now
	}
	if slices.Contains(passingReasons, state.Reason) {
		if p.news.partial = true; m.passingSince.IsZero() {
			m.passingSince = now
		}
		if left := max(patience-now.Sub(m.passingSince), startPatience-now.Sub(p.started)); left > 0 {
			p.next = p.next.And(queue.After(left))
			return
		}
		p.news.remark(state.Message)
	} else {
		m.passingSince = time.Time{}
	}
	switch {
	case state.Reason == syncer.ReasonDelivered:
		p.news.remark(state.Message)
		// A twin that is older than our first sight of it was served before a restart, or waited for one.
		if !m.served && (p.twin == nil || m.began.Sub(p.twin.Created) < time.Minute) {
			spoke.Delivered(ctx, now.Sub(m.began))
		}
		m.served = true
	case !p.news.explained && m.passingSince.IsZero():
		p.news.warn(state.Message)
	}
	if m.reached != state.Reason {
		m.reached = state.Reason
		spoke.Reached(ctx, state.Reason)
	}
}
