package delivery

import (
	"cmp"
	"slices"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// A copy that many runs share is owned by only some, so that its size and its writes stay bounded.
const (
	maxOwners = 16
	// fewOwners is the number of live owners under which more are added.
	fewOwners = 8
	// enoughOwners is the number of live owners from which a further run need not be one.
	enoughOwners = 4
)

// Alive reports whether an owner is still on the spoke.
type Alive func(metav1.OwnerReference) bool

// ownership says what a copy should be kept for.
type ownership struct {
	// provisioned copies have no owners.
	provisioned bool
	owners      []metav1.OwnerReference
	// live counts the owners that the copy has now and keeps. They come first.
	live int
	// revoked is true if a live owner or the tenant has lost its claim.
	revoked bool
}

func (o ownership) wanted() bool { return o.provisioned || len(o.owners) > 0 }

// changes reports whether the copy has to be written for it. The garbage collector drops dead owners by itself.
func (o ownership) changes(found *object.Object) bool {
	shedsOwners := o.provisioned && len(found.OwnerReferences) > 0
	return o.revoked || len(o.owners) != o.live || o.provisioned != found.Provisioned() || shedsOwners
}

// restores reports whether it gives back what an earlier ownership gave and the copy has lost.
func (o ownership) restores(earlier ownership, found *object.Object) bool {
	return o.provisioned && earlier.provisioned && !found.Provisioned() || overlap(o.owners[o.live:], earlier.owners)
}

// doomed reports whether all the copy's owners have gone, so that the garbage collector may be deleting it.
func (o ownership) doomed(found *object.Object) bool {
	return len(found.OwnerReferences) > 0 && o.live == 0 && !o.revoked && !o.provisioned
}

// ownership works out the ownership of the copy, or of one to be made.
func (in *Input) ownership() ownership {
	var o ownership
	if claim := in.Claims.All[in.Tenant]; claim != nil && claim.delivers() {
		o.provisioned = true
	} else if in.Found.Provisioned() {
		o.revoked = in.Tenant.Revokes(in.ID)
		o.provisioned = !o.revoked
	}
	if o.provisioned {
		return o
	}
	for _, owner := range ptr.Deref(in.Found, object.Object{}).OwnerReferences {
		switch {
		case !in.Alive(owner):
		case in.ByOwner[owner.UID].Revokes(in.ID):
			o.revoked = true
		default:
			o.owners = append(o.owners, owner)
		}
	}
	if o.live = len(o.owners); o.live < fewOwners {
		o.owners = append(o.owners, in.furtherOwners(o.owners)...)
	}
	return o
}

// furtherOwners picks the newest runs, since they are likely to last longest.
func (in *Input) furtherOwners(owners []metav1.OwnerReference) []metav1.OwnerReference {
	var runs []*Claimant
	for run, claim := range in.Claims.All {
		// A Workload that is left without its twin is about to go too.
		if len(run.Owners) == 0 || !claim.Active && run.Owners[0].Kind == object.OwnerWorkload {
			continue
		}
		if (claim.Served || claim.delivers()) && !overlap(run.Owners, owners) && in.Alive(run.Owners[0]) {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *Claimant) int { return cmp.Compare(b.Serial, a.Serial) })
	var added []metav1.OwnerReference
	for _, run := range runs[:min(len(runs), maxOwners-len(owners))] {
		added = append(added, run.Owners[0])
	}
	return added
}

// HasOwner reports whether one of the owners has the UID.
func HasOwner(owners []metav1.OwnerReference, uid types.UID) bool {
	return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}

func overlap(a, b []metav1.OwnerReference) bool {
	return slices.ContainsFunc(a, func(owner metav1.OwnerReference) bool { return HasOwner(b, owner.UID) })
}

func ownedBy(o *object.Object, owners []metav1.OwnerReference) bool {
	return overlap(owners, o.OwnerReferences)
}

func ownedByAnotherRun(o *object.Object, owners []metav1.OwnerReference) bool {
	return !ownedBy(o, owners) && slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == pipeline.PipelineRunControllerName || owner.Kind == object.OwnerWorkload
	})
}
