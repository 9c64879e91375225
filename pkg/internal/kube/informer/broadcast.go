package informer

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Broadcaster passes changes on to those who have subscribed. The zero value is ready.
type Broadcaster[T any] struct {
	mu        sync.Mutex
	listeners []*func(T) // replaced, never changed
}

// Subscribe calls listen for every change until the context ends. It must not block.
func (b *Broadcaster[T]) Subscribe(ctx context.Context, listen func(T)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(slices.Clip(b.listeners), &listen)
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners = slices.DeleteFunc(slices.Clone(b.listeners), func(l *func(T)) bool { return l == &listen })
	})
}

// Broadcast calls each listener.
func (b *Broadcaster[T]) Broadcast(change T) {
	b.mu.Lock()
	listeners := b.listeners
	b.mu.Unlock()
	for _, listen := range listeners {
		(*listen)(change)
	}
}

// OnDifference passes on only the changes that touch what is kept.
func OnDifference[T any](changed func(key types.NamespacedName, before, after *T)) func(types.NamespacedName, *T, *T) {
	return func(key types.NamespacedName, before, after *T) {
		if !reflect.DeepEqual(before, after) {
			changed(key, before, after)
		}
	}
}
