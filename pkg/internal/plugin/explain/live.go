package explain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/installation"
)

// LiveOptions says which run to explain, and how to reach its spoke.
type LiveOptions struct {
	Namespace, Name string
	// SpokeTimeout bounds each look at a spoke.
	SpokeTimeout time.Duration
	// OwnAccess has the user's own credentials for some spokes, by name. The rest are reached with the controller's.
	OwnAccess map[string]*rest.Config
}

// inquiry gathers what can be read about one run on a hub.
type inquiry struct {
	*installation.Installation
	LiveOptions
	pr  *pipelinev1.PipelineRun
	out *Run
}

// Live explains a run on a hub. It needs only the right to get that run, and says what else it could not read.
func Live(ctx context.Context, in *installation.Installation, options LiveOptions) (*Report, error) {
	pr, err := in.Tekton.TektonV1().PipelineRuns(options.Namespace).Get(ctx, options.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot get the run in namespace %q: %w", options.Namespace, err)
	}
	q := &inquiry{Installation: in, LiveOptions: options, pr: pr, out: &Run{Namespace: pr.Namespace, Name: pr.Name, Objects: []Object{}}}
	q.out.Place = q.locate(ctx)
	if q.out.Place.Stage != NotDispatched {
		q.explainObjects(ctx)
	}
	q.out.checkPreSteps(cmp.Or(pr.Spec.PipelineSpec, pr.Status.PipelineSpec))
	q.readEvents(ctx)
	if pr.Status.GetCondition(apis.ConditionSucceeded).IsTrue() {
		q.out.forgive()
	}
	return newReport([]*Run{q.out}, nil), ctx.Err()
}

func (q *inquiry) explainObjects(ctx context.Context) {
	run := plan.RunOf(q.pr)
	snapshot, known := q.snapshot(ctx, run)
	q.out.Fork = run.Fork

	sights := q.look(ctx)
	var best *Run
	for _, s := range sights {
		defer s.close()
		if !s.expectsCopies() {
			continue
		}
		// Of several nominees that are held, one gets the copies.
		if judged := q.judge(ctx, s, snapshot, *run, known); best == nil || judged.copies() > best.copies() {
			best, q.out.Place.Spoke = judged, s.name
		}
	}
	if best == nil {
		best = &Run{}
		best.addPlan(plan.For(snapshot, run, cmp.Or(run.Resolved, &run.Spec).Requests, q.out.Place.Spoke), known)
	}
	q.out.Objects, q.out.Findings = best.Objects, append(q.out.Findings, best.Findings...)
}

// forgive is for a run that succeeded: what the hub would refuse now did not stop it.
func (r *Run) forgive() {
	for _, o := range r.Objects {
		if o.Finding != nil && o.Finding.Severity == finding.Problem {
			o.Finding.Severity = finding.Warning
		}
	}
}
