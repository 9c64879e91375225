package hub

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
)

// ResourceRepositories is the one resource that a hub need not serve.
const ResourceRepositories = "repositories"

// Informers are informers that are trusted together or not at all.
type Informers struct {
	// Changes hears whenever one of them becomes, or stops being, fit to trust.
	Changes   *informer.Broadcaster[Change]
	informers []watched
}

type watched struct {
	resource string
	run      func(context.Context)
	err      func() error
}

// Watch adds an informer to a group.
func Watch[O informer.Object, T any](ctx context.Context, group *Informers, resource string,
	options informer.Options[O, T]) *informer.Informer[O, T] {
	var m *informer.Informer[O, T]
	options.StateChanged = func() {
		switch err := m.Err(); {
		case err == nil && errors.Is(group.Err(), informer.ErrSyncing):
			return // The last to be filled tells for all.
		case err != nil && !errors.Is(err, informer.ErrSyncing):
			logging.FromContext(ctx).Infow("Cannot watch the hub", "resource", resource, "error", err)
		}
		group.Changes.Broadcast(Change{All: true})
	}
	m = informer.New(options)
	group.informers = append(group.informers, watched{resource, m.Run, m.Err})
	return m
}

// Run fills the informers until the context ends.
func (group *Informers) Run(ctx context.Context) {
	var parts []func(context.Context)
	for _, m := range group.informers {
		parts = append(parts, m.run)
	}
	routine.All(ctx, parts...)
}

// Err is as Cache.Err.
func (group *Informers) Err() error {
	var syncing error
	for _, m := range group.informers {
		switch err := m.err(); {
		case err == nil, m.resource == ResourceRepositories && apierrors.IsNotFound(err):
		case errors.Is(err, informer.ErrSyncing):
			syncing = err
		default:
			return ClassifyError("watch "+m.resource, err)
		}
	}
	return syncing
}

// syncing is informer.ErrSyncing while one of them is being filled, whether or not others have failed.
func (group *Informers) syncing() error {
	for _, m := range group.informers {
		if err := m.err(); errors.Is(err, informer.ErrSyncing) {
			return err
		}
	}
	return nil
}
