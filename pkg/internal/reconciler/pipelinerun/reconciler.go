// Package pipelinerun takes each run that concerns one spoke from observation to plan, delivery and RunStatus.
package pipelinerun

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/copy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/hold"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const workers = 64

// keyAll stands for every run.
var keyAll = types.NamespacedName{}

// Reconciler serves the runs of one spoke. Its key is the hub Workload's name, which
// the twin, the spoke's Workload and the hub's all give.
type Reconciler struct {
	hub      *hub.Cache
	spoke    *spoke.Cache
	copier   *copy.Reconciler
	hold     *hold.Reconciler
	recorder *events.Recorder
	sinks    []runstatus.Sink
	queue    *queue.Queue[types.NamespacedName]
	started  time.Time
	// sourceChanges lets a pass see that a source changed before its claim was there to be told.
	sourceChanges atomic.Uint64

	mu     sync.Mutex
	states map[types.NamespacedName]*runState
	// globbed holds the policies of the runs that a new source could concern.
	globbed map[string]map[string]policy.Policy
}

// runState is what passes over one run hand on to each other. Losing it repeats no event.
type runState struct {
	events  events.Tracker
	reached syncer.Reason
	// began is when the run first had a state.
	began   time.Time
	served  bool
	waiting atomic.Bool
	// absentRepository names a Repository that the hub has confirmed it does not have. The
	// answer holds for this run alone: the next may come just after that Repository.
	absentRepository string
}

// New makes a Reconciler, which does nothing until Run is called. The sinks get each RunStatus in order.
func New(h *hub.Cache, s *spoke.Cache, copier *copy.Reconciler, gate *hold.Reconciler, recorder *events.Recorder, sinks ...runstatus.Sink) *Reconciler {
	r := &Reconciler{
		hub: h, spoke: s, copier: copier, hold: gate, recorder: recorder, started: time.Now(), queue: queue.New[types.NamespacedName]("runs", s.Name),
		states: map[types.NamespacedName]*runState{}, globbed: map[string]map[string]policy.Policy{},
	}
	r.sinks = append([]runstatus.Sink{r.forwardCancel}, sinks...)
	return r
}

// Run serves runs until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	r.hub.Subscribe(ctx, r.hubChanged)
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		if change.All {
			r.queue.Add(keyAll)
		}
		r.enqueue(change.Namespace, change.Workload)
	})
	r.copier.Subscribe(ctx, func(claimant types.NamespacedName) { r.enqueue(claimant.Namespace, claimant.Name) })
	r.queue.Add(keyAll)
	r.queue.Run(ctx, workers, r.reconcile)
}

// enqueue queues the run with that hub Workload.
func (r *Reconciler) enqueue(namespace, workload string) {
	if workload != "" {
		r.queue.Add(types.NamespacedName{Namespace: namespace, Name: workload})
	}
}

// enqueueAll queues every run that the hub or the spoke has for this spoke.
func (r *Reconciler) enqueueAll() {
	r.enqueueKnown(func(types.NamespacedName) bool { return true })
	for _, key := range r.hub.Workloads.Keys() {
		if r.hub.Workloads.Get(key.Namespace, key.Name).PlacedOn(r.spoke.Name) {
			r.queue.Add(key)
		}
	}
	for _, key := range r.spoke.Workloads.Keys() {
		r.queue.Add(key)
	}
	for _, key := range r.spoke.Twins.Keys() {
		if twin := r.spoke.Twins.Get(key.Namespace, key.Name); twin != nil {
			r.enqueue(twin.Namespace, twin.Workload)
		}
	}
}

// hubChanged queues the runs that a change concerns.
func (r *Reconciler) hubChanged(change hub.Change) {
	switch {
	case change.All:
		r.queue.Add(keyAll)
	case change.Workload != "":
		key := types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}
		w := r.hub.Workloads.Get(key.Namespace, key.Name)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.states[key] != nil || w.PlacedOn(r.spoke.Name) || w.Nominates(r.spoke.Name) {
			r.queue.Add(key)
		}
	case change.Source.Name != "":
		r.sourceChanged(object.Key{Namespace: change.Namespace, ID: change.Source})
	default:
		r.enqueueKnown(func(key types.NamespacedName) bool { return key.Namespace == change.Namespace })
	}
}

func (r *Reconciler) sourceChanged(key object.Key) {
	r.sourceChanges.Add(1)
	for _, run := range r.copier.Claimants(key) {
		r.enqueue(run.Namespace, run.Name)
	}
	if source := r.hub.Source(key); source == nil || source.MadeByPaC {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for workload, layers := range r.globbed[key.Namespace] {
		if layers.Lists(key.ID) {
			r.enqueue(key.Namespace, workload)
		}
	}
}

func (r *Reconciler) enqueueKnown(test func(types.NamespacedName) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.states {
		if test(key) {
			r.queue.Add(key)
		}
	}
}

// track gives a run's state. From then on, every change to the run on the hub brings a pass.
func (r *Reconciler) track(key types.NamespacedName) *runState {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.states[key] == nil {
		r.states[key] = &runState{}
	}
	return r.states[key]
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.copier.Release(key)
	r.followGlobs(key, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.states, key)
}

func (r *Reconciler) followGlobs(key types.NamespacedName, layers policy.Policy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.globbed[key.Namespace]
	switch {
	case !layers.HasGlob():
		if delete(runs, key.Name); len(runs) == 0 {
			delete(r.globbed, key.Namespace)
		}
	case runs == nil:
		r.globbed[key.Namespace] = map[string]policy.Policy{key.Name: layers}
	default:
		runs[key.Name] = layers
	}
}
