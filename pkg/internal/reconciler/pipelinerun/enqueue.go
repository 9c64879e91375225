package pipelinerun

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// enqueue queues the run with that hub Workload.
func (r *Reconciler) enqueue(namespace, workload string) {
	if workload != "" {
		r.queue.Add(types.NamespacedName{Namespace: namespace, Name: workload})
	}
}

// enqueueAll queues every run that the hub or the spoke has for this spoke. After a start it first waits for the
// caches: passes could decide nothing, and would take the processor from the lists.
func (r *Reconciler) enqueueAll() queue.Result {
	filling := errors.Is(r.hub.Err(), informer.ErrSyncing) ||
		message.Of(r.spoke.ReadyToDeliver()).Reason == syncer.ReasonSpokeSyncing
	if left := startPatience - patience - time.Since(r.started); filling && left > 0 && !r.filled {
		return queue.After(left)
	}
	r.filled = true
	keys := slices.Concat(r.known(""), r.spoke.Workloads.Keys())
	for _, key := range r.hub.Workloads.Keys() {
		if w := r.hub.Workloads.Get(key.Namespace, key.Name); w.PlacedOn(r.spoke.Name) || w.Nominates(r.spoke.Name) {
			keys = append(keys, key)
		}
	}
	for _, key := range r.spoke.Twins.Keys() {
		if twin := r.spoke.Twins.Get(key.Namespace, key.Name); twin != nil && twin.Workload != "" {
			keys = append(keys, types.NamespacedName{Namespace: twin.Namespace, Name: twin.Workload})
		}
	}
	var served []types.NamespacedName
	for _, key := range keys {
		if r.ownsCopies(key) {
			served = append(served, key)
		} else {
			r.queue.Add(key)
		}
	}
	for _, key := range served {
		r.queue.AddAt(key, queue.Low)
	}
	return queue.Result{}
}

func (r *Reconciler) ownsCopies(key types.NamespacedName) bool {
	return slices.ContainsFunc(r.spoke.Twins.ByIndex(key.Namespace, key.Name), func(twin *spoke.Twin) bool {
		return len(r.spoke.CopiesOf(key.Namespace, twin.UID)) > 0
	})
}

// hubChanged runs on the hub's watch.
func (r *Reconciler) hubChanged(change hub.Change) {
	if change.Source.Name != "" {
		r.sourceChanges.Add(1)
	}
	key := types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}
	w := r.hub.Workloads.Get(key.Namespace, key.Name)
	switch inNamespace, tracked := r.tracks(key); {
	case change.All:
		r.queue.AddAt(keyAll, queue.Urgent)
	case tracked || w.PlacedOn(r.spoke.Name) || w.Nominates(r.spoke.Name):
		r.queue.Add(key)
	case inNamespace && change.Workload == "":
		r.changes.Add(change)
	}
}

func (r *Reconciler) enqueueConcerned(_ context.Context, change hub.Change) queue.Result {
	var runs []types.NamespacedName
	if key := (object.Key{Namespace: change.Namespace, ID: change.Source}); key.Name == "" {
		runs = r.known(change.Namespace)
	} else {
		runs = append(r.copier.Claimants(key), r.listing(key)...)
	}
	for _, run := range runs {
		r.enqueue(run.Namespace, run.Name)
	}
	return queue.Result{}
}

// listing names the runs whose policies list a source by glob.
func (r *Reconciler) listing(key object.Key) (runs []types.NamespacedName) {
	if source := r.hub.Source(key); source == nil || source.MadeByPaC {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for workload, layers := range r.globbed[key.Namespace] {
		if layers.Lists(key.ID) {
			runs = append(runs, types.NamespacedName{Namespace: key.Namespace, Name: workload})
		}
	}
	return runs
}

// known names the runs that we track in a namespace, or for "" in all.
func (r *Reconciler) known(namespace string) (runs []types.NamespacedName) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for in, states := range r.states {
		if namespace != "" && in != namespace {
			continue
		}
		for name := range states {
			runs = append(runs, types.NamespacedName{Namespace: in, Name: name})
		}
	}
	return runs
}

func (r *Reconciler) tracks(key types.NamespacedName) (inNamespace, itself bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.states[key.Namespace]) > 0, r.states[key.Namespace][key.Name] != nil
}

// track gives a run's state. From then on, every change to the run on the hub brings a pass.
func (r *Reconciler) track(key types.NamespacedName) *runState {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.states[key.Namespace] == nil {
		r.states[key.Namespace] = map[string]*runState{}
	}
	if r.states[key.Namespace][key.Name] == nil {
		r.states[key.Namespace][key.Name] = &runState{}
	}
	return r.states[key.Namespace][key.Name]
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.copier.Release(key)
	r.followGlobs(key, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.states[key.Namespace], key.Name); len(r.states[key.Namespace]) == 0 {
		delete(r.states, key.Namespace)
	}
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
