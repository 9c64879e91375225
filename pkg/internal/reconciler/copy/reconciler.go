// Package copy keeps one spoke's copies in line with what runs and tenants claim. It holds the
// queue, the lock and the requests; package delivery makes the decisions.
package copy

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// Values are in memory only during a pass, so these bound the bytes in flight to one spoke. One namespace gets half.
const (
	// workers make the passes that move at most maxSmall bytes.
	workers  = 128
	maxSmall = 32 << 10
	// largeWorkers make the others.
	largeWorkers = 8
)

// keyAll stands for every name. A key with only a namespace stands for its keepers.
var keyAll = object.Key{}

// Reconciler records claims at once, and then reconciles each name on a queue, so a copy that
// a thousand runs share has one writer. Subscribers hear whose Report may have changed.
type Reconciler struct {
	informer.Broadcaster[types.NamespacedName]
	hub     *hub.Cache
	spoke   *spoke.Cache
	watches *spoke.NameWatches
	// objects and gitAuth are the hub's.
	objects, gitAuth, tokens source
	// large has the names whose pass on queue found that it had to move a large object.
	queue, large *queue.Queue[object.Key]
	keeperName   string

	// turns are taken before mu by the hash of a run's namespace. When an edit has all of one namespace's
	// runs claim anew, others then wait for one of those and not for a queue of them.
	turns [64]sync.Mutex

	// mu guards the rest, and all that it points to. No request is made under it, and no value is looked at.
	mu        sync.Mutex
	claimants map[types.NamespacedName]*claimant
	byOwner   map[types.UID]*delivery.Claimant
	crowds    map[string]*crowd
	serial    uint64

	// lookup lets the hub's watch and the gauges read without waiting for mu. To change
	// states, a state's claims or the two maps below takes both; to read them, either.
	lookup   sync.RWMutex
	states   map[object.Key]*copyState
	expiries map[object.Key]time.Time
	failures map[object.Key]message.Message
}

// New makes a Reconciler, which writes nothing until Run is called.
func New(h *hub.Cache, s *spoke.Cache, tokens source) *Reconciler {
	return &Reconciler{
		hub: h, spoke: s, watches: spoke.NewNameWatches(s), keeperName: delivery.KeeperName(s.HubName),
		objects: newHubSource(h, otherReads), gitAuth: newHubSource(h, gitAuthReads), tokens: tokens,
		queue: queue.New[object.Key]("copies", s.Name), large: queue.New[object.Key]("large-copies", s.Name),
		claimants: map[types.NamespacedName]*claimant{}, byOwner: map[types.UID]*delivery.Claimant{}, crowds: map[string]*crowd{},
		states: map[object.Key]*copyState{}, expiries: map[object.Key]time.Time{}, failures: map[object.Key]message.Message{},
	}
}

// Run reconciles the copies until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	r.hub.Subscribe(ctx, func(change hub.Change) {
		if change.All {
			r.queue.AddAt(keyAll, queue.Urgent)
		}
	})
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		switch {
		case change.All:
			r.queue.AddAt(keyAll, queue.Urgent)
		case change.Object.Name != "":
			r.queue.Add(object.Key{Namespace: change.Namespace, ID: change.Object})
		}
		if strings.HasPrefix(change.Object.Name, r.keeperName) {
			r.queue.Add(object.Key{Namespace: change.Namespace})
		}
	})
	r.queue.Add(keyAll)
	routine.All(ctx, r.findLinks,
		func(ctx context.Context) { r.queue.Run(ctx, workers, r.reconcile) },
		func(ctx context.Context) { r.large.Run(ctx, largeWorkers, r.reconcileLarge) })
}

// findLinks queues the accounts that still have links from before a restart.
func (r *Reconciler) findLinks(ctx context.Context) {
	keys, err := r.spoke.LinkedAccounts(ctx)
	for pause := time.Second; err != nil && routine.Sleep(ctx, pause); pause = min(2*pause, time.Minute) {
		keys, err = r.spoke.LinkedAccounts(ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		r.stateOf(key).linked = true
		r.queue.Add(key)
	}
}

// enqueueAll puts the copies that are there, which are all but certain to be right, after those that are lacking.
func (r *Reconciler) enqueueAll() {
	for _, key := range r.spoke.CopyKeys() {
		r.queue.AddAt(key, queue.Low)
	}
	for _, key := range r.spoke.KeeperKeys() {
		r.queue.Add(object.Key{Namespace: key.Namespace})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for namespace := range r.crowds {
		r.queue.Add(object.Key{Namespace: namespace})
	}
	for key, s := range r.states {
		if found, _ := r.spoke.Copy(key); found == nil {
			r.queue.AddAt(key, s.priority())
		}
	}
}

// Claimants names the runs whose plans have the object, whatever its verdict. It waits for no pass and no run.
func (r *Reconciler) Claimants(key object.Key) []types.NamespacedName {
	r.lookup.RLock()
	defer r.lookup.RUnlock()
	var names []types.NamespacedName
	if s := r.states[key]; s != nil {
		for claimant := range s.claims.All {
			names = append(names, claimant.Name)
		}
	}
	return names
}

// Expiries tells when the objects in use stop working. It leaves out git-auth, which is a run's own.
func (r *Reconciler) Expiries() map[object.Key]time.Time {
	r.lookup.RLock()
	defer r.lookup.RUnlock()
	return maps.Clone(r.expiries)
}

// Failures gives what the spoke answered to the writes that are failing now.
func (r *Reconciler) Failures() []message.Message {
	r.lookup.RLock()
	defer r.lookup.RUnlock()
	return slices.Collect(maps.Values(r.failures))
}

// publish records what Expiries and Failures give for a key. Either may be zero.
func (r *Reconciler) publish(key object.Key, expiry time.Time, failure message.Message) {
	if r.expiries[key].Equal(expiry) && r.failures[key] == failure {
		return
	}
	r.lookup.Lock()
	defer r.lookup.Unlock()
	if r.expiries[key] = expiry; expiry.IsZero() {
		delete(r.expiries, key)
	}
	if r.failures[key] = failure; failure.IsZero() {
		delete(r.failures, key)
	}
}
