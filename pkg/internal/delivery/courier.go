package delivery

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// workers bounds the writes in flight to one spoke.
const workers = 64

// Courier keeps one spoke's copies in line with what runs and tenants claim. Claims
// are recorded at once; each name is then tended on a queue, so a copy that a
// thousand runs share has one writer.
type Courier struct {
	// Notify is told whose Report may have changed. The name is empty for a
	// namespace's tenant. Set it before Run; it must not block.
	Notify func(types.NamespacedName)

	hub     *hub.Hub
	spoke   *spoke.Spoke
	clock   clock.PassiveClock
	metrics metrics.Spoke
	queue   *queue.Queue[object.Key]

	mu      sync.Mutex
	members map[types.NamespacedName]*member
	byOwner map[types.UID]*member
	parcels map[object.Key]*parcel
	serial  uint64
	watches int
}

// New makes a Courier, which writes nothing until Run is called.
func New(h *hub.Hub, s *spoke.Spoke, clock clock.PassiveClock) *Courier {
	return &Courier{
		hub: h, spoke: s, clock: clock, metrics: metrics.Spoke(s.Name), queue: queue.New[object.Key](),
		members: map[types.NamespacedName]*member{}, byOwner: map[types.UID]*member{}, parcels: map[object.Key]*parcel{},
	}
}

// Run tends the copies until the context ends.
func (c *Courier) Run(ctx context.Context) {
	routine.All(ctx, c.findLinks, func(ctx context.Context) { c.queue.Run(ctx, workers, c.tend) })
}

// findLinks has the accounts looked at that still have links from before a restart.
func (c *Courier) findLinks(ctx context.Context) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		keys, err := c.spoke.LinkedAccounts(ctx)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, key := range keys {
				c.parcel(key).linked = true
				c.queue.Add(key)
			}
			return
		}
		if !routine.Sleep(ctx, pause) {
			return
		}
	}
}

// Recheck has one name looked at again.
func (c *Courier) Recheck(key object.Key) { c.queue.Add(key) }

// RecheckAll has every name looked at again.
func (c *Courier) RecheckAll() {
	for _, key := range c.spoke.CopyKeys() {
		c.queue.Add(key)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.parcels {
		c.queue.Add(key)
	}
}

// Claimants names the runs whose plans have the object, whatever its verdict.
func (c *Courier) Claimants(key object.Key) []types.NamespacedName {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []types.NamespacedName
	if p := c.parcels[key]; p != nil {
		for m := range p.shares {
			names = append(names, m.name)
		}
	}
	return names
}

// Expiries tells when the objects in use stop working. It leaves out git-auth, which is a run's own.
func (c *Courier) Expiries() map[object.Key]time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	expiries := map[object.Key]time.Time{}
	for key, p := range c.parcels {
		if !p.expiry.NotAfter.IsZero() && !p.gitAuth && p.ours() {
			expiries[key] = p.expiry.NotAfter
		}
	}
	return expiries
}

// Failures gives what the spoke answered to the writes that are failing now.
func (c *Courier) Failures() []message.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	var notes []message.Message
	for _, p := range c.parcels {
		if p.failure.Reason != "" {
			notes = append(notes, p.failure)
		}
	}
	return notes
}

// settled reports whether every run in the namespace has said what it needs. Until
// then, that nobody claims something does not show that nobody needs it.
func (c *Courier) settled(namespace string) bool {
	decided := func(workload string) bool {
		m := c.members[types.NamespacedName{Namespace: namespace, Name: workload}]
		return workload == "" || m != nil && !m.suspended
	}
	for _, twin := range c.spoke.Twins.List(namespace) {
		if !decided(twin.Workload) {
			return false
		}
	}
	for _, workload := range c.spoke.Workloads.List(namespace) {
		if workload.Dispatched && !decided(workload.Name) {
			return false
		}
	}
	return true
}
