// Package resolve is the stage before planning. It finds out, without ever blocking a pass, what a run's
// definitions name, and gives the planner that as values.
package resolve

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub/resolution"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
)

// How many requests may wait for a resolver at once. A run with slow tasks leaves its namespace most of the room.
const (
	runSlots       = 32
	namespaceSlots = 128
)

// asker is resolution.Client.Ask.
type asker func(context.Context, *plan.Run, refs.Reference) (resolution.Result, error)

// resolver keeps what the hub's resolvers have said. Its key is the hub Workload's name,
// which it broadcasts when an answer comes.
type resolver struct {
	informer.Broadcaster[types.NamespacedName]
	// life ends with the process, since every spoke's components share the answers.
	life    context.Context
	ask     asker
	pinned  *pinnedCache
	flights singleflight.Group

	mu         sync.Mutex
	namespaces map[string]*namespace
}

// namespace is kept while it has a run that refers to a definition.
type namespace struct {
	slots *semaphore.Weighted
	runs  map[string]*runState
	// refusedUntil spares the hub requests that the role is known not to permit. The resolver's lock guards it.
	refusedUntil time.Time
}

type runState struct {
	key       types.NamespacedName
	run       *plan.Run
	namespace *namespace
	slots     *semaphore.Weighted
	life      context.Context
	end       context.CancelFunc

	mu sync.Mutex
	// results are by the references' keys, and include those that are pending.
	results map[string]resolution.Result
	// waitingSince is when a spoke first needed the answers.
	waitingSince time.Time
	// found holds for as long as the outline and the answers are the same.
	found   *refs.Found
	outline refs.Outline
	asked   []question
}

type question struct {
	refs.Reference
	answer refs.Answer
}

func newResolver(life context.Context, ask asker) *resolver {
	return &resolver{life: life, ask: ask, pinned: newPinnedCache(pinnedBudget), namespaces: map[string]*namespace{}}
}

// track gives a run's state, and reports whether it is new.
func (r *resolver) track(key types.NamespacedName, run *plan.Run) (state *runState, fresh bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaces[key.Namespace]
	if n == nil {
		n = &namespace{slots: semaphore.NewWeighted(namespaceSlots), runs: map[string]*runState{}}
		r.namespaces[key.Namespace] = n
	}
	if state = n.runs[key.Name]; state != nil {
		if state.run.UID == run.UID {
			return state, false
		}
		state.end()
	}
	state = &runState{key: key, run: run, namespace: n, slots: semaphore.NewWeighted(runSlots),
		results: map[string]resolution.Result{}}
	state.life, state.end = context.WithCancel(r.life) //nolint:gosec // forget calls it.
	n.runs[key.Name] = state
	return state, true
}

// tracked names the runs that pass the test, in a namespace or for "" in all.
func (r *resolver) tracked(in string, test func(*plan.Run) bool) (keys []types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, n := range r.namespaces {
		if in != "" && name != in {
			continue
		}
		for _, state := range n.runs {
			if test(state.run) {
				keys = append(keys, state.key)
			}
		}
	}
	return keys
}

// forget drops a run's answers, and ends its requests.
func (r *resolver) forget(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.namespaces[key.Namespace]
	if n == nil || n.runs[key.Name] == nil {
		return
	}
	n.runs[key.Name].end()
	if delete(n.runs, key.Name); len(n.runs) == 0 {
		delete(r.namespaces, key.Namespace)
	}
}

// patience is how long a run waits for its definitions. It leaves a gate time to let the run go on.
func patience(s *settings.Settings) time.Duration {
	return min(s.ResolveTimeout, s.HoldTimeout/2, s.PreStepTimeout/2)
}

// follow gives what is known now, and starts the requests for the rest. Needed says that a spoke is waiting.
// If so, left is how much longer it will.
func (r *resolver) follow(state *runState, snapshot plan.Snapshot, run *plan.Run,
	needed bool) (found *refs.Found, left time.Duration) {
	state.mu.Lock()
	defer state.mu.Unlock()
	if needed && state.waitingSince.IsZero() {
		state.waitingSince = time.Now()
	}
	limit := patience(snapshot.Settings)
	if left = limit; !state.waitingSince.IsZero() {
		left -= time.Since(state.waitingSince)
	}
	permitted := plan.Lookup(snapshot, run, func(reference refs.Reference) refs.Answer {
		return r.answer(state, reference, limit)
	})
	lookup := func(reference refs.Reference) refs.Answer {
		answer := permitted(reference)
		if answer.Pending && left <= 0 {
			return overdue(answer, limit)
		}
		return answer
	}

	current := state.found != nil && state.outline == run.Outline
	for i := 0; current && i < len(state.asked); i++ {
		current = lookup(state.asked[i].Reference) == state.asked[i].answer
	}
	if !current {
		state.outline, state.asked = run.Outline, nil
		state.found = plan.Follow(run, func(reference refs.Reference) refs.Answer {
			answer := lookup(reference)
			state.asked = append(state.asked, question{reference, answer})
			return answer
		})
	}
	return state.found, left
}

func overdue(pending refs.Answer, limit time.Duration) refs.Answer {
	if pending.Why != "" {
		return refs.Answer{Failed: true, Why: pending.Why}
	}
	return refs.Answer{Failed: true,
		Why: fmt.Sprintf("the hub's resolver did not answer in %s (%s)", limit, settings.KeyResolveTimeout)}
}

func (s *runState) result(key string) resolution.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.results[key]
}
