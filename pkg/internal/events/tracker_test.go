package events

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

func TestASubjectWithNoEventsIsForgotten(t *testing.T) {
	var trackers Trackers[string]
	for _, want := range []int{1, 0} {
		if news, _ := trackers.Update("team", []Event{{}}, true, time.Unix(1e9, 0)); len(news) != want {
			t.Errorf("got %v, want %d", news, want)
		}
	}
	if trackers.Update("team", nil, true, time.Unix(1e9, 0)); len(trackers.trackers) > 0 {
		t.Error("it is still remembered")
	}
}
