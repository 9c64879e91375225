package spoke

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

func (c *Client) source(kind object.Kind, namespace string) informer.Source {
	switch kind {
	case object.Secret:
		return informer.From(c.core.Secrets(namespace))
	case object.ConfigMap:
		return informer.From(c.core.ConfigMaps(namespace))
	default:
		return informer.From(c.core.ServiceAccounts(namespace))
	}
}

func (s *Spoke) objectMirror(kind object.Kind, source informer.Source, stateChanged func()) *informer.Informer[informer.Object, object.Object] {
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
			s.Listen.Object(object.Key{Namespace: key.Namespace, ID: object.ID{Kind: kind, Name: key.Name}})
		},
		StateChanged: stateChanged,
	})
}

// Copy gives our copy of that name, or nil, or a message.Message if that is not known.
func (s *Spoke) Copy(key object.Key) (*object.Object, error) {
	copies := s.copies[key.Kind]
	if err := copies.Err(); err != nil {
		return nil, ClassifyError(s.Name, "watch", key.Kind.Resource(), "", err)
	}
	return copies.Get(key.Namespace, key.Name), nil
}

// CopyKeys names all our copies.
func (s *Spoke) CopyKeys() []object.Key {
	var keys []object.Key
	for kind, copies := range s.copies {
		for _, key := range copies.Keys() {
			keys = append(keys, object.Key{Namespace: key.Namespace, ID: object.ID{Kind: kind, Name: key.Name}})
		}
	}
	return keys
}

// CopyCount counts our copies.
func (s *Spoke) CopyCount() (count int) {
	for _, copies := range s.copies {
		count += copies.Len()
	}
	return count
}

// CopiesIn gives our copies in a namespace.
func (s *Spoke) CopiesIn(namespace string) []*object.Object {
	var list []*object.Object
	for _, copies := range s.copies {
		list = append(list, copies.List(namespace)...)
	}
	return list
}

// CopiesOf gives the copies that have the owner.
func (s *Spoke) CopiesOf(namespace string, owner types.UID) []*object.Object {
	var list []*object.Object
	for _, copies := range s.copies {
		list = append(list, copies.ByIndex(namespace, string(owner))...)
	}
	return list
}

// NameWatch follows one name on the spoke, whoever's object has it.
type NameWatch struct {
	spoke  *Spoke
	key    object.Key
	mirror *informer.Informer[informer.Object, object.Object]
	// Stop ends the watch.
	Stop context.CancelFunc
}

// WatchName follows a name until Stop is called or the context ends.
func (s *Spoke) WatchName(ctx context.Context, key object.Key) *NameWatch {
	w := &NameWatch{spoke: s, key: key}
	w.mirror = s.objectMirror(key.Kind, s.source(key.Kind, key.Namespace).Named(key.Name), func() { s.Listen.Object(key) })
	ctx, w.Stop = context.WithCancel(ctx) //nolint:gosec // The caller calls Stop.
	go w.mirror.Run(ctx)
	return w
}

// Get is Copy for a watched name.
func (w *NameWatch) Get() (*object.Object, error) {
	if err := w.mirror.Err(); err != nil {
		return nil, ClassifyError(w.spoke.Name, "watch", w.key.Kind.Resource(), "", err)
	}
	return w.mirror.Get(w.key.Namespace, w.key.Name), nil
}

// Create makes an object. Here and below, the watch is the name's if it has one, or nil.
func (s *Spoke) Create(ctx context.Context, o *object.Object, watch *NameWatch) (*object.Object, error) {
	return s.write(ctx, "create", s.core.RESTClient().Post(), o, watch)
}

// Update replaces the version of the object that o was made from.
func (s *Spoke) Update(ctx context.Context, o *object.Object, watch *NameWatch) (*object.Object, error) {
	return s.write(ctx, "update", s.core.RESTClient().Put().Name(o.Name), o, watch)
}

func (s *Spoke) write(ctx context.Context, verb string, request *rest.Request, o *object.Object, watch *NameWatch) (*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	answer, err := request.UseProtobufAsDefault().Namespace(o.Namespace).Resource(o.Kind.Resource()).Body(o.Typed()).Do(ctx).Get()
	written, ok := answer.(informer.Object)
	if err != nil || !ok {
		return nil, ClassifyError(s.Name, verb, o.Kind.Resource(), o.Namespace, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	if written.GetLabels()[syncer.LabelHub] == s.Hub {
		s.copies[o.Kind].Assume(written)
	}
	if watch != nil {
		watch.mirror.Assume(written)
	}
	return object.From(written), nil
}

// Delete deletes exactly that version of the object.
func (s *Spoke) Delete(ctx context.Context, o *object.Object, watch *NameWatch) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err := s.core.RESTClient().Delete().UseProtobufAsDefault().Namespace(o.Namespace).Resource(o.Kind.Resource()).Name(o.Name).
		Body(&metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}}).Do(ctx).Error()
	if err == nil {
		s.copies[o.Kind].AssumeGone(o.Namespace, o.Name, o.ResourceVersion)
		if watch != nil {
			watch.mirror.AssumeGone(o.Namespace, o.Name, o.ResourceVersion)
		}
	}
	return ClassifyError(s.Name, "delete", o.Kind.Resource(), o.Namespace, err)
}

// LinkedAccounts names the spoke's own ServiceAccounts that have links of some hub's.
func (c *Client) LinkedAccounts(ctx context.Context) ([]object.Key, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	accounts, err := c.core.ServiceAccounts("").List(ctx, metav1.ListOptions{LabelSelector: syncer.LabelLinked})
	if err != nil {
		return nil, ClassifyError(c.Name, "list", "serviceaccounts", "", err)
	}
	var keys []object.Key
	for i := range accounts.Items {
		keys = append(keys, object.From(&accounts.Items[i]).Key())
	}
	return keys, nil
}

// OwnerExists asks the spoke itself, not the caches, whether a run or Workload is there.
func (c *Client) OwnerExists(ctx context.Context, namespace string, owner metav1.OwnerReference) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var found metav1.Object
	var err error
	switch owner.Kind {
	case pipeline.PipelineRunControllerName:
		found, err = c.tekton.PipelineRuns(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		err = ClassifyError(c.Name, "get", "pipelineruns", namespace, err)
	case KindWorkload:
		found, err = c.kueue.Workloads(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		err = ClassifyError(c.Name, "get", "workloads", namespace, err)
	default:
		return false, nil
	}
	if errors.Is(err, ErrStale) {
		return false, nil
	}
	return err == nil && found.GetUID() == owner.UID, err
}
