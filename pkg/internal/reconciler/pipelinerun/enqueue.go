package pipelinerun

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// enqueue queues the run with that hub Workload.
func (r *Reconciler) enqueue(namespace, workload string) {
	if workload != "" {
		r.queue.Add(types.NamespacedName{Namespace: namespace, Name: workload})
	}
}

// enqueueAll queues every run that the hub or the spoke has for this spoke.
func (r *Reconciler) enqueueAll() {
	for _, key := range r.known("") {
		r.queue.Add(key)
	}
	for _, key := range r.hub.Workloads.Keys() {
		if w := r.hub.Workloads.Get(key.Namespace, key.Name); w.PlacedOn(r.spoke.Name) || w.Nominates(r.spoke.Name) {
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

// hubChanged runs on the hub's watch.
func (r *Reconciler) hubChanged(change hub.Change) {
	if change.Source.Name != "" {
		r.sourceChanges.Add(1)
	}
	key := types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}
	w := r.hub.Workloads.Get(key.Namespace, key.Name)
	switch inNamespace, tracked := r.tracks(key); {
	case change.All:
		r.queue.Add(keyAll)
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
