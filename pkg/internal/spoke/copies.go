package spoke

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

func (s *Cache) objectInformer(kind object.Kind, source informer.Source, stateChanged func()) *informer.Informer[informer.Object, object.Object] {
	return informer.New(informer.Options[informer.Object, object.Object]{
		Source: source,
		Trim:   func(typed informer.Object) *object.Object { return object.From(typed) },
		Index: func(o *object.Object) []string {
			var uids []string
			for _, owner := range o.OwnerReferences {
				uids = append(uids, string(owner.UID))
			}
			return uids
		},
		Changed: func(key types.NamespacedName, _, _ *object.Object) {
			s.Broadcast(Change{Namespace: key.Namespace, Object: object.ID{Kind: kind, Name: key.Name}})
		},
		StateChanged: stateChanged,
	})
}

// Copy gives our copy of that name, or nil, or a message.Message if that is not known.
func (s *Cache) Copy(key object.Key) (*object.Object, error) {
	copies := s.copies[key.Kind]
	if err := copies.Err(); err != nil {
		return nil, ClassifyError(s.Name, "watch", key.Kind.Resource(), "", err)
	}
	return copies.Get(key.Namespace, key.Name), nil
}

// CopyKeys names all our copies.
func (s *Cache) CopyKeys() []object.Key {
	var keys []object.Key
	for kind, copies := range s.copies {
		for _, key := range copies.Keys() {
			keys = append(keys, object.Key{Namespace: key.Namespace, ID: object.ID{Kind: kind, Name: key.Name}})
		}
	}
	return keys
}

// CopyCount counts our copies.
func (s *Cache) CopyCount() (count int) {
	for _, copies := range s.copies {
		count += copies.Len()
	}
	return count
}

// CopiesIn gives our copies in a namespace.
func (s *Cache) CopiesIn(namespace string) []*object.Object {
	var list []*object.Object
	for _, copies := range s.copies {
		list = append(list, copies.List(namespace)...)
	}
	return list
}

// CopiesOf gives the copies that have the owner.
func (s *Cache) CopiesOf(namespace string, owner types.UID) []*object.Object {
	var list []*object.Object
	for _, copies := range s.copies {
		list = append(list, copies.ByIndex(namespace, string(owner))...)
	}
	return list
}

// NameWatch follows one name on the spoke, whoever's object has it.
type NameWatch struct {
	spoke    *Cache
	key      object.Key
	informer *informer.Informer[informer.Object, object.Object]
	// Stop ends the watch.
	Stop context.CancelFunc
}

// WatchName follows a name until Stop is called or the context ends.
func (s *Cache) WatchName(ctx context.Context, key object.Key) *NameWatch {
	w := &NameWatch{spoke: s, key: key}
	w.informer = s.objectInformer(key.Kind, s.Objects.Source(key.Kind, key.Namespace).Named(key.Name), func() {
		s.Broadcast(Change{Namespace: key.Namespace, Object: key.ID})
	})
	ctx, w.Stop = context.WithCancel(ctx) //nolint:gosec // The caller calls Stop.
	go w.informer.Run(ctx)
	return w
}

// Get is Copy for a watched name.
func (w *NameWatch) Get() (*object.Object, error) {
	if err := w.informer.Err(); err != nil {
		return nil, ClassifyError(w.spoke.Name, "watch", w.key.Kind.Resource(), "", err)
	}
	return w.informer.Get(w.key.Namespace, w.key.Name), nil
}

// Create makes an object. Here and below, the watch is the name's if it has one, or nil.
func (s *Cache) Create(ctx context.Context, o *object.Object, watch *NameWatch) (*object.Object, error) {
	return s.write(ctx, "create", s.Objects.Create, o, watch)
}

// Update replaces the version of the object that o was made from.
func (s *Cache) Update(ctx context.Context, o *object.Object, watch *NameWatch) (*object.Object, error) {
	return s.write(ctx, "update", s.Objects.Update, o, watch)
}

type writer func(context.Context, *object.Object) (informer.Object, error)

func (s *Cache) write(ctx context.Context, verb string, send writer, o *object.Object, watch *NameWatch) (*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	written, err := send(ctx, o)
	if err != nil {
		return nil, ClassifyError(s.Name, verb, o.Kind.Resource(), o.Namespace, err)
	}
	if written.GetLabels()[syncer.LabelHub] == s.HubName {
		s.copies[o.Kind].Assume(written)
	}
	if watch != nil {
		watch.informer.Assume(written)
	}
	return object.From(written), nil
}

// Delete deletes exactly that version of the object.
func (s *Cache) Delete(ctx context.Context, o *object.Object, watch *NameWatch) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err := s.Objects.Delete(ctx, o)
	if err == nil {
		s.copies[o.Kind].AssumeGone(o.Namespace, o.Name, o.ResourceVersion)
		if watch != nil {
			watch.informer.AssumeGone(o.Namespace, o.Name, o.ResourceVersion)
		}
	}
	return ClassifyError(s.Name, "delete", o.Kind.Resource(), o.Namespace, err)
}

// ProvisionedCopies names the provisioned copies in a namespace, or gives a message.Message if they are not all known.
func (s *Cache) ProvisionedCopies(namespace string) (ids []object.ID, err error) {
	for _, kind := range []object.Kind{object.Secret, object.ConfigMap} {
		err = cmp.Or(err, ClassifyError(s.Name, "watch", kind.Resource(), "", s.copies[kind].Err()))
		for _, o := range s.copies[kind].List(namespace) {
			if o.Provisioned() {
				ids = append(ids, o.Key().ID)
			}
		}
	}
	return ids, err
}
