package tenant

import (
	"slices"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
)

// patience is how long a warning has to last to be recorded. Objects are applied
// one by one, and a new quota refuses everything until it has been counted.
const patience = 3 * time.Second

var normalReasons = []syncer.Reason{
	syncer.ReasonProvisioned, syncer.ReasonRemovalScheduled, syncer.ReasonDeprovisioned, syncer.ReasonNamespaceDeleted,
	syncer.ReasonReportOnly,
}

type eventState struct {
	// requesters are the last that had a claim. They hear how the removal goes.
	requesters []provision.Requester
	// restored is true while all is as we found it at the start, which was recorded before.
	restored bool
}

func (p *pass) addMessage(m message.Message) { p.messages = append(p.messages, m) }

// addError adds an error, unless it is a lost race or a cache being filled.
func (p *pass) addError(err error) {
	if m := message.Lasting(err); m.IsZero() {
		p.unsure = true
	} else {
		p.addMessage(m)
	}
}

// recordEvents records what is new among the pass's messages.
func (p *pass) recordEvents() {
	requesters := slices.Concat(p.desired.Current(), p.requesters)
	if len(requesters) == 0 {
		requesters = []provision.Requester{provision.TheNamespace}
	}
	common, commonDue := p.hub.Events.Update(p.namespace, p.eventsOf(p.common, p.asked.Requesters),
		!p.unsure || len(p.common) > 0, p.now)
	own, ownDue := p.hub.Events.Update(p.namespace+"/"+p.spoke.Name, p.eventsOf(p.messages, requesters), !p.unsure, p.now)
	p.next = p.next.And(queue.Result{After: commonDue}).And(queue.Result{After: ownDue})
	if len(own) > 0 && p.restored {
		own = slices.DeleteFunc(own, func(e events.Occurrence) bool { return e.Reason == syncer.ReasonProvisioned })
		p.restored = false
	}
	p.recorder.RecordCommon(common...)
	p.recorder.Record("", own...)
}

func (p *pass) eventsOf(messages []message.Message, requesters []provision.Requester) []events.Event {
	var list []events.Event
	for _, m := range messages {
		for _, requester := range requesters {
			event := events.Event{About: p.hub.Reference(p.namespace, p.asked.Snapshot, requester), Message: m}
			if !slices.Contains(normalReasons, m.Reason) {
				event.Warning, event.Fault, event.Patience = true, true, patience
			}
			list = append(list, event)
		}
	}
	return list
}
