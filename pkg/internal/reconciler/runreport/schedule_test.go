package runreport

import (
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

func stating(status metav1.ConditionStatus, reason string) report.Status {
	return report.Status{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionDelivered, Status: status, Reason: reason}}}
}

func TestWhenAReportIsWritten(t *testing.T) {
	served := stating(metav1.ConditionTrue, "Delivered")
	now := time.Now()
	for name, tc := range map[string]struct {
		view
		delay    time.Duration
		givesWay bool
	}{
		"on its way":      {view{notes: notes{seen: stating(metav1.ConditionUnknown, "Delivering")}}, passingDelay, false},
		"waiting":         {view{notes: notes{seen: stating(metav1.ConditionUnknown, "SourceMissing")}}, waitDelay, false},
		"refused":         {view{notes: notes{seen: stating(metav1.ConditionFalse, "Denied"), settled: true}}, 0, false},
		"served":          {view{notes: notes{seen: served, settled: true}}, settledDelay, true},
		"may ask more":    {view{notes: notes{seen: served}}, waitDelay, true},
		"failed":          {view{notes: notes{seen: served}, failed: true}, 0, false},
		"its log is read": {view{notes: notes{seen: served}, failed: true, capturing: true}, maxCapture, false},
	} {
		if delay, givesWay := tc.view.delay(), tc.giveWay(now, now, now) > 0; delay != tc.delay || givesWay != tc.givesWay {
			t.Errorf("%s: it waits %s, and gives way to a delivery: %t", name, delay, givesWay)
		}
		if tc.giveWay(now, now.Add(-lull), now) > 0 || tc.giveWay(now.Add(-maxGiveWay), now, now) > 0 {
			t.Errorf("%s: it gives way for too long", name)
		}
	}
}

func TestProgressAloneIsNotWritten(t *testing.T) {
	with := func(outcome v1alpha1.TaskOutcome, version string) report.Status {
		s := stating(metav1.ConditionTrue, "Delivered")
		s.Tasks, s.Objects = []v1alpha1.TaskReport{{Outcome: outcome}}, []v1alpha1.ObjectReport{{SourceVersion: version}}
		return s
	}
	stored := with(v1alpha1.TaskRunning, "1")
	if worthWriting(stored, with(v1alpha1.TaskSucceeded, "2")) || !worthWriting(stored, with(v1alpha1.TaskFailed, "1")) {
		t.Error("want a write for a failure, and none for a success or a new version")
	}
}

func TestTheEndOfALongLogIsKept(t *testing.T) {
	for _, size := range []int{0, report.MaxLog - 3, report.MaxLog, 5*report.MaxLog + 1} {
		log := strings.Repeat("x", size) + "end"
		got, err := readEnd(strings.NewReader(log))
		if err != nil || !strings.HasSuffix(log, got) || len(got) < min(len(log), report.MaxLog) || len(got) > 2*report.MaxLog {
			t.Errorf("of %d bytes it kept %d: %v", len(log), len(got), err)
		}
	}
	if _, err := readEnd(strings.NewReader(strings.Repeat("x", maxRead+1))); !errors.Is(err, errLongLines) {
		t.Errorf("past the limit: %v", err)
	}
}
