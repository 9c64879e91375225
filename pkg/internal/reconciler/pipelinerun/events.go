package pipelinerun

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const (
	// patience is how long a state that usually passes by itself must last to be worth an event.
	patience = 3 * time.Second
	// startPatience is the same after a start, when every run that has long been served passes through such states.
	startPatience = 30 * time.Second
	// maxProblems bounds the warnings of one pass.
	maxProblems = 16
)

// transient reports whether a state usually passes by itself.
func transient(state *delivery.Answer) bool {
	return slices.Contains([]syncer.Reason{syncer.ReasonDelivering, syncer.ReasonTwinMissing, syncer.ReasonSpokeSyncing}, state.Reason)
}

func patient(event events.Event) bool { return event.Patience > 0 }

func (r *Reconciler) recordEvents(s *runstatus.RunStatus, state *runState, feedback runstatus.Feedback) queue.Result {
	if s.Run == nil {
		return queue.Result{}
	}
	var result queue.Result
	current, complete := eventsOf(s, feedback, r.hub.Settings().ExpiryWarning)
	if left := startPatience - patience - s.Now.Sub(r.started); left > 0 && slices.ContainsFunc(current, patient) {
		current, result = slices.DeleteFunc(current, patient), queue.After(left)
	}
	fresh, due := state.events.Update(current, complete, s.Now)
	r.recorder.Record(string(ptr.Deref(s.OnSpoke.Workload, spoke.Workload{}).UID), fresh...)
	for _, event := range fresh {
		if patient(event.Event) {
			state.reach(s.Spoke, event.Reason)
		}
	}
	return result.And(queue.Result{After: due})
}

// eventsOf gives the events that hold for a run, and whether those are known to be all.
func eventsOf(s *runstatus.RunStatus, feedback runstatus.Feedback, expiryWarning time.Duration) (current []events.Event, complete bool) {
	add := func(warning bool, messages ...message.Message) {
		for _, m := range messages {
			current = append(current, events.Event{About: events.AboutRun(s.Run), Warning: warning, Message: m})
		}
	}
	if s.Stage == runstatus.Active {
		problems := s.Report.Problems()
		if len(problems) > maxProblems {
			problems = append(problems[:maxProblems-1], message.Join(problems[maxProblems-1:]))
		}
		for _, problem := range problems {
			add(!awaitsSource(s.Report, problem), problem)
		}
		add(false, s.Plan.Remarks...)
		started := s.Now
		if s.OnSpoke.Twin != nil {
			started = s.OnSpoke.Twin.Created
		}
		add(true, expiryWarnings(s.Run, s.Report, started, s.Now, expiryWarning)...)
	}
	add(true, feedback.Warnings...)
	add(false, feedback.Remarks...)

	switch state := s.State(); {
	case state == nil:
		return current, false
	case transient(state):
		return append(current, events.Event{About: events.AboutRun(s.Run), Message: state.Message, Patience: patience}), false
	case state.Reason == syncer.ReasonDelivered:
		add(false, state.Message)
	case s.Stage != runstatus.Active:
		add(true, state.Message)
	}
	return current, s.Stage == runstatus.Active && !s.Report.Busy()
}

// awaitsSource is true of a wait for a source, which is nothing wrong: PaC makes the Secret after the run.
func awaitsSource(report delivery.Report, problem message.Message) bool {
	return slices.ContainsFunc(report.Outcomes, func(o delivery.Outcome) bool {
		return o.Message == problem && o.Blocks && o.Verdict == plan.Missing && o.State == delivery.Absent
	})
}
