package spoke

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// maxOwnWatches bounds the names that have a watch each.
const maxOwnWatches = 128

// NameWatches follows names on the spoke, whoever's objects have them. A watch for one name costs the least, so the
// first get one each. All further names of a kind share one watch of that kind, which lasts while they need it.
type NameWatches struct {
	spoke *Cache

	mu     sync.Mutex
	own    int
	shared map[object.Kind]*nameInformer
}

// nameInformer is an informer, and the names for which it runs. The lock of NameWatches guards those.
type nameInformer struct {
	*summaries
	names map[object.Key]struct{}
	stop  context.CancelFunc
}

// NameWatch follows one name.
type NameWatch struct {
	all      *NameWatches
	key      object.Key
	informer *nameInformer
}

// NewNameWatches makes the NameWatches of a spoke, whose subscribers hear of changes to the names.
func NewNameWatches(s *Cache) *NameWatches {
	return &NameWatches{spoke: s, shared: map[object.Kind]*nameInformer{}}
}

// Watch follows a name, which has no NameWatch yet, until Stop is called or the context ends.
func (n *NameWatches) Watch(ctx context.Context, key object.Key) *NameWatch {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := &NameWatch{all: n, key: key, informer: n.shared[key.Kind]}
	switch {
	case n.own < maxOwnWatches:
		w.informer = n.start(ctx, key.Kind, key.Namespace, n.spoke.Objects.Source(key.Kind, key.Namespace).Named(key.Name))
		n.own++
	case w.informer == nil:
		w.informer = n.start(ctx, key.Kind, "", n.spoke.Objects.Source(key.Kind, ""))
		n.shared[key.Kind] = w.informer
	}
	w.informer.names[key] = struct{}{}
	return w
}

func (n *NameWatches) start(ctx context.Context, kind object.Kind, namespace string, source informer.Source) *nameInformer {
	i := &nameInformer{names: map[object.Key]struct{}{}}
	tell := func(key object.Key) { n.spoke.Broadcast(Change{Namespace: key.Namespace, Object: key.ID}) }
	i.summaries = informer.New(informer.Options[informer.Object, object.Object]{
		Source:  n.spoke.listedAtMost(source, kind, namespace, 0),
		Trim:    summarise(kind),
		Salvage: salvage,
		Changed: func(name types.NamespacedName, _, _ *object.Object) {
			key := object.Key{Namespace: name.Namespace, ID: object.ID{Kind: kind, Name: name.Name}}
			n.mu.Lock()
			_, followed := i.names[key]
			n.mu.Unlock()
			if followed {
				tell(key)
			}
		},
		StateChanged: func() {
			n.mu.Lock()
			keys := slices.Collect(maps.Keys(i.names))
			n.mu.Unlock()
			for _, key := range keys {
				tell(key)
			}
		},
	})
	ctx, i.stop = context.WithCancel(ctx) //nolint:gosec // NameWatch.Stop calls it.
	go i.Run(ctx)
	return i
}

// Get is Copy for a watched name.
func (w *NameWatch) Get() (*object.Object, error) {
	if err := w.informer.Err(); err != nil {
		return nil, ClassifyError(w.all.spoke.Name, "watch", w.key.Kind.Resource(), "", err)
	}
	return w.informer.Get(w.key.Namespace, w.key.Name), nil
}

// Stop ends the watch.
func (w *NameWatch) Stop() {
	n := w.all
	n.mu.Lock()
	defer n.mu.Unlock()
	if delete(w.informer.names, w.key); len(w.informer.names) > 0 {
		return
	}
	w.informer.stop()
	if n.shared[w.key.Kind] == w.informer {
		delete(n.shared, w.key.Kind)
	} else {
		n.own--
	}
}
