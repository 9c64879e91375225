// Package events decides which events are worth recording, and records them on the hub.
package events

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// maxHistory bounds the different events of one Tracker.
const maxHistory = 256

// Event is something that holds for an object on the hub.
type Event struct {
	About   corev1.ObjectReference
	Warning bool
	message.Message
	// Patience is how long it has to last to be worth recording. Some states usually pass by themselves.
	Patience time.Duration
}

// Occurrence is an Event that is to be recorded, and how often it has been before.
type Occurrence struct {
	Event
	Count int
}

// Tracker remembers what has been recorded of one subject, so that only a change is an event.
// The zero value is ready.
type Tracker struct {
	events map[Event]*record
}

type record struct {
	// since is when the event began to hold, or zero if it does not.
	since time.Time
	// recorded is true if it has been recorded since then.
	recorded bool
	count    int
}

// Update takes the events that hold now. It gives those to record, and how long until one that it keeps back is
// due, or zero. If complete is false, what was recorded before may still hold though it is not among them.
func (t *Tracker) Update(current []Event, complete bool, now time.Time) (fresh []Occurrence, due time.Duration) {
	if t.events == nil {
		t.events = map[Event]*record{}
	}
	for _, event := range current {
		r := t.events[event]
		if r == nil && len(t.events) >= maxHistory {
			continue
		}
		if r == nil {
			r = &record{}
			t.events[event] = r
		}
		if r.since.IsZero() {
			r.since = now
		}
		switch left := event.Patience - now.Sub(r.since); {
		case r.recorded:
		case left > 0:
			due, complete = min(cmp.Or(due, left), left), false
		default:
			fresh = append(fresh, Occurrence{event, r.count})
			r.recorded, r.count = true, r.count+1
		}
	}
	for event, r := range t.events {
		mayHold := !complete && (r.recorded || len(current) == 0)
		if mayHold || slices.Contains(current, event) {
			continue
		}
		if *r = (record{count: r.count}); r.count == 0 {
			delete(t.events, event)
		}
	}
	return fresh, due
}

// Trackers holds a Tracker for each subject that has events now. Goroutines may share it. The zero value is ready.
type Trackers[K comparable] struct {
	mu       sync.Mutex
	trackers map[K]*Tracker
}

// Update is Tracker.Update.
func (t *Trackers[K]) Update(subject K, current []Event, complete bool, now time.Time) ([]Occurrence, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tracker := cmp.Or(t.trackers[subject], &Tracker{})
	switch {
	case len(current) == 0 && complete:
		delete(t.trackers, subject)
	case len(current) > 0 && t.trackers == nil:
		t.trackers = map[K]*Tracker{subject: tracker}
	case len(current) > 0:
		t.trackers[subject] = tracker
	}
	return tracker.Update(current, complete, now)
}
