// Package tenant keeps the namespaces that ask for it ready on one spoke, and removes what it made once none does.
package tenant

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	hubtenants "github.com/tekton-syncer/tekton-syncer/pkg/internal/hub/tenants"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/copy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
	spoketenants "github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/tenants"
)

// Keys that are not a namespace's.
const (
	keyAll = ""
	// These two find what was provisioned before we started, for which nobody may ask any more.
	keyFindCopies    = "/copies"
	keyFindResources = "/resources"
)

const (
	// workers are so many that a few tenants whose writes hang do not hold them all.
	workers = 16
	// roleRecheck is how often a spoke without the optional role is asked whether it has it now.
	roleRecheck = 10 * time.Minute
	// A tenant gets writeBurst passes that write, and then one each writeEvery, so that
	// a fight with another controller stays cheap.
	writeBurst = 20
	writeEvery = 5 * time.Second
)

// Reconciler provisions one spoke.
type Reconciler struct {
	hub      *hubtenants.Cache
	spoke    *spoke.Cache
	copier   *copy.Reconciler
	recorder *events.Recorder
	queue    *queue.Queue[string]

	watching sync.WaitGroup

	mu sync.Mutex
	// remoteCache is nil until the spoke has, or is to have, something provisioned.
	remoteCache *spoketenants.Cache
	states      map[string]*state
}

// state is what lasts from one of a tenant's passes to the next.
type state struct {
	// plan is the last that the copier got. The Reconciler's lock guards it and passing.
	plan    *plan.Plan
	passing bool

	// claims is nil until the spoke's record has been read.
	claims *provision.Claims
	writes *rate.Limiter
	// resources has what the last writes showed of some resources.
	resources map[object.ID]*resourceState

	removal
	eventState
}

// New makes a Reconciler, which does nothing until Run is called.
func New(tenants *hubtenants.Cache, s *spoke.Cache, copier *copy.Reconciler, recorder *events.Recorder) *Reconciler {
	return &Reconciler{
		hub: tenants, spoke: s, copier: copier, recorder: recorder, queue: queue.New[string]("tenants", s.Name),
		states: map[string]*state{},
	}
}

// Run makes passes until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	defer r.watching.Wait()
	r.hub.Subscribe(ctx, r.hubChanged)
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		if change.All {
			r.queue.Add(keyAll)
		}
	})
	r.copier.Subscribe(ctx, func(claimant types.NamespacedName) {
		if claimant.Name == "" {
			r.queue.Add(claimant.Namespace)
		}
	})
	for _, key := range []string{keyAll, keyFindCopies, keyFindResources} {
		r.queue.Add(key)
	}
	r.queue.Run(ctx, workers, r.reconcile)
}

func (r *Reconciler) hubChanged(change hub.Change) {
	switch {
	case change.All:
		r.queue.Add(keyAll)
	case change.Workload != "":
	case change.Source.Name == "" || r.follows(change.Namespace, change.Source):
		r.queue.Add(change.Namespace)
	}
}

// follows spares a pass for each run's git-auth Secret. During a pass any source may be in the coming plan.
func (r *Reconciler) follows(namespace string, id object.ID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.states[namespace]
	if s == nil || s.plan == nil {
		return s != nil && s.passing
	}
	_, planned := s.plan.Item(id)
	return s.passing || planned || id.Kind.Traits().Definition || s.plan.Policy.Lists(id)
}

func (r *Reconciler) reconcile(ctx context.Context, key string) queue.Result {
	switch key {
	case keyAll:
		r.mu.Lock()
		known := slices.Collect(maps.Keys(r.states))
		r.mu.Unlock()
		for _, namespace := range slices.Concat(known, r.hub.Candidates()) {
			r.queue.Add(namespace)
		}
		return queue.Result{}
	case keyFindCopies:
		return r.findCopies()
	case keyFindResources:
		return r.findResources(ctx)
	}
	p := &pass{Reconciler: r, state: r.begin(key), namespace: key, now: time.Now()}
	p.run(ctx)
	p.recordEvents()
	r.end(p)
	return p.next
}

func (r *Reconciler) findCopies() queue.Result {
	_, err := r.spoke.ProvisionedCopies("")
	for _, key := range r.spoke.CopyKeys() {
		if found, _ := r.spoke.Copy(key); found.Provisioned() {
			r.queue.Add(key.Namespace)
		}
	}
	return queue.Retry(err)
}

func (r *Reconciler) findResources(ctx context.Context) queue.Result {
	found, err := spoketenants.Any(ctx, r.spoke)
	if found {
		// Filling the caches asks for a pass over each namespace.
		r.watchSpoke(ctx)
	}
	if m, is := errors.AsType[message.Message](err); is && m.Reason == syncer.ReasonProvisionRoleMissing {
		return queue.After(roleRecheck)
	}
	return queue.Retry(err)
}

// watchSpoke starts the spoke's caches, unless they are running.
func (r *Reconciler) watchSpoke(ctx context.Context) *spoketenants.Cache {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.remoteCache == nil {
		cache := spoketenants.NewCache(r.spoke, r.queue.Add)
		r.remoteCache = cache
		r.watching.Go(func() { cache.Run(ctx) })
	}
	return r.remoteCache
}

func (r *Reconciler) hasResources(namespace string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.remoteCache != nil && r.remoteCache.Has(namespace)
}

func (r *Reconciler) begin(namespace string) *state {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.states[namespace] == nil {
		r.states[namespace] = &state{writes: rate.NewLimiter(rate.Every(writeEvery), writeBurst)}
	}
	r.states[namespace].passing = true
	return r.states[namespace]
}

// end forgets a tenant that has nothing on the spoke, here and in the copier.
func (r *Reconciler) end(p *pass) {
	p.forgetResources()
	// Only a later pass ends the events that hold now, or that may, and only a known tenant is sure to get one.
	done := p.idle && p.next == (queue.Result{}) && !p.unsure && len(p.common) == 0
	if p.idle && !p.unsure {
		r.copier.Release(types.NamespacedName{Namespace: p.namespace})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.passing = false; p.planned != nil {
		p.plan = p.planned
	}
	if done {
		delete(r.states, p.namespace)
	}
}
