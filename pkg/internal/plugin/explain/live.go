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
	// SpokeTimeout bounds each read of a spoke.
	SpokeTimeout time.Duration
	// OwnAccess has the user's own credentials for some spokes, by name. The rest are reached with the controller's.
	OwnAccess map[string]*rest.Config
}

// liveRun gathers what can be read about one run on a hub.
type liveRun struct {
	*installation.Installation
	LiveOptions
	pr  *pipelinev1.PipelineRun
	out *Run
	// blind is true once a read of the hub has failed.
	blind bool
}

// Live explains a run on a hub. It needs only the right to get that run, and says what else it could not read.
func Live(ctx context.Context, in *installation.Installation, options LiveOptions) (*Report, error) {
	pr, err := in.Tekton.TektonV1().PipelineRuns(options.Namespace).Get(ctx, options.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot get the run in namespace %q: %w", options.Namespace, err)
	}
	l := &liveRun{Installation: in, LiveOptions: options, pr: pr}
	l.out = &Run{Namespace: pr.Namespace, Name: pr.Name, Objects: []Object{}}
	l.out.Place = l.locate(ctx)
	if l.out.Place.Stage != NotDispatched {
		l.explainDispatched(ctx)
	}
	l.out.checkPreSteps(cmp.Or(pr.Spec.PipelineSpec, pr.Status.PipelineSpec))
	l.readEvents(ctx)
	if pr.Status.GetCondition(apis.ConditionSucceeded).IsTrue() {
		l.out.downgradeProblems()
	}
	return newReport([]*Run{l.out}, nil), ctx.Err()
}

func (l *liveRun) explainObjects(ctx context.Context) {
	run := plan.RunOf(l.pr)
	snapshot, known := l.snapshot(ctx, run)
	l.out.Fork, run.Followed = run.Fork, l.follow(ctx, snapshot, run, known)

	var best *Run
	for _, s := range l.readSpokes(ctx) {
		if s.client != nil {
			defer s.client.Close()
		}
		if !s.expectsCopies() {
			continue
		}
		// Of several candidate spokes that are held, one gets the copies.
		if result := l.evaluate(ctx, s, snapshot, *run, known); best == nil || result.copies() > best.copies() {
			best, l.out.Place.Spoke = result, s.name
		}
	}
	if best == nil {
		best = &Run{}
		best.addPlan(plan.For(snapshot, run, run.Found().Requests, l.out.Place.Spoke), known)
	}
	l.out.Objects, l.out.Findings = best.Objects, append(l.out.Findings, best.Findings...)
}

// downgradeProblems is for a run that succeeded: what the hub would refuse now did not stop it.
func (r *Run) downgradeProblems() {
	for _, o := range r.Objects {
		if o.Finding != nil && o.Finding.Severity == finding.Problem {
			o.Finding.Severity = finding.Warning
		}
	}
}
