package hub

import (
	"context"
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// resourceRepositories is the one resource that a hub need not serve.
const resourceRepositories = "repositories"

// watches are mirrors that are trusted together or not at all.
type watches struct {
	// changes hears whenever one of them becomes, or stops being, fit to trust.
	changes *broadcaster
	mirrors []watched
}

type watched struct {
	resource string
	run      func(context.Context)
	err      func() error
}

// watch adds a mirror to a group.
func watch[O informer.Object, T any](ctx context.Context, group *watches, resource string, options informer.Options[O, T]) *informer.Informer[O, T] {
	var m *informer.Informer[O, T]
	options.StateChanged = func() {
		if err := m.Err(); err != nil && !errors.Is(err, informer.ErrSyncing) {
			logging.FromContext(ctx).Infow("Cannot watch the hub", "resource", resource, "error", err)
		}
		group.changes.broadcast(Change{All: true})
	}
	m = informer.New(options)
	group.mirrors = append(group.mirrors, watched{resource, m.Run, m.Err})
	return m
}

// onDifference passes on only the changes that touch what is kept.
func onDifference[T any](changed func(key types.NamespacedName, before, after *T)) func(types.NamespacedName, *T, *T) {
	return func(key types.NamespacedName, before, after *T) {
		if !reflect.DeepEqual(before, after) {
			changed(key, before, after)
		}
	}
}

func (group *watches) run(ctx context.Context) {
	var parts []func(context.Context)
	for _, m := range group.mirrors {
		parts = append(parts, m.run)
	}
	routine.All(ctx, parts...)
}

func (group *watches) err() error {
	var syncing error
	for _, m := range group.mirrors {
		switch err := m.err(); {
		case err == nil, m.resource == resourceRepositories && apierrors.IsNotFound(err):
		case errors.Is(err, informer.ErrSyncing):
			syncing = err
		default:
			return unreadable("watch "+m.resource, err)
		}
	}
	return syncing
}

func unreadable(action string, err error) message.Message {
	cause := "it does not answer"
	if reason := apierrors.ReasonForError(err); reason != metav1.StatusReasonUnknown {
		cause = "it answers " + string(reason)
	}
	return message.New(syncer.ReasonHubUnreadable, "The controller cannot %s on the hub: %s.", action, cause).
		WithFix("Check that Kueue and Tekton are installed, and the ClusterRole workload-controller.")
}
