package pipelinerun

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/customrun"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/hold"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// refusedRecheck is how often a refused plan is made again. One that is past a limit
// names none of its sources, so it would not hear that some have gone.
const refusedRecheck = 30 * time.Second

// pass is one look at one run. It gathers what the hub run is to hear, and when to look again.
type pass struct {
	*Reconciler
	sight
	memo *memo
	news news
	next queue.Result
}

func (r *Reconciler) pass(ctx context.Context, key types.NamespacedName) queue.Result {
	p := &pass{Reconciler: r, memo: r.remember(key)}
	p.sight = r.look(key)
	if err := r.Spoke.Err(); err != nil {
		p.suspend(err)
		return p.announce(ctx)
	}
	p.forwardCancel(ctx)
	switch hubErr := r.Hub.Err(); {
	case p.run != nil && p.concerned():
		p.serve(ctx)
	case hubErr != nil:
		p.stall(ctx, hubErr)
	default:
		p.withoutRun(ctx)
	}
	if !p.placed && len(p.family) == 0 && p.onSpoke == nil && !p.next.Backoff {
		r.forget(key)
		return queue.Result{}
	}
	return p.announce(ctx)
}

// concerned is false for a mere nominee without a hold, which needs no plan.
func (p *pass) concerned() bool {
	return p.placed || len(p.family) > 0 || p.checks.Waiting || p.checks.Released || p.Hub.Choice(p.workload) != nil
}

// serve is for a run that the hub has: snapshot, plan, deliver, answer.
func (p *pass) serve(ctx context.Context) {
	changes := p.sourceChanges.Load()
	planned, err := p.plan(ctx)
	if err != nil {
		p.stall(ctx, err)
		return
	}
	cancelled := p.run.Stop == pipelinev1.PipelineRunSpecStatusCancelled
	turn, next := p.Hold.Turn(ctx, p.workload, p.checks, planned.Barred == nil && !cancelled)
	p.next = p.next.And(next)
	active := turn == hold.Ours || p.placed && p.running()

	claim := delivery.Claim{Plan: planned, Owners: p.owners(), Frozen: !active, Partial: p.Spoke.PreSteps.Err() != nil || planned.Unresolved}
	if turn == hold.Theirs && p.twin == nil {
		claim.Plan, claim.Partial = &plan.Plan{}, false
	}
	report := p.Courier.Deliver(p.key, claim)
	p.followGlobs(p.key, planned.Policy)
	if p.sourceChanges.Load() != changes {
		p.next = p.next.And(queue.After(0))
	} else if len(planned.Refusals) > 0 {
		p.next = p.next.And(queue.After(refusedRecheck))
	}

	reply := customrun.NotPlaced(p.Spoke.Name)
	switch {
	case active:
		p.read(report)
		reply = customrun.ReplyTo(report)
	case p.placed && p.twin == nil:
		p.news.state = &delivery.Answer{Message: message.New(syncer.ReasonTwinMissing,
			"Spoke %q has no twin of this run yet.", p.Spoke.Name).
			WithFix("If this lasts, look at Kueue's log on the hub.")}
	}
	if p.checks.Refused {
		reply = customrun.Waiting(message.New(syncer.ReasonRunEnded, "The hold refused this run, and it is being cancelled."))
	}
	p.answerHold(ctx, turn, planned, report, cancelled)
	p.answerPreSteps(ctx, reply)
}

func (p *pass) plan(ctx context.Context) (*plan.Plan, error) {
	snapshot, err := p.Hub.Snapshot(p.key.Namespace)
	if err != nil {
		return nil, err
	}
	run := *p.run
	cached := slices.ContainsFunc(snapshot.Repositories, func(r *plan.Repository) bool { return r.Name == run.Repository })
	if name := run.Repository; name != "" && !cached && p.memo.noRepository != name {
		if err := p.Hub.ConfirmNoRepository(ctx, run.Namespace, name); err != nil {
			p.next.Backoff = true
			return nil, err
		}
		p.memo.noRepository = name
	}
	if p.twin != nil {
		// The twin has it first; Kueue brings it to the hub later.
		run.Resolved = cmp.Or(p.twin.Resolved, run.Resolved)
	}
	return plan.For(snapshot, &run, p.requests(), p.Spoke.Name), nil
}

