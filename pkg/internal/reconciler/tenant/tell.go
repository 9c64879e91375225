package tenant

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
)

// settle is how long a warning has to last before it is told. Objects are applied
// one by one, and a new quota refuses everything until it has been counted.
const settle = 3 * time.Second

var goodNews = []syncer.Reason{
	syncer.ReasonProvisioned, syncer.ReasonRemovalScheduled, syncer.ReasonDeprovisioned, syncer.ReasonNamespaceDeleted, syncer.ReasonReportOnly,
}

// telling is what has been told of a tenant, so that only a change is an event.
type telling struct {
	// holders are the last that had a claim. They hear how the removal goes.
	holders []provision.Holder
	told    []hub.Notice
	// since says when each warning that now holds was first seen.
	since map[message.Message]time.Time
	// restored is true while all is as we found it at the start, which was told before.
	restored bool
}

func (p *pass) say(note message.Message) { p.notes = append(p.notes, note) }

// report notes an error, unless it is a lost race or a cache being filled.
func (p *pass) report(err error) {
	if note, is := errors.AsType[message.Message](err); is && note.Reason != syncer.ReasonSpokeSyncing {
		p.notes = append(p.notes, note)
	} else {
		p.unsure = true
	}
}

// tell turns what is new among the pass's notes into events.
func (p *pass) tell() {
	since := map[message.Message]time.Time{}
	own, ownWhole := p.ripe(p.notes, since)
	common, commonWhole := p.ripe(p.common, since)
	if p.unsure && len(since) == 0 {
		since = p.since
	}
	p.since = since

	if commonWhole && (!p.unsure || len(common) > 0) {
		p.record(p.hub.News(p.namespace, p.address(common, p.asked.Holders)))
	}
	holders := slices.Concat(p.demand.Askers(), p.holders)
	if len(holders) == 0 {
		holders = []provision.Holder{provision.TheNamespace}
	}
	notices := p.address(own, holders)
	news := slices.DeleteFunc(slices.Clone(notices), func(n hub.Notice) bool { return slices.Contains(p.told, n) })
	if ownWhole && !p.unsure {
		p.told = notices
	} else {
		p.told = append(p.told, news...)
	}
	if len(news) > 0 && p.restored {
		news = slices.DeleteFunc(news, func(n hub.Notice) bool { return n.Reason == syncer.ReasonProvisioned })
		p.restored = false
	}
	p.record(news)
}

// ripe keeps the notes that may be told now, and reports whether that is all of them.
func (p *pass) ripe(notes []message.Message, since map[message.Message]time.Time) (ripe []message.Message, whole bool) {
	whole = true
	for _, note := range notes {
		if !slices.Contains(goodNews, note.Reason) {
			first, seen := p.since[note]
			if !seen {
				first = p.now
			}
			if since[note] = first; p.now.Sub(first) < settle {
				p.at(first.Add(settle))
				whole = false
				continue
			}
		}
		ripe = append(ripe, note)
	}
	return ripe, whole
}

func (p *pass) address(notes []message.Message, holders []provision.Holder) []hub.Notice {
	var notices []hub.Notice
	for _, note := range notes {
		for _, holder := range holders {
			if notice := (hub.Notice{About: p.hub.Reference(p.namespace, p.asked.Hub, holder), Message: note}); !slices.Contains(notices, notice) {
				notices = append(notices, notice)
			}
		}
	}
	return notices
}

func (p *pass) record(notices []hub.Notice) {
	for _, notice := range notices {
		eventType := corev1.EventTypeWarning
		if slices.Contains(goodNews, notice.Reason) {
			eventType = corev1.EventTypeNormal
		}
		p.events.Record(notice.About, eventType, notice.Message)
	}
}
