package hub

import (
	"context"
	"slices"
	"sync"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Change says what has changed on the hub. With only Namespace set, it is that namespace's policy.
type Change struct {
	// All is for settings, the set of spokes, and whether the caches can be trusted.
	All       bool
	Namespace string
	// Workload names the Workload that changed, or whose run or choice did.
	Workload string
	// Source names the Secret, ConfigMap or ServiceAccount that changed.
	Source object.ID
}

type broadcaster struct {
	mu        sync.Mutex
	listeners []*func(Change) // replaced, never changed
}

// Subscribe calls listen for every change until the context ends. It must not block.
func (b *broadcaster) Subscribe(ctx context.Context, listen func(Change)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(slices.Clip(b.listeners), &listen)
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners = slices.DeleteFunc(slices.Clone(b.listeners), func(l *func(Change)) bool { return l == &listen })
	})
}

func (b *broadcaster) broadcast(change Change) {
	b.mu.Lock()
	listeners := b.listeners
	b.mu.Unlock()
	for _, listen := range listeners {
		(*listen)(change)
	}
}
