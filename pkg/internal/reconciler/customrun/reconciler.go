package customrun

import (
	"context"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const workers = 8

// Reconciler answers the pre-steps of one cluster. A twin's are answered through
// Answer, in their run's pass. All others are strays, which it answers by itself.
type Reconciler struct {
	hub      *hub.Hub
	preSteps *spoke.PreSteps
	// spoke is nil on the hub.
	spoke *spoke.Spoke
	name  string
	clock clock.PassiveClock
	queue *queue.Queue[types.NamespacedName]
}

// OnSpoke makes the Reconciler of a spoke.
func OnSpoke(h *hub.Hub, s *spoke.Spoke, clock clock.PassiveClock) *Reconciler {
	return &Reconciler{hub: h, preSteps: s.PreSteps, spoke: s, name: s.Name, clock: clock, queue: queue.New[types.NamespacedName]()}
}

// RunOnHub answers the pre-steps of runs that stay on the hub, until the context ends.
func RunOnHub(ctx context.Context, h *hub.Hub, clock clock.PassiveClock) {
	r := &Reconciler{hub: h, clock: clock, queue: queue.New[types.NamespacedName]()}
	r.preSteps = spoke.NewPreSteps("hub", h.Clients.Tekton.TektonV1beta1(), r.EnqueueAll)
	r.preSteps.Listen = r.Enqueue
	routine.All(ctx, r.preSteps.Run, r.Run)
}

// Run answers strays until the context ends.
func (r *Reconciler) Run(ctx context.Context) { r.queue.Run(ctx, workers, r.pass) }

// Enqueue has a pre-step looked at in case it is a stray.
func (r *Reconciler) Enqueue(run *pipelinev1beta1.CustomRun) {
	if !run.IsDone() {
		r.queue.Add(types.NamespacedName{Namespace: run.Namespace, Name: run.Name})
	}
}

// EnqueueAll is Enqueue for every pre-step.
func (r *Reconciler) EnqueueAll() {
	for _, key := range r.preSteps.Keys() {
		r.queue.Add(key)
	}
}

// TwinOf gives the twin, or child of a twin, that a pre-step belongs to. It is nil for a stray.
func (r *Reconciler) TwinOf(run *pipelinev1beta1.CustomRun) *spoke.Twin {
	if r.spoke == nil {
		return nil
	}
	owner := spoke.RunOwner(run)
	if twin := r.spoke.Twins.Get(run.Namespace, owner.Name); twin != nil && twin.UID == owner.UID && twin.Workload != "" {
		return twin
	}
	return nil
}

func (r *Reconciler) pass(ctx context.Context, key types.NamespacedName) queue.Result {
	run := r.preSteps.Get(key.Namespace, key.Name)
	if run == nil || r.preSteps.Err() != nil || r.spoke != nil && r.spoke.Err() != nil || r.TwinOf(run) != nil {
		return queue.Result{}
	}
	var reply Reply
	switch dispatch := spoke.DispatchOf(run); {
	case !dispatch.Dispatched:
		reply = Reply{
			Answer:  delivery.Answer{Signal: delivery.Go, Message: message.New(syncer.ReasonNothingToDeliver, "MultiKueue did not dispatch this run, so there was nothing to deliver.")},
			Results: results(r.name, run.Annotations[keys.GitAuthSecret], nil),
		}
	case r.spoke != nil && r.hub.Claims(dispatch.Origin):
		reply = NotPlaced(r.name)
	default:
		return queue.Result{}
	}
	_, next := r.Answer(ctx, run, reply)
	return next
}

// Answer moves a pre-step on. It gives what the hub run should hear beyond its report: that
// the pre-step timed out or was invalid, or that it cannot be answered.
func (r *Reconciler) Answer(ctx context.Context, run *pipelinev1beta1.CustomRun, reply Reply) (message.Message, queue.Result) {
	timeout := r.hub.Settings().PreStepTimeout
	// Tekton hands the run's own timeout to a task that has none.
	if own := run.Spec.Timeout; own != nil && !r.TwinOf(run).Inherits(run.Labels[pipeline.PipelineTaskLabelKey], own.Duration) {
		timeout = own.Duration
	}
	now := r.clock.Now()
	status, next := advance(run, reply, timeout, now)
	if status == nil {
		return message.Message{}, next
	}
	if err := r.preSteps.SetStatus(ctx, run, status); err != nil {
		return message.Of(err), spoke.Retry(err)
	}
	verdict := status.GetCondition(apis.ConditionSucceeded)
	if verdict.IsUnknown() {
		return message.Message{}, next
	}
	note := message.Message{Reason: syncer.Reason(verdict.Reason), Text: verdict.Message}
	if r.spoke != nil {
		metrics.Spoke(r.name).PreStepEnded(ctx, note.Reason, now.Sub(status.StartTime.Time))
	}
	if note.Reason != reasonTimedOut && note.Reason != syncer.ReasonInvalidRequest {
		note = message.Message{}
	}
	return note, next
}
