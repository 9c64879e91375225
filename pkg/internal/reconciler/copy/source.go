package copy

import (
	"context"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Any source may turn out to be large, so only this many are read at once for one spoke. Git-auth waits for no other.
const (
	gitAuthReads = 32
	otherReads   = 8
)

// sources is the one place where a copy's content comes from.
type sources struct {
	hub            *hub.Cache
	gitAuth, other chan struct{}
}

func newSources(h *hub.Cache) *sources {
	return &sources{hub: h, gitAuth: make(chan struct{}, gitAuthReads), other: make(chan struct{}, otherReads)}
}

// version gives the version that the hub has now, or "" if it has none. It makes no request.
func (s *sources) version(key object.Key) string {
	if current := s.hub.Source(key); current != nil {
		return current.Version
	}
	return ""
}

// read hands a source, as its copies get it, to use. It does not if the hub has none.
// What use keeps of the values is no longer counted as a read.
func (s *sources) read(ctx context.Context, key object.Key, gitAuth bool, use func(*object.Object)) error {
	slots := s.other
	if gitAuth {
		slots = s.gitAuth
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	source, err := s.hub.Read(ctx, key)
	if source != nil {
		use(delivery.Portable(source))
	}
	return err
}

// SourceExists asks the hub itself, not its cache.
func (r *Reconciler) SourceExists(ctx context.Context, key object.Key) (exists bool, err error) {
	err = r.sources.read(ctx, key, false, func(*object.Object) { exists = true })
	return exists, err
}
