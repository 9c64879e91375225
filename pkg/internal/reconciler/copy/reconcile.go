package copy

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// claimsRecheck is how soon to look again at something that waits for other runs' claims.
const claimsRecheck = time.Second

// masksExistence are the refusals that a create meets before the API server sees whether the name is taken.
var masksExistence = []syncer.Reason{syncer.ReasonQuotaExceeded, syncer.ReasonSpokeRejected, syncer.ReasonSpokeForbidden}

// decision is a write, and the name's watch as it was then.
type decision struct {
	delivery.Write
	watch *spoke.NameWatch
}

// reconcile is one pass over one name. Claims may change between its stages; if they do, the name gets another pass.
func (r *Reconciler) reconcile(ctx context.Context, key object.Key) queue.Result {
	// Whatever restores a cache queues every name again.
	if r.hub.Err() != nil || r.spoke.Err() != nil {
		return queue.Result{}
	}
	if key == keyAll {
		r.enqueueAll()
		return queue.Result{}
	}
	var d decision
	var made *object.Object
	read, err := r.readSource(ctx, key)
	if err == nil {
		d = r.decide(ctx, key, read)
		made, err = r.write(ctx, key, d)
	}
	return r.conclude(ctx, key, d, made, err)
}

// source is a hub object as its copies get it.
type source struct {
	object *object.Object
	expiry expiry.Finding
}

// readSource fetches the source, if we lack the version that the hub has now and some claim was granted that.
func (r *Reconciler) readSource(ctx context.Context, key object.Key) (*source, error) {
	if !r.needsRead(ctx, key) {
		return nil, nil
	}
	read, err := r.hub.Read(ctx, key)
	if read == nil {
		return nil, err
	}
	return &source{delivery.Portable(read), delivery.ExpiryOf(read)}, nil
}

func (r *Reconciler) needsRead(ctx context.Context, key object.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, current := r.state(key), r.hub.Source(key)
	if r.observe(ctx, s) != nil || current == nil {
		return false
	}
	return s.claims.Grants(current.Version) && (s.Source == nil || s.Source.ResourceVersion != current.Version)
}

func (r *Reconciler) decide(ctx context.Context, key object.Key, read *source) decision {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.state(key)
	if read != nil {
		s.Source, s.Expiry = read.object, read.expiry
	}
	if r.observe(ctx, s) != nil {
		return decision{}
	}
	in := delivery.Input{
		ID: key.ID, Observed: s.Observed, Alive: r.alive(s), Claims: &s.claims, ByOwner: r.byOwner, History: s.history, Now: time.Now(),
	}
	if tenant := r.claimants[types.NamespacedName{Namespace: key.Namespace}]; tenant != nil {
		in.Tenant = &tenant.Claimant
	}
	// A later version than the plans have seen may have gained a `deny`, and so may one that the cache has not.
	current := r.hub.Source(key)
	if current == nil || s.Source == nil || s.Source.ResourceVersion != current.Version || !s.claims.Grants(current.Version) {
		in.Source = nil
	}
	write := delivery.Next(in)
	// To find this out takes a look at every run in the namespace, and few decisions depend on it.
	if write.NeedsAllClaims && r.allClaimed(key.Namespace) {
		in.AllClaimed = true
		write = delivery.Next(in)
	}
	if write.Action == "" {
		s.history = write.History
	}
	return decision{write, s.watch}
}

// conclude records how the pass went, notifies the claimants, and says when the next pass is due.
func (r *Reconciler) conclude(ctx context.Context, key object.Key, d decision, made *object.Object, err error) queue.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, result := r.state(key), queue.Retry(err)
	switch {
	case errors.Is(err, errOwned):
		result, err = queue.After(time.Minute), nil
	case errors.Is(err, spoke.ErrExists), d.Action == delivery.Create && slices.Contains(masksExistence, message.Of(err).Reason):
		s.taken = true
	case err != nil:
	case d.Action != "":
		if made != nil && d.Action != delivery.Link {
			s.Made = made.UID
		}
		// Our own writes raise no change, and a webhook may have altered what was written.
		s.history, result = d.History, queue.After(0)
	case d.NeedsAllClaims:
		result = queue.After(claimsRecheck)
	default:
		result.After = d.After
	}
	observeErr := r.observe(ctx, s)
	if err != nil || observeErr == nil || d.Action != "" {
		s.setFailure(err)
	}
	if observeErr != nil {
		s.setFailure(observeErr)
	} else if errors.Is(err, spoke.ErrExists) && s.Found != nil {
		result = queue.After(0)
	}
	r.notify(s)
	r.forgetIfIdle(s)
	return result
}
