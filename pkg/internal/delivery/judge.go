// Package delivery carries out plans on one spoke, and reports how far each has come.
package delivery

import (
	"slices"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// State is how one object stands on the spoke, for one run.
type State string

// The states.
const (
	// Copied: our copy is there, or our links are.
	Copied State = "Copied"
	// SpokeOwn: the spoke's own object of that name serves.
	SpokeOwn State = "SpokeOwn"
	// Pending: a read or a write is on its way.
	Pending State = "Pending"
	// Absent: the hub gives nothing, and the spoke has nothing for this run.
	Absent State = "Absent"
	// Conflict: the name is taken by something that cannot serve.
	Conflict State = "Conflict"
	// Failed: a request failed, and will be made again.
	Failed State = "Failed"
	// Skipped: the run does not need it.
	Skipped State = "Skipped"
)

// Outcome is an item of a plan and how it stands.
type Outcome struct {
	plan.Item
	State State
	// Note explains every state that does not serve. With one that does, it is a warning or empty.
	Note message.Message
	// Expiry is zero unless the copy holds a certificate or token that says when it ends.
	Expiry expiry.Finding
}

// Served reports whether the run can use the object now.
func (o Outcome) Served() bool { return o.State == Copied || o.State == SpokeOwn }

// Facts are what is known about one name.
type Facts struct {
	// Hub is the value of the hub label on our copies. Spoke is the spoke's name.
	Hub, Spoke string
	// Source is the hub's object, or nil if it has not been read.
	Source *object.Object
	// Found is what has the name on the spoke, or nil.
	Found *object.Object
	// Made is the UID of the copy that we made, which stays ours if it loses its label.
	Made types.UID
	// Shared is true if enough other runs own the copy that this one need not.
	Shared bool
	// Held is true if the copy has served this run before.
	Held bool
}

func (f Facts) ours() bool {
	return f.Found != nil && (f.Found.Labels[syncer.LabelHub] == f.Hub || f.Made != "" && f.Found.UID == f.Made)
}

// Judge says how an item stands for the run whose twin and spoke Workload are the owners.
func Judge(item plan.Item, owners []metav1.OwnerReference, facts Facts) Outcome {
	if facts.Source != nil && facts.Source.ResourceVersion != item.Version || item.Verdict != plan.Deliver {
		// Not even whether they differ may be told of a source that the run is refused.
		facts.Source = nil
	}
	j := judgement{item: item, owners: owners, Facts: facts}
	switch {
	case item.Verdict == plan.Skip:
		return j.is(Skipped, item.Note)
	case facts.Found == nil:
		return j.lacking()
	case facts.Found.DeletionTimestamp != nil:
		return j.conflict("it is being deleted there. Remove its finalizers if that lasts")
	case facts.ours():
		return j.ourCopy()
	case facts.Found.Labels[syncer.LabelHub] != "":
		return j.conflict("it is a copy from hub " + message.Quote(facts.Found.Labels[syncer.LabelHub]) + ". Give each hub its own names or namespaces")
	case ownedByAnotherRun(facts.Found, owners):
		return j.conflict("it belongs to another run. Delivery follows when that run has gone")
	case item.GitAuth:
		return j.foreignGitAuth()
	default:
		return j.spokeOwn()
	}
}

type judgement struct {
	Facts
	item   plan.Item
	owners []metav1.OwnerReference
}

func (j judgement) is(state State, note message.Message) Outcome {
	return Outcome{Item: j.item, State: state, Note: note}
}

// lacking is for an object that is not on the spoke, as far as this run goes.
func (j judgement) lacking() Outcome {
	if j.item.Verdict != plan.Deliver {
		return j.is(Absent, j.item.Note)
	}
	return j.is(Pending, message.New(syncer.ReasonDelivering, "%s is on its way to spoke %q.", j.item.ID, j.Spoke))
}

func (j judgement) conflict(why string) Outcome {
	if j.item.Verdict != plan.Deliver {
		return j.lacking()
	}
	return j.is(Conflict, message.New(syncer.ReasonConflict, "%s is already on spoke %q, and %s.", j.item.ID, j.Spoke, why))
}

func (j judgement) ourCopy() Outcome {
	owned := ownedBy(j.Found, j.owners)
	lasts := owned || j.Shared || provisioned(j.Found)
	current := j.Source != nil && j.Found.SameData(j.Source) && hasLinks(j.Found, j.item.Links)
	if current && lasts || j.item.Verdict == plan.Missing && (owned || j.Held || provisioned(j.Found)) {
		return j.is(Copied, message.Message{})
	}
	return j.lacking()
}

func (j judgement) foreignGitAuth() Outcome {
	switch {
	case j.Source == nil:
		return j.lacking()
	case j.Found.SameData(j.Source):
		return j.is(SpokeOwn, message.Message{})
	case ownedBy(j.Found, j.owners):
		return j.lacking()
	default:
		return j.conflict("it holds other data. Delete it there")
	}
}

func (j judgement) spokeOwn() Outcome {
	switch {
	case j.item.Verdict != plan.Deliver:
	case j.item.Kind == object.ServiceAccount && !hasLinks(j.Found, j.item.Links):
		return j.lacking()
	case j.item.Kind == object.ServiceAccount:
	case j.Source == nil:
		return j.lacking()
	case !j.Found.SameData(j.Source):
		return j.is(SpokeOwn, message.New(syncer.ReasonSpokeOwnDiffers,
			"Spoke %q has its own %s, which differs from the hub's and is used as it is.", j.Spoke, j.item.ID).
			WithFix("Delete it there to get the hub's."))
	}
	return j.is(SpokeOwn, message.Message{})
}

// adoptable reports whether an unlabelled git-auth Secret is what syncer-service left for this run.
func adoptable(found, source *object.Object, owners []metav1.OwnerReference) bool {
	if found.Labels[syncer.LabelHub] != "" || ownedByAnotherRun(found, owners) {
		return false
	}
	return ownedBy(found, owners) || len(found.OwnerReferences) == 0 && found.SameData(source)
}

func provisioned(o *object.Object) bool { return o != nil && o.Labels[syncer.LabelProvisioned] != "" }

func ownedBy(o *object.Object, owners []metav1.OwnerReference) bool {
	return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return hasOwner(o.OwnerReferences, owner.UID) })
}

func ownedByAnotherRun(o *object.Object, owners []metav1.OwnerReference) bool {
	return !ownedBy(o, owners) && slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == pipeline.PipelineRunControllerName || owner.Kind == spoke.KindWorkload
	})
}

func hasOwner(owners []metav1.OwnerReference, uid types.UID) bool {
	return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}
