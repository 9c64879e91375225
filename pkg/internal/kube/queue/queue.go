// Package queue runs the passes of a reconciler over its keys.
package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// MaxBackoff bounds the wait after a failed pass, and so how long recovery takes.
const MaxBackoff = 10 * time.Second

// Result says when a key needs another pass if nothing else happens. The zero value is never.
type Result struct {
	// After asks for a pass at that time or sooner.
	After time.Duration
	// Backoff asks for one after a wait that grows with each failure in a row, and no sooner than Floor.
	Backoff bool
	Floor   time.Duration
}

// And combines what two steps of a pass ask for.
func (n Result) And(other Result) Result {
	if n.After <= 0 || other.After > 0 && other.After < n.After {
		n.After = other.After
	}
	return Result{After: n.After, Backoff: n.Backoff || other.Backoff, Floor: max(n.Floor, other.Floor)}
}

// After asks for a pass after d, or at once if that time has gone.
func After(d time.Duration) Result { return Result{After: max(d, time.Millisecond)} }

// Retry says when to try again after a request, whose error may be nil.
func Retry(err error) Result {
	if message.Of(err).Reason == syncer.ReasonSpokeThrottled {
		return Result{Backoff: true, Floor: time.Second}
	}
	return Result{Backoff: err != nil && !errors.Is(err, context.Canceled)}
}

// Queue is a work queue whose workers exist only while there is work, which keeps an idle spoke cheap.
//
// Namespaces take turns, and none gets all the workers. A key's namespace is its field Namespace, which may lie in a
// struct within it. Keys that have none are served in the order of their arrival.
type Queue[K comparable] struct {
	workqueue.TypedDelayingInterface[K]
	order   *order[K]
	backoff workqueue.TypedRateLimiter[K]
}

// New makes one of a spoke's queues, or for "" one of the hub's. Run must be called, or it is never released.
func New[K comparable](name, spoke string) *Queue[K] {
	// client-go's own metrics would wake each queue of each idle spoke twice a second.
	order := newOrder[K](metrics.Spoke(spoke).Queue(name))
	return &Queue[K]{
		TypedDelayingInterface: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Queue: order}),
		order:                  order,
		backoff:                workqueue.NewTypedItemExponentialFailureRateLimiter[K](50*time.Millisecond, MaxBackoff),
	}
}

// AddAt is Add with a priority. Add, AddAfter and the passes that a Result asks for are Normal.
// A key that is added twice keeps the higher one.
func (q *Queue[K]) AddAt(key K, priority Priority) { q.order.add(key, priority) }

// Run makes passes until the context ends, and returns once the last has. It makes
// none for the keys that are left: a replica that has lost the lead must stop writing.
func (q *Queue[K]) Run(ctx context.Context, workers int, pass func(context.Context, K) Result) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, q.ShutDown)
	q.order.setWorkers(workers)
	for {
		key, closed := q.Get()
		if closed || ctx.Err() != nil {
			return
		}
		running.Go(func() {
			defer q.Done(key)
			next := pass(ctx, key)
			if next.Backoff {
				q.AddAfter(key, max(q.backoff.When(key), next.Floor))
			} else {
				q.backoff.Forget(key)
			}
			if next.After > 0 {
				q.AddAfter(key, next.After)
			}
		})
	}
}
