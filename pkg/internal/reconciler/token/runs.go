package token

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// tokenItem gives the item that is to hold a minted token, or nil.
func tokenItem(p *plan.Plan) *plan.Item {
	if p == nil {
		return nil
	}
	if i := slices.IndexFunc(p.Items, func(item plan.Item) bool { return item.Token != nil }); i >= 0 {
		return &p.Items[i]
	}
	return nil
}

// Grant completes a plan that has just been made, with the version of the run's token or the reason why it has none.
func (r *Reconciler) Grant(run types.NamespacedName, p *plan.Plan) {
	item := tokenItem(p)
	if item == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch o := r.offer(r.runs[run], item.Token); {
	// A run that has a token keeps getting new ones if the hub's Secret goes.
	case o.token != nil:
		item.Verdict, item.Version, item.Message = plan.Deliver, o.token.Version(), message.Message{}
	case item.Verdict == plan.Deliver && !o.failure.IsZero():
		item.Version, item.Message = gittoken.Unobtainable, o.failure.Prefix("%s waits for %s.", item.ID, item.Token)
	}
}

// offer needs the lock. The run may be nil.
func (r *Reconciler) offer(s *runState, request *gittoken.Request) offer {
	switch {
	case s == nil || r.holder(s.secret) == nil:
		return offer{}
	case r.holder(s.secret) != s:
		return offer{failure: message.New(syncer.ReasonConflict, "On spoke %q it holds another run's.", r.spoke.Name).
			WithFix("Delivery follows when that run has ended.")}
	default:
		return offer{s.lease.Serving(request, time.Now()), s.lease.Failure()}
	}
}

// Observe is the sink that learns which runs need a token. It warns of one that cannot be renewed.
func (r *Reconciler) Observe(_ context.Context, status *runstatus.RunStatus) (feedback runstatus.Feedback) {
	item := tokenItem(status.Plan)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.runs[status.Key]
	if item != nil {
		s = r.track(status.Key, object.Key{Namespace: status.Key.Namespace, ID: item.ID})
		s.request, s.sourceIsOnHub = item.Token, item.Verdict == plan.Deliver
		s.stay = ptr.Deref(status.OnSpoke.Workload, spoke.Workload{}).UID
		run := types.NamespacedName{Namespace: status.Run.Namespace, Name: status.Run.Name}
		s.owner = gittoken.Owner{Hub: r.hub.Name, Run: run, UID: status.Run.UID}
	}
	if s == nil {
		return feedback
	}
	// An item can be kept and yet have no request, while its Repository cannot be decoded.
	s.active = status.Stage == runstatus.Active && item != nil
	if status.Plan != nil {
		judged, _ := status.Plan.Item(s.secret.ID)
		s.withheld = !judged.Minted || !judged.Permitted()
	}
	r.queue.Add(s.key)
	if o := r.offer(s, s.request); s.active && o.token != nil && !o.failure.IsZero() {
		warning := o.failure.Prefix("The token in %s ends at %s, and cannot be renewed.",
			s.secret.ID, o.token.Expires.UTC().Format(time.RFC3339))
		feedback.Warnings = append(feedback.Warnings, warning)
	}
	return feedback
}

// serving gives the token that a Secret's copy is to hold, or nil.
func (r *Reconciler) serving(secret object.Key) (*gittoken.Token, gittoken.Stamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.holder(secret); s != nil {
		return s.lease.Serving(s.request, time.Now()), s.stamp
	}
	return nil, gittoken.Stamp{}
}

// Version and Read make the tokens a source of copies.
func (r *Reconciler) Version(secret object.Key) string {
	if token, _ := r.serving(secret); token != nil {
		return token.Version()
	}
	return ""
}

// Read hands use the Secret that holds the token, if there is one. It makes no request.
func (r *Reconciler) Read(_ context.Context, secret object.Key, use func(*object.Object)) error {
	if token, stamp := r.serving(secret); token != nil {
		use(token.Secret(secret, stamp))
	}
	return nil
}

// Values gives the tokens that the run with that hub Workload has had on this spoke, replaced and revoked ones
// too, and whether those are known to be all. They are kept while the spoke has the twin.
func (r *Reconciler) Values(run types.NamespacedName) (values []string, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.runs[run]
	if s == nil {
		return nil, true
	}
	values, complete = s.lease.Values()
	return values, complete && s.resumed
}
