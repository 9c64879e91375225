package copy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// maxIdleWatches bounds the names that are watched only to spare a run a needless warning.
const maxIdleWatches = 256

// copyState is all that we know of one name. The Reconciler's lock guards it, and every function here needs that lock.
type copyState struct {
	key object.Key
	delivery.View
	// notified is the View that the claimants last heard of.
	notified delivery.View
	claims   delivery.Claims
	history  delivery.History
	gitAuth  bool
	// linked is true while the spoke's own account may have links of ours.
	linked bool
	// taken is true once a create has shown that the name may be in use.
	taken bool
	// watch follows the name while it is not known to be our copy's.
	watch *spoke.NameWatch
}

func (r *Reconciler) state(key object.Key) *copyState {
	s := r.states[key]
	if s == nil {
		s = &copyState{key: key}
		s.HubName, s.Spoke = r.spoke.HubName, r.spoke.Name
		r.states[key] = s
	}
	return s
}

func (s *copyState) setClaim(claimant *delivery.Claimant, claim *delivery.ItemClaim) {
	s.claims.Set(claimant, claim)
	if claim == nil {
		return
	}
	s.gitAuth = s.gitAuth || claim.Item.GitAuth
	if claim.SeeksOwn() && s.watch == nil && s.Found == nil {
		s.Probed = false
	}
}

// setFailure records an error that a user should hear of. Lost races and filling caches are none.
func (s *copyState) setFailure(err error) {
	if failure := message.Lasting(err); err == nil || !failure.IsZero() {
		s.Failure = failure
	}
}

// report gives a claimant its outcome. If that is by a View that the others have not
// heard of, the next notification must not be skipped even if the View changes back.
func (s *copyState) report(claimant *delivery.Claimant, claim *delivery.ItemClaim) delivery.Outcome {
	if s.View != s.notified {
		s.notified = delivery.View{}
	}
	claim.Reported = s.Outcome(claimant, claim)
	claim.Served = claim.Served || claim.Active && claim.Reported.State == delivery.Copied
	return claim.Reported
}

// notify tells of the claimants whose outcomes have changed.
func (r *Reconciler) notify(s *copyState) {
	if s.View == s.notified {
		return
	}
	s.notified = s.View
	for claimant, claim := range s.claims.All {
		now, before := s.Outcome(claimant, claim), claim.Reported
		if claim.Active && (now.State != before.State || now.Message != before.Message || now.Expiry != before.Expiry) {
			r.Broadcast(claimant.Name)
		}
	}
}

// observe finds out what has the name. Our copies are all cached; anything else takes a watch of its own.
func (r *Reconciler) observe(ctx context.Context, s *copyState) error {
	found, err := r.spoke.Copy(s.key)
	switch {
	case err != nil:
	case found != nil || !r.needsWatch(s):
		r.stopWatch(s)
		s.taken = false
	default:
		if s.watch == nil {
			s.watch = r.spoke.WatchName(ctx, s.key)
			r.watches++
		}
		if found, err = s.watch.Get(); err == nil {
			s.linked = delivery.HasLinksOf(found, s.HubName)
		}
	}
	s.Probed, s.Known = err == nil, err == nil
	s.SetFound(found, r.alive(s))
	return err
}

// observeCached is observe without starting a watch. A run is evaluated on the caches as
// they are, not as the name's last pass saw them, which may have been before an outage.
func (r *Reconciler) observeCached(s *copyState) {
	found, err := r.spoke.Copy(s.key)
	if found == nil && err == nil && s.watch != nil {
		found, err = s.watch.Get()
	}
	s.Known = err == nil
	s.SetFound(found, r.alive(s))
}

func (r *Reconciler) alive(s *copyState) delivery.Alive {
	return func(owner metav1.OwnerReference) bool { return r.spoke.Alive(s.key.Namespace, owner) }
}

func (r *Reconciler) needsWatch(s *copyState) bool {
	mayBeForeign := s.taken || s.key.ID == object.DefaultAccount
	affordable := s.watch != nil || r.watches < maxIdleWatches
	return s.linked || s.claims.Any(func(_ *delivery.Claimant, claim *delivery.ItemClaim) bool {
		return mayBeForeign && claim.Active && claim.Item.Permitted() || claim.SeeksOwn() && (claim.Item.Blocks || affordable)
	})
}

func (r *Reconciler) stopWatch(s *copyState) {
	if s.watch != nil {
		s.watch.Stop()
		s.watch = nil
		r.watches--
	}
}

// forgetIfIdle lets go of a name that there is no more to know about.
func (r *Reconciler) forgetIfIdle(s *copyState) {
	if len(s.claims.All) > 0 {
		return
	}
	s.Source, s.Expiry, s.history = nil, expiry.Finding{}, s.history.WithoutSource()
	labelled := s.Found != nil && s.Found.HubName() == s.HubName
	if s.Known && !s.linked && !labelled {
		r.stopWatch(s)
		delete(r.states, s.key)
	}
}
