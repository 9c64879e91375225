// Package copy keeps one spoke's copies in line with what runs and tenants claim. It holds the
// queue, the lock and the requests; package delivery makes the decisions.
package copy

import (
	"context"
	"maps"
	"slices"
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

// workers bounds the writes in flight to one spoke.
const workers = 64

// keyAll stands for every name.
var keyAll = object.Key{}

// Reconciler records claims at once, and then reconciles each name on a queue, so a copy that
// a thousand runs share has one writer. Subscribers hear whose Report may have changed.
type Reconciler struct {
	informer.Broadcaster[types.NamespacedName]
	hub   *hub.Cache
	spoke *spoke.Cache
	queue *queue.Queue[object.Key]

	// mu guards the rest, and all that it points to. No request is made under it.
	mu        sync.Mutex
	claimants map[types.NamespacedName]*claimant
	byOwner   map[types.UID]*delivery.Claimant
	states    map[object.Key]*copyState
	serial    uint64
	watches   int
}

// New makes a Reconciler, which writes nothing until Run is called.
func New(h *hub.Cache, s *spoke.Cache) *Reconciler {
	return &Reconciler{
		hub: h, spoke: s, queue: queue.New[object.Key]("copies", s.Name), claimants: map[types.NamespacedName]*claimant{},
		byOwner: map[types.UID]*delivery.Claimant{}, states: map[object.Key]*copyState{},
	}
}

// Run reconciles the copies until the context ends.
func (r *Reconciler) Run(ctx context.Context) {
	r.hub.Subscribe(ctx, func(change hub.Change) {
		if change.All {
			r.queue.Add(keyAll)
		}
	})
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		if change.All || change.Object.Name != "" {
			r.queue.Add(object.Key{Namespace: change.Namespace, ID: change.Object})
		}
	})
	r.queue.Add(keyAll)
	routine.All(ctx, r.findLinks, func(ctx context.Context) { r.queue.Run(ctx, workers, r.reconcile) })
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
		r.state(key).linked = true
		r.queue.Add(key)
	}
}

func (r *Reconciler) enqueueAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range slices.AppendSeq(r.spoke.CopyKeys(), maps.Keys(r.states)) {
		r.queue.Add(key)
	}
}

// Claimants names the runs whose plans have the object, whatever its verdict.
func (r *Reconciler) Claimants(key object.Key) []types.NamespacedName {
	r.mu.Lock()
	defer r.mu.Unlock()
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
	r.mu.Lock()
	defer r.mu.Unlock()
	expiries := map[object.Key]time.Time{}
	for key, s := range r.states {
		if !s.Expiry.NotAfter.IsZero() && !s.gitAuth && s.Ours() {
			expiries[key] = s.Expiry.NotAfter
		}
	}
	return expiries
}

// Failures gives what the spoke answered to the writes that are failing now.
func (r *Reconciler) Failures() []message.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	var failures []message.Message
	for _, s := range r.states {
		if !s.Failure.IsZero() {
			failures = append(failures, s.Failure)
		}
	}
	return failures
}
