package runreport

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

const (
	// How long a state has to last to be written, so that a healthy run is written once before its end.
	settledDelay = time.Second
	waitDelay    = 5 * time.Second
	passingDelay = 30 * time.Second

	// Good news gives way until no copy has been on its way for lull, but for no longer than maxGiveWay.
	lull       = 500 * time.Millisecond
	maxGiveWay = 30 * time.Second

	// catchUp is how long one cache is given to show what another has.
	catchUp = 5 * time.Second
	// maxCapture is how long a write waits for a log tail.
	maxCapture = 30 * time.Second
	// maxRetry is how long a last write is tried again.
	maxRetry = 5 * time.Minute
)

// worthWriting is false if only versions differ, or tasks that have not failed. They go with the next write.
func worthWriting(stored, wanted report.Status) bool {
	// A policy's edit brings every run of its namespace here, and reflection over their objects would be slow.
	sameObjects := slices.EqualFunc(stored.Objects, wanted.Objects, func(a, b v1alpha1.ObjectReport) bool {
		a.SourceVersion = b.SourceVersion
		return a == b
	})
	for _, s := range []*report.Status{&stored, &wanted} {
		s.Objects = nil
		s.Tasks = slices.DeleteFunc(slices.Clone(s.Tasks), func(task v1alpha1.TaskReport) bool {
			return task.Outcome != v1alpha1.TaskFailed
		})
	}
	return len(wanted.Conditions)+len(wanted.Tasks) > 0 && (!sameObjects || !equality.Semantic.DeepEqual(stored, wanted))
}

func delivered(s report.Status) metav1.Condition {
	if condition := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionDelivered); condition != nil {
		return *condition
	}
	return metav1.Condition{Status: metav1.ConditionUnknown}
}

// delay gives how long after a change the report of a live run is written.
func (v view) delay() time.Duration {
	switch state := delivered(v.seen); {
	case v.capturing:
		return maxCapture
	case v.failed, state.Status == metav1.ConditionFalse && v.settled:
		return 0
	case report.Passing(state):
		return passingDelay
	case state.Status == metav1.ConditionTrue && v.settled:
		return settledDelay
	default:
		return waitDelay
	}
}

// giveWay gives how much longer a write that has been wanted since some time waits for the spoke's deliveries.
func (v view) giveWay(since, delivering, now time.Time) time.Duration {
	if v.failed || delivered(v.seen).Status != metav1.ConditionTrue {
		return 0
	}
	if now.Sub(delivering) >= lull {
		return 0
	}
	// Each look doubles the wait, or those of a large burst's runs would slow it down.
	waited := now.Sub(since)
	return min(max(lull, waited), maxGiveWay-waited)
}
