package tenant

import (
	"context"
	"errors"
	"maps"
	"time"

	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const (
	// takenAgain is how often we try for a name that the spoke's own object has. We watch only our own.
	takenAgain = time.Minute
	// answerPatience is longer than an API server works on a request.
	answerPatience = 90 * time.Second
)

// resourceState is what the last write of one resource showed.
type resourceState struct {
	step provision.Step
	at   time.Time
	// taken is true if the spoke's own object has the name, and unanswered if the write may have been made.
	taken, unanswered bool
	// futile is true if the write was an update that a webhook undid, so that it changed nothing.
	futile bool
}

func (p *pass) remember(state resourceState) {
	if p.resources == nil {
		p.resources = map[object.ID]*resourceState{}
	}
	state.at = p.now
	p.resources[state.step.Target().Key().ID] = &state
}

// forgetResources drops what no longer holds.
func (p *pass) forgetResources() {
	maps.DeleteFunc(p.resources, func(id object.ID, last *resourceState) bool {
		if last.futile {
			return p.observed.Namespace != nil && p.observed.Get(id.Kind, id.Name) == nil
		}
		return p.now.Sub(last.at) > answerPatience
	})
}

// confirmWrites gives each write whose answer was lost its audit line, once the spoke shows that it was made.
func (p *pass) confirmWrites(ctx context.Context) {
	for id, last := range p.resources {
		if last.unanswered && p.observed.Shows(last.step) {
			p.audit(ctx, last.step, "answered", false)
			delete(p.resources, id)
		}
	}
}

func (p *pass) audit(ctx context.Context, step provision.Step, remarks ...any) {
	fields := []any{"action", step.Verb, "namespace", p.namespace, "kind", step.Target().Kind, "name", step.Target().Name}
	logging.FromContext(ctx).Infow("audit", append(fields, remarks...)...)
}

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
	switch last := p.resources[f.Key().ID]; {
	case last == nil:
	case last.futile && step.Repeats(last.step):
		return nil
	case last.taken && step.Verb == provision.Create && p.now.Before(last.at.Add(takenAgain)):
		p.reportTaken(f, last.at)
		return nil
	}
	if !p.wrote && p.writes.TokensAt(p.now) < 1 {
		return message.New(syncer.ReasonContested,
			"Something on spoke %q keeps changing what is provisioned in namespace %q, so it is repaired more slowly.",
			p.spoke.Name, p.namespace).
			WithFix("Exempt objects with the label %s there.", syncer.LabelProvisioned)
	}
	err := p.remote.Apply(ctx, step)
	switch {
	case err == nil:
		p.recordWrite(ctx, step)
	case spoke.Unanswered(err):
		p.remember(resourceState{step: step, unanswered: true})
	case errors.Is(err, spoke.ErrExists) && f.Kind != object.Namespace && f.Kind != object.LocalQueue:
		// It may be our own, whose answer was lost. The watch will tell.
		if last := p.resources[f.Key().ID]; last == nil || !last.unanswered {
			p.remember(resourceState{step: step, taken: true})
			p.reportTaken(f, p.now)
			return nil
		}
	}
	return err
}

func (p *pass) recordWrite(ctx context.Context, step provision.Step) {
	if !p.wrote {
		p.writes.AllowN(p.now, 1)
	}
	p.wrote, p.restored = true, false
	p.audit(ctx, step)
	delete(p.resources, step.Target().Key().ID)
	if after, err := p.remote.Observe(p.namespace); err == nil && after.Ignored(step) {
		p.remember(resourceState{step: step, futile: true})
	}
}

func (p *pass) reportTaken(f *object.Object, at time.Time) {
	p.addMessage(message.New(syncer.ReasonSpokeOwnDiffers,
		"Spoke %q has its own %s in namespace %q, which is used as it is.", p.spoke.Name, f, p.namespace).
		WithFix("Delete it there to get the hub's."))
	p.requeueAt(at.Add(takenAgain))
}
