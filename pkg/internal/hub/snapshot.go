package hub

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

// requestTimeout bounds each request that is not a watch.
const requestTimeout = 15 * time.Second

// Fit is Err, and also fails if there have never been good settings.
func (h *Hub) Fit() error {
	if err := h.Err(); err != nil {
		return err
	}
	_, err := h.tuning.current()
	return err
}

// Snapshot gives what a plan needs of one namespace, or an error as Fit does when that is not known.
func (h *Hub) Snapshot(namespace string) (plan.Snapshot, error) {
	if err := h.Fit(); err != nil {
		return plan.Snapshot{}, err
	}
	layer := h.Namespaces.Get("", namespace)
	if layer == nil {
		return plan.Snapshot{}, informer.ErrSyncing
	}
	snapshot := plan.Snapshot{Settings: h.Settings(), Namespace: *layer, Sources: catalog{h, namespace}, Repositories: h.Repositories.List(namespace)}
	slices.SortFunc(snapshot.Repositories, func(a, b *plan.Repository) int { return cmp.Compare(a.Name, b.Name) })
	if namespace == h.KueueNamespace {
		for _, cluster := range h.Clusters.List("") {
			snapshot.Kubeconfigs = append(snapshot.Kubeconfigs, cluster.Secret)
		}
	}
	return snapshot, nil
}

type catalog struct {
	hub       *Hub
	namespace string
}

func (c catalog) Get(id object.ID) *plan.Source {
	return c.hub.Source(object.Key{Namespace: c.namespace, ID: id})
}

func (c catalog) List(kind object.Kind) []*plan.Source { return c.hub.sources[kind].List(c.namespace) }

// Source gives what the cache knows of a source, or nil.
func (h *Hub) Source(key object.Key) *plan.Source {
	return h.sources[key.Kind].Get(key.Namespace, key.Name)
}

// ConfirmNoRepository asks the hub about a Repository that the cache lacks. It is
// nil only on a plain "not found": the cache may just be behind, and planning
// without a Repository would leave out what it narrows.
func (h *Hub) ConfirmNoRepository(ctx context.Context, namespace, name string) error {
	if len(rest.IsValidPathSegmentName(name)) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := h.Clients.PaC.PipelinesascodeV1alpha1().Repositories(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil:
		return informer.ErrSyncing
	default:
		return unreadable("get Repository "+message.Quote(name), err)
	}
}

// Read fetches a source with its values. It gives nil for one that is not there.
func (h *Hub) Read(ctx context.Context, key object.Key) (*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	typed, err := h.Clients.Kube.CoreV1().RESTClient().Get().UseProtobufAsDefault().
		Namespace(key.Namespace).Resource(key.Kind.Resource()).Name(key.Name).Do(ctx).Get()
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, unreadable("get "+key.String(), err)
	default:
		return object.From(typed), nil
	}
}
