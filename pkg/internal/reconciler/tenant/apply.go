package tenant

import (
	"context"
	"errors"
	"time"

	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// takenAgain is how often we try for a name that the spoke's own object has. We watch only our own.
const takenAgain = time.Minute

// apply carries out steps, going on past any that fails, and reports whether all are done.
func (p *pass) apply(ctx context.Context, steps []provision.Step) (done bool) {
	done = true
	for _, step := range steps {
		if err := p.applyStep(ctx, step); err != nil {
			done = false
			p.addError(err)
			p.next = p.next.And(queue.Retry(err))
		}
	}
	if len(steps) > 0 {
		observed, err := p.remote.Observe(p.namespace)
		if err != nil {
			p.addError(err)
			return false
		}
		p.observed = observed
	}
	return done
}

func (p *pass) applyStep(ctx context.Context, step provision.Step) error {
	f := step.Target()
	if step.Verb != provision.Create || !p.now.Before(p.taken[f.String()]) {
		if !p.wrote && p.writes.TokensAt(p.now) < 1 {
			return message.New(syncer.ReasonContested,
				"Something on spoke %q keeps changing what is provisioned in namespace %q, so it is repaired more slowly.", p.spoke.Name, p.namespace).
				WithFix("Exempt objects with the label %s there.", syncer.LabelProvisioned)
		}
		delete(p.taken, f.String())
		switch err := p.remote.Apply(ctx, step); {
		case err == nil:
			if !p.wrote {
				p.writes.AllowN(p.now, 1)
			}
			p.wrote, p.restored = true, false
			logging.FromContext(ctx).Infow("audit", "action", step.Verb, "namespace", p.namespace, "kind", f.Kind, "name", f.Name)
			return nil
		case !errors.Is(err, spoke.ErrExists) || f.Kind == object.Namespace || f.Kind == object.LocalQueue:
			return err
		}
		if p.taken == nil {
			p.taken = map[string]time.Time{}
		}
		p.taken[f.String()] = p.now.Add(takenAgain)
	}
	p.addMessage(message.New(syncer.ReasonSpokeOwnDiffers,
		"Spoke %q has its own %s in namespace %q, which is used as it is.", p.spoke.Name, f, p.namespace).
		WithFix("Delete it there to get the hub's."))
	p.requeueAt(p.taken[f.String()])
	return nil
}
