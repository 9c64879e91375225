package hub

import (
	"cmp"
	"slices"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

// ReadyToPlan is Err, and also fails if there have never been good settings.
func (h *Cache) ReadyToPlan() error {
	if err := h.Err(); err != nil {
		return err
	}
	_, err := h.settings.current()
	return err
}

// Snapshot gives what a plan needs of one namespace, or an error as ReadyToPlan does when that is not known.
func (h *Cache) Snapshot(namespace string) (plan.Snapshot, error) {
	if err := h.ReadyToPlan(); err != nil {
		return plan.Snapshot{}, err
	}
	layer := h.Namespaces.Get("", namespace)
	if layer == nil {
		return plan.Snapshot{}, informer.ErrSyncing
	}
	snapshot := plan.Snapshot{Settings: h.Settings(), Namespace: *layer, Sources: catalog{h, namespace},
		Repositories: h.Repositories.List(namespace)}
	for _, key := range snapshot.Settings.GlobalRepositories {
		global := h.Repositories.Get(key.Namespace, key.Name)
		for i, repo := range snapshot.Repositories {
			snapshot.Repositories[i] = repo.Inheriting(global)
		}
	}
	var err error
	if snapshot.Unlisted, err = h.unlisted(); err != nil {
		return plan.Snapshot{}, err
	}
	slices.SortFunc(snapshot.Repositories, func(a, b *plan.Repository) int { return cmp.Compare(a.Name, b.Name) })
	snapshot.AppKeys, snapshot.RepositoriesAt = snapshot.Settings.GitHosts.AppSecretsIn(namespace), h.repositoriesAt
	if err := h.guardCredentials(&snapshot, namespace); err != nil {
		return plan.Snapshot{}, err
	}
	return snapshot, nil
}

// repositoriesAt looks at every Repository. Only a plan that asks for a git token calls it.
func (h *Cache) repositoriesAt(at gittoken.Repo) (found []*plan.Repository) {
	for _, key := range h.Repositories.Keys() {
		if repo := h.Repositories.Get(key.Namespace, key.Name); repo != nil && repo.Git.Repo.Same(at) {
			found = append(found, repo)
		}
	}
	return found
}

type catalog struct {
	cache     *Cache
	namespace string
}

func (c catalog) Get(id object.ID) *plan.Source {
	return c.cache.Source(object.Key{Namespace: c.namespace, ID: id})
}

func (c catalog) List(kind object.Kind) []*plan.Source {
	if c.cache.sources[kind].Err() != nil && !essential(kind) {
		return nil
	}
	return c.cache.sources[kind].List(c.namespace)
}

// Source gives what the cache knows of a source, or nil.
func (h *Cache) Source(key object.Key) *plan.Source {
	if h.sources[key.Kind].Err() != nil && !essential(key.Kind) {
		return nil
	}
	return h.sources[key.Kind].Get(key.Namespace, key.Name)
}
