package explain

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// States of an object on the spoke that only a user with few rights meets.
const (
	// StateUnknown: the spoke's object could not be read.
	StateUnknown delivery.State = "Unknown"
	// Present: the spoke has the name, but too little of the hub could be read to say whether that serves.
	Present delivery.State = "Present"
)

// evaluate plans the run for one spoke, and finds each object's state there.
func (l *liveRun) evaluate(ctx context.Context, s *spokeView, snapshot plan.Snapshot, run plan.Run, known knowledge) *Run {
	run = *s.Resolve(run)
	r := &Run{}
	p := l.planFor(ctx, s, snapshot, &run, r)
	r.addPlan(p, known)

	onSpoke, cancel := context.WithTimeout(ctx, l.SpokeTimeout)
	defer cancel()
	found := make([]*object.Object, len(p.Items))
	for i, item := range p.Items {
		if item.Verdict == plan.Skip {
			continue
		}
		var err error
		found[i], err = s.client.Objects.Get(onSpoke, object.Key{Namespace: run.Namespace, ID: item.ID})
		if !apierrors.IsNotFound(err) && s.failed("get", item.Kind.Resource(), err) {
			r.Objects[i].OnSpoke = StateUnknown
		}
	}
	alive := s.alive(onSpoke, run.Namespace)
	for i, item := range p.Items {
		if o := &r.Objects[i]; o.OnSpoke != StateUnknown {
			observed := delivery.Observed{HubName: l.hubName(found[i]), Spoke: s.name}
			observed.SetFound(found[i], alive)
			if l.setState(ctx, o, item, s.Owners(), &observed, known); observed.Bypassed {
				r.addMessages(finding.Problem, delivery.Bypass(item.ID, s.name))
			}
		}
	}
	r.Findings = append(r.Findings, s.findings...)
	return r
}

// hubName takes any hub's copy for ours if we do not know our own name.
func (l *liveRun) hubName(found *object.Object) string {
	if found == nil {
		return l.Identity.Name
	}
	return cmp.Or(l.Identity.Name, found.HubName(), "unknown")
}

// alive asks the spoke once about each owner. One that may not be read counts as alive.
func (s *spokeView) alive(ctx context.Context, namespace string) delivery.Alive {
	answers := map[types.UID]bool{}
	return func(owner metav1.OwnerReference) bool {
		if _, asked := answers[owner.UID]; !asked {
			exists, err := s.client.OwnerExists(ctx, namespace, owner)
			answers[owner.UID] = exists || err != nil
		}
		return answers[owner.UID]
	}
}

// setState puts the controller's own evaluation of what was observed into the Object.
func (l *liveRun) setState(ctx context.Context, o *Object, item plan.Item, owners []metav1.OwnerReference,
	observed *delivery.Observed, known knowledge) {
	if observed.Found != nil && !l.readSource(ctx, o, item, observed) {
		o.OnSpoke = Present
		return
	}
	outcome := delivery.Evaluate(item, owners, *observed)
	o.OnSpoke = outcome.State
	if outcome.State == delivery.Skipped {
		return
	} else if outcome.Message.IsZero() {
		o.Finding = nil
		return
	}
	o.Finding = new(fromMessage(finding.Warning, outcome.Message))
	switch {
	case outcome.Served():
	case item.Verdict != plan.Deliver:
		o.Finding.Severity = known.severityOf(item)
	case outcome.State == delivery.Pending && (o.Assumed || !known.wholePolicy):
		o.Finding.Severity, o.Finding.Fix = finding.Unchecked,
			"Or else something that was not read keeps it back. The events say."
	case item.Blocks:
		o.Finding.Severity = finding.Problem
	}
	if outcome.State == delivery.Pending && o.Finding.Fix == "" {
		o.Finding.Fix = "If this lasts, the events say why. If there are none, run `kubectl syncer doctor`."
	}
}

// readSource gets the hub's object if the evaluation needs it, and reports whether enough is known for one.
func (l *liveRun) readSource(ctx context.Context, o *Object, item plan.Item, observed *delivery.Observed) bool {
	if o.Assumed || o.Finding != nil && o.Finding.Severity == finding.Unchecked {
		return false
	}
	if item.Minted {
		return l.observeToken(ctx, item, observed)
	}
	var err error
	if o.Verdict == plan.Deliver {
		observed.Source, err = l.Read(ctx, object.Key{Namespace: l.pr.Namespace, ID: o.ID})
	}
	return !l.unread(err, fmt.Sprintf("get %s", o.ID), "it was not compared with the spoke's")
}

// requests gives what the pre-steps ask for. Until one has started, the spec has to tell.
func (s *spokeView) requests(found *refs.Found, r *Run) []refs.Ref {
	if len(s.PreSteps) == 0 {
		return found.Requests
	}
	var requests []refs.Ref
	for _, preStep := range s.PreSteps {
		own, err := plan.PreStepRequests(preStep.CustomRun)
		r.addInvalid(err)
		// A failed one no longer holds anything up, but what it failed on is the cause that the user is after.
		for i := range own {
			own[i].Optional = preStep.IsSuccessful()
		}
		requests = append(requests, own...)
	}
	return requests
}

func (r *Run) copies() (count int) {
	for _, o := range r.Objects {
		if o.OnSpoke == delivery.Copied {
			count++
		}
	}
	return count
}
