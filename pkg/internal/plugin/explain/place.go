package explain

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// Stage is how far Kueue has taken a run.
type Stage string

// The stages.
const (
	NotDispatched Stage = "NotDispatched"
	NotQueued     Stage = "NotQueued"
	Queued        Stage = "Queued"
	Nominated     Stage = "Nominated"
	Placed        Stage = "Placed"
	Evicted       Stage = "Evicted"
	Finished      Stage = "Finished"
	StageUnknown  Stage = "Unknown"
)

// Place says where a run is.
type Place struct {
	Stage    Stage  `json:"stage"`
	Message  string `json:"message"`
	Workload string `json:"workload,omitempty"`
	// Spoke is the one that runs it, ran it, or holds it.
	Spoke    string   `json:"spoke,omitempty"`
	Nominees []string `json:"nominees,omitempty"`
	// OnSpokes tells what its spoke or nominees have of it.
	OnSpokes []string `json:"onSpokes,omitempty"`
}

// maxQuoted is the most that is shown of another controller's message.
const maxQuoted = 1024

func (q *inquiry) locate(ctx context.Context) *Place {
	workload, err := q.workload(ctx)
	place, w := &Place{}, &hub.Workload{}
	if workload != nil {
		w = hub.WorkloadOf(workload)
		place.Workload, place.Spoke = w.Name, w.Cluster
	}
	is := func(stage Stage, format string, args ...any) *Place {
		place.Stage, place.Message = stage, fmt.Sprintf(format, args...)
		return place
	}
	describe := fmt.Sprintf("See `kubectl -n %s describe workload %s`.", q.pr.Namespace, w.Name)
	queue := q.pr.Labels[kueueconstants.QueueLabel]

	switch {
	case ptr.Deref(q.pr.Spec.ManagedBy, "") != kueue.MultiKueueControllerName && w.Cluster == "" && len(w.Candidates) == 0:
		return is(NotDispatched, "Its spec.managedBy is not %s, so it runs on this cluster and needs no copies.", kueue.MultiKueueControllerName)
	case q.pr.IsDone():
		ended := q.pr.Status.GetCondition(apis.ConditionSucceeded)
		return is(Finished, "It has ended: %s. The verdicts are those that it would get now.", words(ended.Reason, ended.Message))
	case q.unread(err, "list Workloads in its namespace", "its spoke is not known"):
		return is(StageUnknown, "Its Workload could not be read.")
	case workload == nil && queue == "":
		q.out.add(finding.Problem, finding.ReasonNotQueued, "The run names no queue, so Kueue does not see it.", "Create it with the label "+kueueconstants.QueueLabel+".")
		return is(NotQueued, "It has no Workload.")
	case workload == nil:
		q.out.add(finding.Problem, finding.ReasonNotQueued, "Nothing has made a Workload for the run.", "If this lasts, check that tekton-kueue runs on the hub.")
		return is(NotQueued, "It has no Workload.")
	case meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished):
		return is(Finished, "Its Workload has finished: %s.", wordsOf(workload, kueue.WorkloadFinished))
	case !w.Live:
		q.out.add(finding.Warning, syncer.ReasonNotPlaced, "Kueue has taken the run back. Its copies stay, as they are, until its twin goes.", describe)
		return is(Evicted, "Its Workload is evicted or inactive: %s.", wordsOf(workload, kueue.WorkloadEvicted))
	case w.Cluster != "":
		return is(Placed, "Kueue has placed it on spoke %q.", w.Cluster)
	case len(w.Candidates) > 0:
		place.Nominees = w.Candidates
		q.out.add(finding.Warning, syncer.ReasonNotPlaced, "No spoke has admitted the run yet.", "If this lasts, see what the nominees say above, and run `kubectl syncer doctor`.")
		return is(Nominated, "Kueue has offered it to %s.", message.Enumerate(w.Candidates))
	default:
		q.out.add(finding.Warning, syncer.ReasonNotPlaced, "Kueue has offered the run to no spoke yet.", describe)
		return is(Queued, "It waits in LocalQueue %q on the hub: %s.", workload.Spec.QueueName, wordsOf(workload, kueue.WorkloadQuotaReserved))
	}
}

// workload gives nil if the run has none. Kueue labels each with its job's UID.
func (q *inquiry) workload(ctx context.Context) (*kueue.Workload, error) {
	list, err := q.Kueue.KueueV1beta2().Workloads(q.pr.Namespace).List(ctx, metav1.ListOptions{LabelSelector: kueueconstants.JobUIDLabel + "=" + string(q.pr.UID)})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if hub.WorkloadOf(&list.Items[i]).RunUID == q.pr.UID {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}

// wordsOf passes on what Kueue says in one of a Workload's conditions.
func wordsOf(workload *kueue.Workload, conditionType string) string {
	condition := ptr.Deref(meta.FindStatusCondition(workload.Status.Conditions, conditionType), metav1.Condition{})
	return cmp.Or(words(condition.Reason, condition.Message), "Kueue has not said why")
}

func words(reason, text string) string {
	if text == "" {
		return message.Shorten(reason, maxQuoted)
	}
	return message.Shorten(reason, maxQuoted) + " (" + message.Shorten(text, maxQuoted) + ")"
}
