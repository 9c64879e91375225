package resolve

import (
	"context"
	"sync"
	"time"

	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub/resolution"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
)

const (
	// refusedFor is how long the hub's word holds that we may not ask in a namespace.
	refusedFor = 30 * time.Second
	// longestRequest outlasts Tekton's own limit of a minute. A late answer still serves a run that is queued, or has gone on.
	longestRequest = 90 * time.Second
	// slotTerm is when a request gives up its namespace's slot, so that slow ones cannot keep other runs' out.
	slotTerm = 3 * time.Second
)

// answer needs the run's lock. The first call about a reference that no cache has starts its request.
func (r *resolver) answer(state *runState, reference refs.Reference, timeout time.Duration) refs.Answer {
	result, known := state.results[reference.Key]
	if known {
		return result.Answer
	}
	if result, known = r.remembered(state, reference); !known {
		result.Pending = true
		go r.fetch(state, reference, timeout)
	}
	state.results[reference.Key] = result
	return result.Answer
}

func cacheKey(state *runState, reference refs.Reference) string {
	return state.key.Namespace + "/" + reference.Key
}

func (r *resolver) remembered(state *runState, reference refs.Reference) (resolution.Result, bool) {
	if result, cached := r.pinned.get(cacheKey(state, reference)); cached {
		return result, true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(state.namespace.refusedUntil) {
		return resolution.Result{Answer: resolution.NotGranted}, true
	}
	return resolution.Result{}, false
}

func (r *resolver) fetch(state *runState, reference refs.Reference, timeout time.Duration) {
	var result resolution.Result
	asked := false
	ask := func() (any, error) {
		asked, result = true, r.request(state, reference, timeout)
		return result, nil
	}
	if reference.Pinned() {
		shared, _, _ := r.flights.Do(cacheKey(state, reference), ask)
		result, _ = shared.(resolution.Result)
	}
	// Another run's failure is not this one's: that run may just have been deleted.
	if !asked && result.Definition == nil {
		result = r.request(state, reference, timeout)
	}
	state.mu.Lock()
	state.results[reference.Key] = result
	state.mu.Unlock()
	r.Broadcast(state.key)
}

// request asks the hub, once it is the run's turn.
func (r *resolver) request(state *runState, reference refs.Reference, timeout time.Duration) resolution.Result {
	late := resolution.Result{Answer: overdue(refs.Answer{}, timeout)}
	if state.slots.Acquire(state.life, 1) != nil {
		return late
	}
	defer state.slots.Release(1)
	if state.namespace.slots.Acquire(state.life, 1) != nil {
		return late
	}
	release := sync.OnceFunc(func() { state.namespace.slots.Release(1) })
	defer release()
	defer time.AfterFunc(slotTerm, release).Stop()

	if result, known := r.remembered(state, reference); known {
		return result
	}
	ctx, cancel := context.WithTimeout(state.life, max(timeout, longestRequest))
	defer cancel()
	result, err := r.ask(ctx, state.run, reference)
	switch {
	case err != nil:
		if state.life.Err() == nil {
			logging.FromContext(ctx).Infow("No answer from the hub's resolver",
				"namespace", state.run.Namespace, "run", state.run.Name, "resolver", reference.Resolver, "error", err)
		}
		return late
	case result.Answer == resolution.NotGranted:
		r.mu.Lock()
		defer r.mu.Unlock()
		state.namespace.refusedUntil = time.Now().Add(refusedFor)
	case result.Definition != nil && reference.Pinned():
		r.pinned.add(cacheKey(state, reference), result)
	}
	return result
}
