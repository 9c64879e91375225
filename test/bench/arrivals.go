package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

var errLimit = errors.New("the time limit has passed")

// arrivals notes when a watch first shows each of some keys.
type arrivals struct {
	mu sync.Mutex
	at map[string]time.Time
}

type listWatcher[L metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// follow calls handle for each change from now until the context ends.
func follow[O runtime.Object, L metav1.ListInterface](ctx context.Context, client listWatcher[L], handle func(o O, deleted bool)) error {
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			if o, ok := event.Object.(O); ok {
				handle(o, event.Type == watch.Deleted)
			}
		}
	}()
	return nil
}

// observe notes the key of each object that changes. An empty key is for one that is not yet as awaited.
func observe[O runtime.Object, L metav1.ListInterface](ctx context.Context, client listWatcher[L], keyOf func(O) string) (*arrivals, error) {
	a := &arrivals{at: map[string]time.Time{}}
	return a, follow(ctx, client, func(o O, deleted bool) {
		now, key := time.Now(), keyOf(o)
		a.mu.Lock()
		defer a.mu.Unlock()
		if deleted {
			delete(a.at, key)
		} else if _, seen := a.at[key]; !seen && key != "" {
			a.at[key] = now
		}
	})
}

// tokenOf makes a copy count only if it has its run's credential.
func tokenOf(secret *corev1.Secret) string { return string(secret.Data["git-provider-token"]) }

// await gives the time at which each key came. With errLimit it gives those that did.
func (a *arrivals) await(ctx context.Context, limit time.Duration, keys ...string) (map[string]time.Time, error) {
	for deadline, next := time.Now().Add(limit), 0; ; {
		for next < len(keys) && len(a.seen(keys[next])) > 0 {
			next++
		}
		if next == len(keys) {
			return a.seen(keys...), nil
		}
		if time.Now().After(deadline) {
			seen := a.seen(keys...)
			return seen, fmt.Errorf("%d of %d came in %s: %w", len(seen), len(keys), limit, errLimit)
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (a *arrivals) seen(keys ...string) map[string]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	times := map[string]time.Time{}
	for _, key := range keys {
		if at, ok := a.at[key]; ok {
			times[key] = at
		}
	}
	return times
}

// since waits for one key, and gives how long after start it came.
func (a *arrivals) since(ctx context.Context, limit time.Duration, start time.Time, key string) (time.Duration, error) {
	times, err := a.await(ctx, limit, key)
	return times[key].Sub(start), err
}
