package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// history is every change to one resource in a tenant's namespace on one cluster. Unlike
// polling, it shows an object that was there for a moment.
type history[T metav1.Object] struct {
	mu      sync.Mutex
	changes []change[T]
}

type change[T metav1.Object] struct {
	watch.EventType
	object T
}

type watchable[L metav1.ListInterface] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func record[T metav1.Object, L metav1.ListInterface](n tenant, client watchable[L]) *history[T] {
	n.Helper()
	start, err := client.List(n.Context(), metav1.ListOptions{})
	n.Must(err)
	watcher, err := watchtools.NewRetryWatcherWithContext(n.Context(), start.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: client.Watch})
	n.Must(err)
	h := &history[T]{}
	var reading sync.WaitGroup
	n.Cleanup(reading.Wait)
	reading.Go(func() {
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(T)
			if !ok {
				if n.Context().Err() == nil {
					n.Errorf("the history has a gap: %v", event.Object)
				}
				continue
			}
			h.mu.Lock()
			h.changes = append(h.changes, change[T]{event.Type, object})
			h.mu.Unlock()
		}
	})
	return h
}

// versions lists an object after each change of these types, or of any type.
func (h *history[T]) versions(types ...watch.EventType) (objects []T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.changes {
		if len(types) == 0 || slices.Contains(types, c.EventType) {
			objects = append(objects, c.object)
		}
	}
	return objects
}

// revisions gives, by name, when each change of that type happened. The rig's clusters
// share one etcd, so its revisions order changes to different resources too.
func (h *history[T]) revisions(n tenant, kind watch.EventType) map[string][]int {
	revisions := map[string][]int{}
	for _, object := range h.versions(kind) {
		revision, err := strconv.Atoi(object.GetResourceVersion())
		n.Must(err)
		revisions[object.GetName()] = append(revisions[object.GetName()], revision)
	}
	return revisions
}

// recordSecrets records a spoke's Secrets. The function it returns gives the history once that is up to date.
func (n tenant) recordSecrets(spoke *rig.Cluster) func() *history[*corev1.Secret] {
	n.Helper()
	secrets := spoke.Kube.CoreV1().Secrets(n.Namespace)
	h := record[*corev1.Secret](n, secrets)
	return func() *history[*corev1.Secret] {
		n.Helper()
		marker, err := secrets.Create(n.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "marker-"}}, metav1.CreateOptions{})
		n.Must(err)
		n.Must(secrets.Delete(n.Context(), marker.Name, metav1.DeleteOptions{}))
		n.Eventually(func(context.Context) error {
			if len(h.revisions(n, watch.Deleted)[marker.Name]) == 0 {
				return fmt.Errorf("the history of %s is behind", spoke.Name)
			}
			return nil
		})
		h.mu.Lock()
		defer h.mu.Unlock()
		h.changes = slices.DeleteFunc(h.changes, func(c change[*corev1.Secret]) bool { return c.object.Name == marker.Name })
		return h
	}
}

// names lists the objects that were ever created.
func (h *history[T]) names() (names []string) {
	for _, object := range h.versions(watch.Added) {
		names = append(names, object.GetName())
	}
	slices.Sort(names)
	return slices.Compact(names)
}