func (p *pass) answerHold(ctx context.Context, turn hold.Turn, planned *plan.Plan, report delivery.Report, cancelled bool) {
	switch {
	case turn == hold.Ours:
		p.heed(p.Hold.Answer(ctx, p.workload, p.checks, report))
	case !p.checks.Waiting:
	case p.placed && report.Hold().Signal == delivery.Go && p.running():
		p.next = p.next.And(p.Hold.Pass(ctx, p.checks, "The run is already on this spoke, with its copies."))
	case !p.workload.Nominates(p.Spoke.Name):
	case planned.Barred != nil:
		p.heed(p.Hold.Barred(ctx, p.workload, p.run, p.checks, planned))
	case cancelled:
		p.next = p.next.And(p.Hold.Pass(ctx, p.checks, "The run is cancelled, so it needs nothing."))
	}
}

// withoutRun is for what the spoke has under a name for which there is no run to plan.
func (p *pass) withoutRun(ctx context.Context) {
	p.Courier.Deliver(p.key, delivery.Claim{Owners: p.owners()})
	p.followGlobs(p.key, nil)
	p.answerPreSteps(ctx, customrun.NotPlaced(p.Spoke.Name))
	if !p.passOtherJob(ctx) && p.checks.Waiting && p.workload == nil && p.Hub.Claims(p.onSpoke.Origin) {
		p.next = p.next.And(p.Hold.Unmatched(ctx, p.checks))
	}
}

// passOtherJob releases a held Workload that is not a dispatched PipelineRun's.
func (p *pass) passOtherJob(ctx context.Context) bool {
	other := p.checks.Waiting && (!p.onSpoke.Dispatched || p.workload != nil && p.workload.Run == "")
	if other {
		p.next = p.next.And(p.Hold.Pass(ctx, p.checks, "This is not a PipelineRun that MultiKueue dispatched."))
	}
	return other
}

// suspend is for a run about which too little is known to deliver or withdraw.
func (p *pass) suspend(err error) {
	p.Courier.Suspend(p.key)
	if note, told := errors.AsType[message.Message](err); told && (p.placed || p.checks.Waiting) {
		p.news.state = &delivery.Answer{Message: note}
	}
	p.news.partial = true
}

// stall is suspend with the spoke in reach, so that pre-steps hear why they wait.
func (p *pass) stall(ctx context.Context, err error) {
	p.suspend(err)
	p.passOtherJob(ctx)
	if note, told := errors.AsType[message.Message](err); told {
		p.answerPreSteps(ctx, customrun.Waiting(note))
	}
}

func (p *pass) answerPreSteps(ctx context.Context, reply customrun.Reply) {
	if err := p.Spoke.PreSteps.Err(); err != nil {
		p.warnOfUnseenPreSteps(err)
		return
	}
	for _, step := range p.preSteps {
		switch {
		case step.genuine:
			p.heed(p.PreSteps.Answer(ctx, step.CustomRun, reply))
		case p.Hub.Claims(step.owner.Origin):
			_, next := p.PreSteps.Answer(ctx, step.CustomRun, customrun.NotPlaced(p.Spoke.Name))
			p.next = p.next.And(next)
		}
	}
}

// warnOfUnseenPreSteps goes by the spec, since a pre-step that we cannot see waits all the same.
func (p *pass) warnOfUnseenPreSteps(err error) {
	if p.run == nil || !p.placed || !p.running() || !cmp.Or(p.twin.Resolved, &p.run.Spec).HasPreStep {
		return
	}
	note := message.Of(spoke.ClassifyError(p.Spoke.Name, "watch", "customruns", "", err))
	if note.Reason != "" && note.Reason != syncer.ReasonSpokeSyncing {
		p.news.warn(message.New(note.Reason, "The pre-step cannot be answered. %s", note.String()))
	}
}

// heed takes in a step's warning, if it has one, and its wish for another pass.
func (p *pass) heed(warning message.Message, next queue.Result) {
	if p.next = p.next.And(next); warning.Reason != "" {
		p.news.warn(warning)
	}
}
