package pipelinerun

import (
	"context"
	"slices"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// stops go from the gentlest to the hardest. A twin is never eased.
var stops = []pipelinev1.PipelineRunSpecStatus{
	pipelinev1.PipelineRunSpecStatusStoppedRunFinally,
	pipelinev1.PipelineRunSpecStatusCancelledRunFinally,
	pipelinev1.PipelineRunSpecStatusCancelled,
}

// forwardCancel gives the twin the stop that a user set on the hub, or that ends a run which the hold refused.
func (p *pass) forwardCancel(ctx context.Context) {
	if p.run == nil || !p.running() {
		return
	}
	stop := p.run.Stop
	switch {
	case p.checks.Refused:
		stop = pipelinev1.PipelineRunSpecStatusCancelled
	case p.Hub.Err() != nil || !p.Hub.Settings().ForwardCancel:
		return
	}
	if slices.Index(stops, stop) <= slices.Index(stops, p.twin.Stop) {
		return
	}
	err := p.Spoke.StopTwin(ctx, p.twin, stop)
	if err == nil && !p.checks.Refused {
		p.news.remark(message.New(syncer.ReasonCancelForwarded, "Set %s on the twin on spoke %q.", stop, p.Spoke.Name))
	}
	p.heed(message.Of(err), spoke.Retry(err))
}
