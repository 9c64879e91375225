package delivery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// masksExistence are the refusals that a create meets before the API server sees whether the name is taken.
var masksExistence = []syncer.Reason{syncer.ReasonQuotaExceeded, syncer.ReasonSpokeRejected, syncer.ReasonSpokeForbidden}

// take carries out a step. The caller holds the lock.
func (c *Courier) take(ctx context.Context, p *parcel, s step) (queue.Result, error) {
	if s.action == "" {
		return queue.Result{After: s.wait}, nil
	}
	if s.repair && p.limiter(s).TokensAt(c.clock.Now()) < 1 {
		return queue.Result{}, message.New(syncer.ReasonContested,
			"Something on spoke %q keeps undoing our writes, so they are slowed down.", p.Spoke).
			WithFix("Have GitOps tools and webhooks there leave it, and its links, alone.")
	}
	var made *object.Object
	var err error
	watch := p.watch
	c.unlocked(func() { made, err = c.write(ctx, s, watch) })

	if errors.Is(err, errOwned) {
		return queue.After(time.Minute), nil
	}
	if note, told := errors.AsType[message.Message](err); errors.Is(err, spoke.ErrExists) || told && s.action == actionCreate && slices.Contains(masksExistence, note.Reason) {
		p.taken = true
	}
	if err != nil {
		return queue.Result{}, err
	}
	c.record(ctx, p, s, made)
	// Our own writes raise no news, and a webhook may have changed what was written.
	return queue.After(0), nil
}

// limiter slows repairs, so that a fight with a tool on the spoke costs little. An
// account of the spoke's own is that tool's by right, so there we give way sooner.
func (p *parcel) limiter(s step) *rate.Limiter {
	if p.repairs == nil {
		p.repairs = rate.NewLimiter(rate.Every(10*time.Second), 10)
		if s.action == actionLink {
			p.repairs = rate.NewLimiter(rate.Every(10*time.Minute), 3)
		}
	}
	return p.repairs
}

var errOwned = errors.New("the copy has an owner that the caches do not show")

func (c *Courier) write(ctx context.Context, s step, watch *spoke.NameWatch) (*object.Object, error) {
	switch s.action {
	case actionUpdate, actionAdopt, actionLink:
		return c.spoke.Update(ctx, s.wanted, watch)
	case actionSweep:
		for _, owner := range s.found.OwnerReferences {
			if exists, err := c.spoke.OwnerExists(ctx, s.found.Namespace, owner); err != nil {
				return nil, err
			} else if exists {
				return nil, errOwned
			}
		}
	}
	if s.found != nil {
		if err := c.spoke.Delete(ctx, s.found, watch); err != nil {
			return nil, err
		}
	}
	if s.wanted == nil {
		return nil, nil
	}
	fresh := *s.wanted
	fresh.ObjectMeta = metav1.ObjectMeta{
		Namespace: fresh.Namespace, Name: fresh.Name, Labels: fresh.Labels, Annotations: fresh.Annotations, OwnerReferences: fresh.OwnerReferences,
	}
	return c.spoke.Create(ctx, &fresh, watch)
}

// record notes a write that succeeded, and gives it its line in the audit log.
func (c *Courier) record(ctx context.Context, p *parcel, s step, made *object.Object) {
	if made != nil && s.action != actionLink {
		p.Made = made.UID
	}
	p.applied, p.stamped = cmp.Or(s.source, p.applied), s.tenure
	for _, link := range s.links {
		if p.placed == nil {
			p.placed = map[object.Link]bool{}
		}
		p.placed[link] = true
	}
	if s.repair {
		p.limiter(s).AllowN(c.clock.Now(), 1)
		c.metrics.Repaired(ctx, p.key.Kind)
	}
	if s.action == actionSweep {
		c.metrics.Swept(ctx, p.key.Kind)
	}
	c.metrics.Wrote(ctx, p.key.Kind, string(s.action))

	var owners []string
	for _, o := range []*object.Object{s.wanted, s.found} {
		for i := 0; o != nil && i < len(o.OwnerReferences); i++ {
			owners = append(owners, o.OwnerReferences[i].Name)
		}
	}
	slices.Sort(owners)
	logging.FromContext(ctx).Infow("audit", "action", s.action, "namespace", p.key.Namespace, "kind", p.key.Kind, "name", p.key.Name,
		"owners", slices.Compact(owners), "repair", s.repair)
}
