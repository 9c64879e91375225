package queue

import (
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// order holds the keys that are ready, first in first out, and measures their wait. The work queue's lock guards it.
type order[K comparable] struct {
	metrics metrics.Queue
	waiting []waiting[K]
}

type waiting[K comparable] struct {
	key   K
	since time.Time
}

func (o *order[K]) Touch(K)  {}
func (o *order[K]) Len() int { return len(o.waiting) }

func (o *order[K]) Push(key K) {
	o.waiting = append(o.waiting, waiting[K]{key, time.Now()})
	o.metrics.Grew(1)
}

func (o *order[K]) Pop() K {
	first := o.waiting[0]
	o.waiting[0], o.waiting = waiting[K]{}, o.waiting[1:]
	o.metrics.Grew(-1)
	o.metrics.Waited(time.Since(first.since))
	return first.key
}
