package delivery

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// A copy that many runs share is owned by only some, so that its size and its writes stay bounded.
const (
	maxOwners = 16
	// fewOwners is the number of live owners under which more are added.
	fewOwners = 8
	// EnoughOwners is the number of live owners from which a further run need not be one.
	EnoughOwners = 4
)

// tenure says what a copy should be kept for.
type tenure struct {
	// provisioned copies have no owners.
	provisioned bool
	owners      []metav1.OwnerReference
	// live counts the owners that the copy has now and keeps.
	live int
	// revoked is true if a live owner or the tenant has lost its claim.
	revoked bool
}

func (t tenure) wanted() bool { return t.provisioned || len(t.owners) > 0 }

// changes reports whether the copy has to be written for it. The garbage collector drops dead owners by itself.
func (t tenure) changes(found *object.Object) bool {
	return t.revoked || len(t.owners) != t.live || t.provisioned != provisioned(found) || t.provisioned && len(found.OwnerReferences) > 0
}

// restores reports whether the tenure gives back what an earlier one gave and the copy has lost.
func (t tenure) restores(earlier tenure, found *object.Object) bool {
	return t.provisioned && earlier.provisioned && !provisioned(found) ||
		slices.ContainsFunc(t.owners[t.live:], func(owner metav1.OwnerReference) bool { return hasOwner(earlier.owners, owner.UID) })
}

// tenure works out the tenure of a copy, or of one to be made if found is nil.
func (c *Courier) tenure(p *parcel, found *object.Object) tenure {
	var t tenure
	tenant := c.members[types.NamespacedName{Namespace: p.key.Namespace}]
	if s := p.shares[tenant]; s != nil && s.active && s.item.Verdict == plan.Deliver {
		t.provisioned = true
	} else if provisioned(found) {
		t.revoked = tenant != nil && tenant.disclaims(p.key.ID)
		t.provisioned = !t.revoked
	}
	if t.provisioned {
		return t
	}
	if found != nil {
		for _, owner := range found.OwnerReferences {
			switch m := c.byOwner[owner.UID]; {
			case !c.spoke.Alive(p.key.Namespace, owner):
			case m != nil && m.disclaims(p.key.ID):
				t.revoked = true
			default:
				t.owners = append(t.owners, owner)
			}
		}
	}
	if t.live = len(t.owners); t.live < fewOwners {
		t.owners = append(t.owners, c.candidates(p, t.owners)...)
	}
	return t
}

// candidates picks further owners. The newest runs come first, since they are likely to last longest.
func (c *Courier) candidates(p *parcel, owners []metav1.OwnerReference) []metav1.OwnerReference {
	var members []*member
	for m, s := range p.shares {
		// A Workload that is left without its twin is about to go too.
		if len(m.Owners) == 0 || !s.active && m.Owners[0].Kind == spoke.KindWorkload {
			continue
		}
		entitled := s.held || s.active && s.item.Verdict == plan.Deliver
		owns := slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool { return hasOwner(owners, owner.UID) })
		if entitled && !owns && c.spoke.Alive(p.key.Namespace, m.Owners[0]) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(b.serial, a.serial) })
	var added []metav1.OwnerReference
	for _, m := range members[:min(len(members), maxOwners-len(owners))] {
		added = append(added, m.Owners[0])
	}
	return added
}
