package resolve

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/taskruns"
)

// Stage is the resolve stage of one spoke. It broadcasts the name of a hub Workload whose run needs another pass.
type Stage struct {
	informer.Broadcaster[types.NamespacedName]
	hub    *Hub
	spoke  *spoke.Cache
	client *definitions.Client
	// queue has the runs for which there are requests to make to the spoke.
	queue *queue.Queue[types.NamespacedName]
	// verdicts keeps what was found of prerequisites, for further runs.
	verdicts *cache.Expiring

	// taskRuns are needed from the first run on whose tasks may name more than the hub has seen.
	taskRuns *taskruns.Watch

	mu    sync.Mutex
	stays map[types.NamespacedName]*stay
}

// stay is one run's time on the spoke. The Stage's lock guards it.
type stay struct {
	workload types.UID

	// unsupplied is what the last pass found the spoke to lack, and supplied what it has been given.
	unsupplied     []definitions.Supply
	supplied       sets.Set[supplyKey]
	supplyingSince time.Time
	// abandoned says why the hold waits for that no longer.
	abandoned message.Message

	// lacking has the verdict on each prerequisite that has been checked, which is zero if the spoke has it.
	lacking   map[object.ID]message.Message
	unchecked []definitions.Prerequisite
}

// NewStage makes a Stage. The caller calls Run, and makes Answer a sink.
func NewStage(h *Hub, s *spoke.Cache, taskRuns *taskruns.Watch) *Stage {
	client, err := definitions.NewClient(s.Client)
	utilruntime.Must(err) // The spoke's other clients were made from the same configuration.
	return &Stage{
		hub: h, spoke: s, client: client, queue: queue.New[types.NamespacedName]("definitions", s.Name),
		verdicts: cache.NewExpiring(), taskRuns: taskRuns, stays: map[types.NamespacedName]*stay{},
	}
}

// Run makes the stage's requests until the context ends.
func (s *Stage) Run(ctx context.Context) {
	s.hub.Subscribe(ctx, s.wake)
	s.taskRuns.Subscribe(ctx, func(change taskruns.Change) {
		if needs := change.After.Needs; change.All {
			s.wakeAll()
		} else if needs != nil && !reflect.DeepEqual(needs, change.Before.Needs) {
			s.wake(types.NamespacedName{Namespace: change.Namespace, Name: needs.Workload})
		}
	})
	s.wakeAll() // An answer may have come before that.
	s.queue.Run(ctx, 2*workers, s.reconcile)
}

func (s *Stage) wake(key types.NamespacedName) {
	s.mu.Lock()
	known := s.stays[key] != nil
	s.mu.Unlock()
	if known {
		s.Broadcast(key)
	}
}

func (s *Stage) wakeAll() {
	s.mu.Lock()
	keys := sets.KeySet(s.stays)
	s.mu.Unlock()
	for key := range keys {
		s.Broadcast(key)
	}
}

// stayOf needs the lock. A new Workload on the spoke starts a new stay.
func (s *Stage) stayOf(status *runstatus.RunStatus) *stay {
	var workload types.UID
	if status.OnSpoke.Workload != nil {
		workload = status.OnSpoke.Workload.UID
	}
	if current := s.stays[status.Key]; current == nil || current.workload != workload {
		s.stays[status.Key] = &stay{workload: workload, supplied: sets.New[supplyKey](), lacking: map[object.ID]message.Message{}}
	}
	return s.stays[status.Key]
}

// Input is what the planner is given.
type Input struct {
	Snapshot plan.Snapshot
	Run      *plan.Run
	Requests []refs.Ref
}

// Resolve adds what is known now of the run's definitions. It makes no request.
func (s *Stage) Resolve(status *runstatus.RunStatus, in Input) (Input, queue.Result) {
	if in.Run.Outline == "" {
		return in, queue.Result{}
	}
	in.Snapshot.NotGranted = s.spoke.NotGranted()
	s.mu.Lock()
	current := s.stayOf(status)
	s.mu.Unlock()

	run, state := *in.Run, s.hub.stateOf(status.Key, status.Run)
	var result queue.Result
	var left time.Duration
	if run.Followed, left = s.hub.follow(state, in.Snapshot, in.Run, true); run.Followed.Pending {
		result = queue.After(left)
	}
	in.Run = &run
	if !in.Snapshot.Settings.ReportOnly {
		var waits bool
		if run.Supplied, waits = s.planSupplies(status, current, state, run.Followed.Foreign); waits {
			run.Waits = append(run.Waits, message.New(syncer.ReasonDelivering,
				"What the hub's cluster resolver gave is on its way to spoke %q.", status.Spoke))
		}
	}
	if twin := status.OnSpoke.Twin; twin != nil && run.Followed.MayNameMore() {
		s.taskRuns.Need(taskruns.Definitions, true)
		run.Partial = errors.Is(s.taskRuns.Err(), informer.ErrSyncing)
		in.Requests = append(in.Requests, definitions.Mounts(s.taskRuns.NeedsOf(twin))...)
	}
	return in, result
}

// Answer is the sink that starts the stage's requests for an active run, and tells what they found.
func (s *Stage) Answer(_ context.Context, status *runstatus.RunStatus) runstatus.Feedback {
	feedback := runstatus.Feedback{Warnings: s.missedByTasks(status)}
	var prerequisites []definitions.Prerequisite
	serves := status.Stage == runstatus.Active && status.Plan.Barred == nil
	if namespace := status.Key.Namespace; serves {
		prerequisites = definitions.Prerequisites(status.Plan.Found, namespace, s.hub.bindings.List(namespace))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if status.Stage == runstatus.NoRun || !status.Placed && status.OnSpoke.Workload == nil && status.OnSpoke.Twin == nil {
		delete(s.stays, status.Key)
	}
	if !serves || len(prerequisites) == 0 && s.stays[status.Key] == nil {
		return feedback
	}
	current := s.stayOf(status)
	current.unchecked = nil
	for _, needed := range prerequisites {
		lacking, checked := current.lacking[needed.ID]
		if feedback.Add(lacking, queue.Result{}); !checked {
			current.unchecked = append(current.unchecked, needed)
		}
	}
	// Under an earlier release's role the spoke has to have the definitions itself, and so it probably does.
	if current.abandoned.Reason == syncer.ReasonSpokeForbidden {
		feedback.Remarks = append(feedback.Remarks, current.abandoned)
	} else {
		feedback.Add(current.abandoned, queue.Result{})
	}
	if len(current.unsupplied)+len(current.unchecked) > 0 {
		s.queue.Add(status.Key)
	}
	return feedback
}

// missedByTasks tells of the definitions that came too late for a TaskRun. The run's own condition does not name them.
func (s *Stage) missedByTasks(status *runstatus.RunStatus) (late []message.Message) {
	twin := status.OnSpoke.Twin
	if twin == nil || status.Plan == nil {
		return nil
	}
	for _, taskRun := range s.taskRuns.NeedsOf(twin) {
		if item, planned := status.Plan.Item(taskRun.Missed); planned && item.Verdict == plan.Deliver {
			late = append(late, cameLate(item.ID))
		}
	}
	return late
}

func (s *Stage) reconcile(ctx context.Context, key types.NamespacedName) queue.Result {
	s.mu.Lock()
	current := s.stays[key]
	s.mu.Unlock()
	if current == nil {
		return queue.Result{}
	}
	return s.supply(ctx, key, current).And(s.check(ctx, key, current))
}
