// Package pipelinerun takes each run that concerns one spoke from hub snapshot to plan, delivery and report.
package pipelinerun

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/customrun"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/hold"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const workers = 64

// Parts are what a Reconciler works with, all for the same spoke.
type Parts struct {
	Hub      *hub.Hub
	Spoke    *spoke.Spoke
	Courier  *delivery.Courier
	PreSteps *customrun.Reconciler
	Hold     *hold.Gate
	Events   *hub.Recorder
	Clock    clock.PassiveClock
}

// Reconciler serves the runs of one spoke. Its key is the hub Workload's name, which
// the twin, the spoke's Workload and the hub's all give.
type Reconciler struct {
	Parts
	queue   *queue.Queue[types.NamespacedName]
	started time.Time
	// sourceChanges lets a pass see that a source changed before its claim was there to be told.
	sourceChanges atomic.Uint64

	mu    sync.Mutex
	memos map[types.NamespacedName]*memo
	// globbed holds the policies of the runs that a new source could concern.
	globbed map[string]map[string]policy.Policy
}

// New makes a Reconciler, which does nothing until Run is called.
func New(parts Parts) *Reconciler {
	return &Reconciler{
		Parts: parts, started: parts.Clock.Now(), queue: queue.New[types.NamespacedName](),
		memos: map[types.NamespacedName]*memo{}, globbed: map[string]map[string]policy.Policy{},
	}
}

// Run serves runs until the context ends.
func (r *Reconciler) Run(ctx context.Context) { r.queue.Run(ctx, workers, r.pass) }

// Enqueue has the run with that hub Workload looked at.
func (r *Reconciler) Enqueue(namespace, workload string) {
	if workload != "" {
		r.queue.Add(types.NamespacedName{Namespace: namespace, Name: workload})
	}
}

// EnqueueAll has every run looked at that the hub or the spoke has for this spoke.
func (r *Reconciler) EnqueueAll() {
	r.enqueueKnown(func(types.NamespacedName) bool { return true })
	for _, key := range r.Hub.Workloads.Keys() {
		if r.Hub.Workloads.Get(key.Namespace, key.Name).PlacedOn(r.Spoke.Name) {
			r.queue.Add(key)
		}
	}
	for _, key := range r.Spoke.Workloads.Keys() {
		r.queue.Add(key)
	}
	for _, key := range r.Spoke.Twins.Keys() {
		if twin := r.Spoke.Twins.Get(key.Namespace, key.Name); twin != nil {
			r.Enqueue(twin.Namespace, twin.Workload)
		}
	}
}

// HubChanged has the runs looked at that a change concerns. One that concerns all is for EnqueueAll.
func (r *Reconciler) HubChanged(change hub.Change) {
	switch {
	case change.Workload != "":
		key := types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}
		w := r.Hub.Workloads.Get(key.Namespace, key.Name)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.memos[key] != nil || w.PlacedOn(r.Spoke.Name) || w.Nominates(r.Spoke.Name) {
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
	for _, run := range r.Courier.Claimants(key) {
		r.Enqueue(run.Namespace, run.Name)
	}
	if source := r.Hub.Source(key); source == nil || source.MadeByPaC {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for workload, layers := range r.globbed[key.Namespace] {
		if layers.Lists(key.ID) {
			r.Enqueue(key.Namespace, workload)
		}
	}
}

func (r *Reconciler) enqueueKnown(test func(types.NamespacedName) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.memos {
		if test(key) {
			r.queue.Add(key)
		}
	}
}

// remember gives a run's memo. From then on, every change to the run on the hub brings a pass.
func (r *Reconciler) remember(key types.NamespacedName) *memo {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memos[key] == nil {
		r.memos[key] = &memo{}
	}
	return r.memos[key]
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.Courier.Release(key)
	r.followGlobs(key, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.memos, key)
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

// Waiting counts the runs that wait for something that blocks them.
func (r *Reconciler) Waiting() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.memos {
		if m.waiting.Load() {
			count++
		}
	}
	return count
}
