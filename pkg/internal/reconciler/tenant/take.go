package tenant

import (
	"context"
	"errors"
	"time"

	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// takenAgain is how often we try for a name that the spoke's own object has. We watch only our own.
const takenAgain = time.Minute

// take carries out steps, going on past any that fails, and reports whether all are done.
func (p *pass) take(ctx context.Context, steps []provision.Step) (done bool) {
	done = true
	for _, step := range steps {
		if err := p.takeOne(ctx, step); err != nil {
			done = false
			p.report(err)
			p.next = p.next.And(spoke.Retry(err))
		}
	}
	if len(steps) > 0 {
		site, err := p.remote.Site(p.namespace)
		if err != nil {
			p.report(err)
			return false
		}
		p.site = site
	}
	return done
}

func (p *pass) takeOne(ctx context.Context, step provision.Step) error {
	f := step.Target()
	if step.Verb != provision.Create || !p.now.Before(p.taken[f.String()]) {
		if !p.wrote && p.writes.TokensAt(p.now) < 1 {
			return message.New(syncer.ReasonContested,
				"Something on spoke %q keeps changing what is provisioned in namespace %q, so it is mended more slowly.", p.spoke.Name, p.namespace).
				WithFix("Exempt objects with the label %s there.", syncer.LabelProvisioned)
		}
		delete(p.taken, f.String())
		switch err := p.remote.Take(ctx, step); {
		case err == nil:
			if !p.wrote {
				p.writes.AllowN(p.now, 1)
			}
			p.wrote, p.restored = true, false
			logging.FromContext(ctx).Infow("audit", "action", step.Verb, "namespace", p.namespace, "kind", f.Kind, "name", f.Name)
			return nil
		case !errors.Is(err, spoke.ErrExists) || f.Kind == provision.Namespace || f.Kind == provision.LocalQueue:
			return err
		}
		if p.taken == nil {
			p.taken = map[string]time.Time{}
		}
		p.taken[f.String()] = p.now.Add(takenAgain)
	}
	p.say(message.New(syncer.ReasonSpokeOwnDiffers,
		"Spoke %q has its own %s in namespace %q, which is used as it is.", p.spoke.Name, f, p.namespace).
		WithFix("Delete it there to get the hub's."))
	p.at(p.taken[f.String()])
	return nil
}
