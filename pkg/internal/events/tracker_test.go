package events

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

func TestOnlyAChangeThatLastsIsRecorded(t *testing.T) {
	// An update is a second after the last. Capitals need two seconds' patience, and "?" makes it incomplete.
	for updates, want := range map[string]string{
		"a a a":         "a0",
		"a ab b ab":     "a0 b0 a1",
		"a ? b? ab":     "a0 b0",
		"A A A A":       "A0",
		"A A - A A":     "",
		"A ? A":         "A0",
		"A b? A":        "b0",
		"a B a":         "a0",
		"A A A - A A A": "A0 A1",
	} {
		var tracker Tracker
		var got []string
		for i, update := range strings.Fields(updates) {
			var current []Event
			for _, name := range strings.Trim(update, "?-") {
				event := Event{Message: message.Message{Text: string(name)}}
				if name < 'a' {
					event.Patience = 2 * time.Second
				}
				current = append(current, event)
			}
			news, due := tracker.Update(current, !strings.Contains(update, "?"), time.Unix(1e9+int64(i), 0))
			for _, event := range news {
				got = append(got, fmt.Sprint(event.Text, event.Count))
			}
			if i == 0 && due != current[0].Patience {
				t.Errorf("%s: the first event is due after %s", updates, due)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: recorded %v, want %s", updates, got, want)
		}
	}
}

func warning(reason syncer.Reason, text string) Event {
	return Event{Message: message.Message{Reason: reason, Text: text}, Warning: true, Fault: true}
}

func TestAFloodHidesNothingGrave(t *testing.T) {
	var tracker Tracker
	now, recorded := time.Unix(1e9, 0), 0
	for i := range 1000 {
		fresh, _ := tracker.Update([]Event{warning(syncer.ReasonDenied, strconv.Itoa(i))}, true, now)
		recorded += len(fresh)
	}
	if recorded != burst || len(tracker.events) > maxHistory {
		t.Fatalf("%d are recorded and %d remembered", recorded, len(tracker.events))
	}
	held, grave, other := warning(syncer.ReasonDenied, "held"), warning(syncer.ReasonDenied, "git-auth"), warning(syncer.ReasonConflict, "")
	grave.Grave = true
	current := []Event{held, grave, other}
	fresh, due := tracker.Update(current, true, now)
	if len(fresh) != 2 || fresh[0].Event != grave || fresh[1].Event != other {
		t.Fatalf("got %v", fresh)
	}
	if fresh, _ = tracker.Update(current, true, now.Add(due)); due != period || len(fresh) != 1 || fresh[0].Event != held {
		t.Errorf("after %s: got %v", due, fresh)
	}
}

func TestAStandingWarningIsAlwaysOnTheHub(t *testing.T) {
	var tracker Tracker
	created := map[Occurrence]time.Time{}
	now := time.Unix(1e9, 0)
	for range 10 {
		fresh, due := tracker.Update([]Event{warning(syncer.ReasonDenied, "")}, true, now)
		if len(fresh) != 1 || due >= eventLife || now.Sub(created[fresh[0]]) <= eventLife {
			t.Fatalf("got %v, due again after %s, where the hub has %v", fresh, due, created)
		}
		created[fresh[0]], now = now, now.Add(due)
	}
}

func TestTheEndOfAFaultIsRecordedOnce(t *testing.T) {
	a, b, once := warning(syncer.ReasonConflict, "a"), warning(syncer.ReasonConflict, "b"), warning(syncer.ReasonExpired, "")
	once.Fault = false
	var tracker Tracker
	for i, step := range []struct {
		current  []Event
		complete bool
		want     string
	}{
		{[]Event{a, b, once}, true, "Conflict Conflict Expired"},
		{[]Event{b}, true, ""},
		{nil, false, ""},
		{nil, true, "Resolved"},
		{nil, true, ""},
	} {
		var got []string
		fresh, _ := tracker.Update(step.current, step.complete, time.Unix(1e9, 0))
		for _, event := range fresh {
			got = append(got, string(event.Reason))
		}
		if strings.Join(got, " ") != step.want {
			t.Errorf("step %d: got %v, want %s", i, got, step.want)
		}
	}
}

func TestASubjectIsForgottenOnceItsEventsHaveExpired(t *testing.T) {
	var trackers Trackers[string]
	now := time.Unix(1e9, 0)
	for _, want := range []int{1, 0} {
		if fresh, _ := trackers.Update("team", []Event{{}}, true, now); len(fresh) != want {
			t.Errorf("got %v, want %d", fresh, want)
		}
	}
	if trackers.Update("other", nil, true, now.Add(eventLife+time.Second)); len(trackers.trackers) > 0 {
		t.Error("it is still remembered")
	}
}
