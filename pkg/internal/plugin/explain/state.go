package explain

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/customrun"
)

// States of an object on the spoke that only a user with few rights meets.
const (
	// StateUnknown: the spoke's object could not be read.
	StateUnknown delivery.State = "Unknown"
	// Present: the spoke has the name, but too little of the hub could be read to say whether that serves.
	Present delivery.State = "Present"
)

// judge plans the run for one spoke, and finds how each object stands there.
func (q *inquiry) judge(ctx context.Context, s *sight, snapshot plan.Snapshot, run plan.Run, known knowledge) *Run {
	var owners []metav1.OwnerReference
	if s.twin != nil {
		owners, run.Resolved = append(owners, s.twin.Owner()), cmp.Or(s.twin.Resolved, run.Resolved)
	}
	if s.workload != nil {
		owners = append(owners, s.workload.Owner())
	}
	r := &Run{}
	p := plan.For(snapshot, &run, s.requests(cmp.Or(run.Resolved, &run.Spec), r), s.name)
	r.addPlan(p, known)

	onSpoke, cancel := context.WithTimeout(ctx, q.SpokeTimeout)
	defer cancel()
	found := make([]*object.Object, len(p.Items))
	for i, item := range p.Items {
		if item.Verdict == plan.Skip {
			continue
		}
		typed, err := s.clients.Kube.CoreV1().RESTClient().Get().Namespace(run.Namespace).Resource(item.Kind.Resource()).Name(item.Name).Do(onSpoke).Get()
		if !apierrors.IsNotFound(err) && s.failed("get", item.Kind.Resource(), err) {
			r.Objects[i].OnSpoke = StateUnknown
		} else if err == nil {
			found[i] = object.From(typed)
		}
	}
	for i, item := range p.Items {
		if o := &r.Objects[i]; o.OnSpoke != StateUnknown {
			q.stand(ctx, o, item, owners, delivery.Facts{Hub: q.Identity.Name, Spoke: s.name, Found: found[i]}, known)
		}
	}
	r.Findings = append(r.Findings, s.findings...)
	return r
}

// stand completes the facts, and puts the controller's judgement of them into the Object.
func (q *inquiry) stand(ctx context.Context, o *Object, item plan.Item, owners []metav1.OwnerReference, facts delivery.Facts, known knowledge) {
	if found := facts.Found; found != nil {
		// Not knowing our own name, we take any hub's copy for ours.
		facts.Hub = cmp.Or(facts.Hub, found.Labels[syncer.LabelHub], "unknown")
		facts.Shared = len(found.OwnerReferences) >= delivery.EnoughOwners
		if !q.readSource(ctx, o, &facts) {
			o.OnSpoke = Present
			return
		}
	}
	outcome := delivery.Judge(item, owners, facts)
	if o.OnSpoke = outcome.State; outcome.State == delivery.Skipped {
		return
	}
	if o.Finding = nil; outcome.Note.Reason == "" {
		return
	}
	o.Finding = new(fromNote(finding.Warning, outcome.Note))
	switch {
	case outcome.Served():
	case item.Verdict != plan.Deliver:
		o.Finding.Severity = known.severityOf(item)
	case outcome.State == delivery.Pending && (o.Assumed || !known.wholePolicy):
		o.Finding.Severity, o.Finding.Fix = finding.Unchecked, "Or else something that was not read keeps it back. The events say."
	case item.Blocks:
		o.Finding.Severity = finding.Problem
	}
	if outcome.State == delivery.Pending && o.Finding.Fix == "" {
		o.Finding.Fix = "If this lasts, the events say why. If there are none, run `kubectl syncer doctor`."
	}
}

// readSource gets the hub's object if the judgement needs it, and reports whether enough is known for one.
func (q *inquiry) readSource(ctx context.Context, o *Object, facts *delivery.Facts) bool {
	if o.Assumed || o.Finding != nil && o.Finding.Severity == finding.Unchecked {
		return false
	}
	var err error
	if o.Verdict == plan.Deliver {
		facts.Source, err = q.Reader().Read(ctx, object.Key{Namespace: q.pr.Namespace, ID: o.ID})
	}
	return !q.unread(err, fmt.Sprintf("get %s", o.ID), "it was not compared with the spoke's")
}

// requests gives what the pre-steps ask for. Until one has started, the spec has to tell.
func (s *sight) requests(found *refs.Found, r *Run) []refs.Ref {
	if len(s.preSteps) == 0 {
		return found.Requests
	}
	var requests []refs.Ref
	for _, preStep := range s.preSteps {
		own, err := customrun.Requests(preStep)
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
