package customrun

import (
	"strings"
	"time"

	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/work"
)

// Tekton's own reasons for a custom task.
const (
	reasonTimedOut  = syncer.Reason(pipelinev1beta1.CustomRunReasonTimedOut)
	reasonCancelled = syncer.Reason(pipelinev1beta1.CustomRunReasonCancelled)
)

const (
	// maxRetries bounds retriesStatus, and so the CustomRun's size.
	maxRetries = 50
	// retryPause keeps a refusal from using up the retries in a burst of writes.
	retryPause = time.Second
	// fresh is how long a new pre-step may go without a status.
	fresh      = 2 * time.Second
	maxMessage = 4096
)

// Reply is what the pre-steps of one run are told.
type Reply struct {
	delivery.Answer
	Results []pipelinev1beta1.CustomRunResult
}

// ReplyTo reads a report.
func ReplyTo(report delivery.Report) Reply {
	var gitAuth string
	served := map[object.Kind][]string{}
	for _, o := range report.Outcomes {
		if !o.Served() {
			continue
		}
		if served[o.Kind] = append(served[o.Kind], o.Name); o.GitAuth {
			gitAuth = o.Name
		}
	}
	return Reply{Answer: report.PreStep(), Results: results(report.Spoke, gitAuth, served)}
}

// Waiting is the Reply while there is no report.
func Waiting(why object.Note) Reply {
	return Reply{Answer: delivery.Answer{Signal: delivery.Wait, Note: why}}
}

// NotPlaced is the Reply on a spoke that the hub has not named for the run. It may be about to.
func NotPlaced(spoke string) Reply {
	return Waiting(object.Notef(syncer.ReasonNotPlaced,
		"The hub has not placed this run on spoke %q. If this lasts, look at the run's Workload on the hub.", spoke))
}

func results(cluster, gitAuth string, served map[object.Kind][]string) []pipelinev1beta1.CustomRunResult {
	return []pipelinev1beta1.CustomRunResult{
		{Name: syncer.ResultCluster, Value: cluster},
		{Name: syncer.ResultGitAuthSecret, Value: gitAuth},
		{Name: syncer.ResultSecrets, Value: strings.Join(served[object.Secret], ",")},
		{Name: syncer.ResultConfigMaps, Value: strings.Join(served[object.ConfigMap], ",")},
	}
}

// advance gives a pre-step's next status, or nil if it is to stay. A timeout of zero is none.
func advance(run *pipelinev1beta1.CustomRun, reply Reply, timeout time.Duration, now time.Time) (*pipelinev1beta1.CustomRunStatus, work.Next) {
	if run.IsDone() {
		return nil, work.Next{}
	}
	status := run.Status.DeepCopy()
	status.ObservedGeneration = run.Generation
	if status.StartTime == nil {
		status.StartTime = &metav1.Time{Time: now}
	}
	if run.IsCancelled() {
		set(status, corev1.ConditionFalse, object.Notef(reasonCancelled, "The pre-step was cancelled. %s", run.Spec.StatusMessage), now)
		return status, work.Next{}
	}
	if _, err := Requests(run); err != nil {
		reply.Answer = delivery.Answer{Signal: delivery.Stop, Note: object.NoteOf(err)}
	}
	elapsed := now.Sub(status.StartTime.Time)
	var next work.Next
	if timeout > 0 {
		next = work.In(timeout - elapsed)
	}
	retries := len(status.RetriesStatus) < min(run.Spec.Retries, maxRetries)
	switch {
	case reply.Signal == delivery.Go:
		status.Results = reply.Results
		set(status, corev1.ConditionTrue, reply.Note, now)
		return status, work.Next{}
	case reply.Signal == delivery.Stop && len(status.RetriesStatus) > 0 && elapsed < retryPause:
		return nil, work.In(retryPause - elapsed)
	case reply.Signal == delivery.Stop:
		return fail(status, reply.Note, retries, now)
	case timeout > 0 && elapsed >= timeout:
		return fail(status, object.Notef(reasonTimedOut, "The pre-step gave up after %s. %s", timeout, reply.Message), retries, now)
	}
	// A passing state is no news, and the name of one API server under two spokes must not start a quarrel.
	was := run.Status.GetCondition(apis.ConditionSucceeded)
	passing := reply.Reason == syncer.ReasonNotPlaced || reply.Reason == syncer.ReasonDelivering
	// A verdict that is moments away would have to queue behind the write that says "waiting".
	if age := now.Sub(run.CreationTimestamp.Time); passing && !run.HasStarted() && age.Abs() < fresh {
		return nil, work.In(fresh - age)
	}
	if run.HasStarted() && was != nil && (passing || was.Message == object.Shorten(reply.Message, maxMessage)) {
		return nil, next
	}
	set(status, corev1.ConditionUnknown, reply.Note, now)
	return status, next
}

// fail ends an attempt. Tekton takes a false condition as final, so a retry never shows one.
func fail(status *pipelinev1beta1.CustomRunStatus, why object.Note, retry bool, now time.Time) (*pipelinev1beta1.CustomRunStatus, work.Next) {
	set(status, corev1.ConditionFalse, why, now)
	if !retry {
		return status, work.Next{}
	}
	attempt := status.DeepCopy()
	attempt.RetriesStatus = nil
	status.RetriesStatus = append(status.RetriesStatus, *attempt)
	status.StartTime, status.CompletionTime = &metav1.Time{Time: now}, nil
	set(status, corev1.ConditionUnknown, object.Notef(why.Reason, "Trying again. %s", why.Message), now)
	return status, work.In(0)
}

func set(status *pipelinev1beta1.CustomRunStatus, state corev1.ConditionStatus, note object.Note, now time.Time) {
	status.SetConditions(apis.Conditions{{
		Type: apis.ConditionSucceeded, Status: state, Reason: string(note.Reason),
		Message:            object.Shorten(strings.TrimSpace(note.Message), maxMessage),
		LastTransitionTime: apis.VolatileTime{Inner: metav1.Time{Time: now}},
	}})
	if state != corev1.ConditionUnknown {
		status.CompletionTime = &metav1.Time{Time: now}
	}
}
