package token

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// resume takes over the token that an earlier leader left in a run's copy. That spares a mint, and lets it be revoked.
func (r *Reconciler) resume(ctx context.Context, run runState) error {
	release, err := r.reads.take(ctx, "")
	if err != nil {
		return err
	}
	defer release()
	onHub, err := r.hub.Read(ctx, run.secret)
	if err != nil {
		return err
	}
	made, err := r.readCopy(ctx, run.secret)
	if err != nil {
		return err
	}
	var token *gittoken.Token
	var stamp gittoken.Stamp
	if made != nil {
		token, stamp = gittoken.ReadBack(made, onHub)
	}
	hosts := r.hub.Settings().GitHosts
	r.update(run.key, func(s *runState) {
		if s.resumed = true; token != nil && stamp.Workload == s.key.Name {
			s.stamp = stamp
			s.lease.Resume(token, stamp, s.stay, s.request, hosts)
		}
	})
	return nil
}

// readCopy gives nil for a copy that has gone.
func (r *Reconciler) readCopy(ctx context.Context, key object.Key) (*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, spoke.RequestTimeout)
	defer cancel()
	made, err := r.spoke.Objects.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return made, spoke.ClassifyError(r.spoke.Name, "get", key.Kind.Resource(), key.Namespace, err)
}
