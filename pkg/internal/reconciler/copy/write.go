package copy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

var errOwned = errors.New("the copy has an owner that the caches do not show")

// write carries out a decision, and gives what it made. A write that succeeds has a line in the audit log.
func (r *Reconciler) write(ctx context.Context, key object.Key, d decision) (*object.Object, error) {
	if d.Contested {
		return nil, message.New(syncer.ReasonContested, "Something on spoke %q keeps undoing our writes, so they are slowed down.", r.spoke.Name).
			WithFix("Have GitOps tools and webhooks there leave it, and its links, alone.")
	}
	if d.Action == "" {
		return nil, nil
	}
	made, err := r.send(ctx, d)
	if err == nil {
		r.audit(ctx, key, d.Write)
	}
	return made, err
}

func (r *Reconciler) send(ctx context.Context, d decision) (*object.Object, error) {
	switch d.Action {
	case delivery.Update, delivery.Adopt, delivery.Link:
		return r.spoke.Update(ctx, d.Wanted, d.watch)
	case delivery.Sweep:
		for _, owner := range d.Found.OwnerReferences {
			if exists, err := r.spoke.OwnerExists(ctx, d.Found.Namespace, owner); exists || err != nil {
				return nil, cmp.Or(err, errOwned)
			}
		}
	}
	if d.Found != nil {
		if err := r.spoke.Delete(ctx, d.Found, d.watch); err != nil || d.Wanted == nil {
			return nil, err
		}
	}
	fresh := *d.Wanted
	fresh.ObjectMeta = metav1.ObjectMeta{
		Namespace: fresh.Namespace, Name: fresh.Name, Labels: fresh.Labels, Annotations: fresh.Annotations, OwnerReferences: fresh.OwnerReferences,
	}
	return r.spoke.Create(ctx, &fresh, d.watch)
}

func (r *Reconciler) audit(ctx context.Context, key object.Key, w delivery.Write) {
	count := metrics.Spoke(r.spoke.Name)
	if w.Repair {
		count.Repaired(ctx, key.Kind)
	}
	if w.Action == delivery.Sweep {
		count.Swept(ctx, key.Kind)
	}
	count.Wrote(ctx, key.Kind, string(w.Action))

	var owners []string
	for _, o := range []*object.Object{w.Wanted, w.Found} {
		for _, owner := range ptr.Deref(o, object.Object{}).OwnerReferences {
			owners = append(owners, owner.Name)
		}
	}
	slices.Sort(owners)
	logging.FromContext(ctx).Infow("audit", "action", w.Action, "namespace", key.Namespace, "kind", key.Kind, "name", key.Name,
		"owners", slices.Compact(owners), "repair", w.Repair)
}
