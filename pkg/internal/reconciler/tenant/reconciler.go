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
	"k8s.io/utils/clock"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// Keys that are not a namespace's.
const (
	keyAll = ""
	// These two find what was provisioned before we started, for which nobody may ask any more.
	keyFindCopies   = "/copies"
	keyFindFixtures = "/fixtures"
)

const (
	workers = 4
	// surveyAgain is how often a spoke without the optional role is asked whether it has it now.
	surveyAgain = 10 * time.Minute
	// A tenant gets writeBurst passes that write, and then one each writeEvery, so that
	// a fight with another controller stays cheap.
	writeBurst = 20
	writeEvery = 5 * time.Second
)

// Reconciler provisions one spoke.
type Reconciler struct {
	hub     *hub.Tenants
	spoke   *spoke.Spoke
	courier *delivery.Courier
	events  *hub.Recorder
	clock   clock.PassiveClock
	queue   *queue.Queue[string]

	watching sync.WaitGroup

	mu sync.Mutex
	// sites is nil until the spoke has, or is to have, something provisioned.
	sites  *spoke.Tenants
	states map[string]*state
}

// state is what lasts from one of a tenant's passes to the next.
type state struct {
	// plan is the last that the courier got. The Reconciler's lock guards it and passing.
	plan    *plan.Plan
	passing bool

	// claims is nil until the spoke's record has been read.
	claims *provision.Claims
	writes *rate.Limiter
	// taken says when to try again for each fixture whose name the spoke's own object has.
	taken map[string]time.Time

	vacating
	telling
}

// New makes a Reconciler, which does nothing until Run is called.
func New(tenants *hub.Tenants, s *spoke.Spoke, courier *delivery.Courier, events *hub.Recorder, clock clock.PassiveClock) *Reconciler {
	return &Reconciler{hub: tenants, spoke: s, courier: courier, events: events, clock: clock, queue: queue.New[string](), states: map[string]*state{}}
}

// Enqueue asks for a pass over a namespace.
func (r *Reconciler) Enqueue(namespace string) { r.queue.Add(namespace) }

// Run makes passes until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	defer r.watching.Wait()
	r.hub.Subscribe(ctx, r.hubChanged)
	for _, key := range []string{keyAll, keyFindCopies, keyFindFixtures} {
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
	return s.passing || planned || s.plan.Policy.Lists(id)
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
	case keyFindFixtures:
		return r.findFixtures(ctx)
	}
	p := &pass{Reconciler: r, state: r.begin(key), namespace: key, now: r.clock.Now()}
	p.run(ctx)
	p.tell()
	r.end(p)
	return p.next
}

func (r *Reconciler) findCopies() queue.Result {
	_, err := r.spoke.ProvisionedCopies("")
	for _, key := range r.spoke.CopyKeys() {
		if found, _ := r.spoke.Copy(key); found != nil && found.Labels[syncer.LabelProvisioned] != "" {
			r.queue.Add(key.Namespace)
		}
	}
	return spoke.Retry(err)
}

func (r *Reconciler) findFixtures(ctx context.Context) queue.Result {
	found, err := r.spoke.HasTenants(ctx)
	if found {
		// Filling the caches asks for a pass over each namespace.
		_, err = r.watchSites(ctx)
	}
	if note, is := errors.AsType[message.Message](err); is && note.Reason == syncer.ReasonProvisionRoleMissing {
		return queue.After(surveyAgain)
	}
	return spoke.Retry(err)
}

// watchSites starts the spoke's caches, unless they are running.
func (r *Reconciler) watchSites(ctx context.Context) (*spoke.Tenants, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sites == nil {
		sites, err := r.spoke.NewTenants(r.queue.Add)
		if err != nil {
			return nil, err
		}
		r.sites = sites
		r.watching.Go(func() { sites.Run(ctx) })
	}
	return r.sites, nil
}

func (r *Reconciler) hasFixtures(namespace string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sites != nil && r.sites.Has(namespace)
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

func (r *Reconciler) end(p *pass) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.passing = false; p.planned != nil {
		p.plan = p.planned
	}
	if p.idle && p.next == (queue.Result{}) {
		delete(r.states, p.namespace)
	}
}
