package delivery

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

// Claim is what one run needs on the spoke.
type Claim struct {
	// Plan is nil if the hub no longer has the run. The run then keeps what it has.
	Plan *plan.Plan
	// Owners stand for the run on the spoke. New copies get the first.
	Owners []metav1.OwnerReference
	// Frozen claims make and mend nothing. They only lose what the plan does not permit.
	Frozen bool
	// Partial is true if the plan may lack requests, so what a request could have got is not withdrawn.
	Partial bool
}

// member is a run or a tenant, and its latest claim.
type member struct {
	Claim
	name types.NamespacedName
	// serial orders members by arrival.
	serial uint64
	// suspended is true while the plan cannot be brought up to date.
	suspended bool
	shares    map[object.ID]*share
}

// share is one member's part in one parcel.
type share struct {
	item   plan.Item
	active bool
	// held is true once the copy has served this stay of the run on the spoke.
	held bool
	// told is the outcome that the member last heard.
	told Outcome
}

// idle is true for a share that only says who must hear of changes to the source.
func (s *share) idle() bool { return s == nil || s.item.Verdict == plan.Skip }

func (m *member) tenant() bool { return m.name.Name == "" }

// disclaims reports whether the hub has said that the member may not, or need not, have the object.
func (m *member) disclaims(id object.ID) bool {
	if m.Plan == nil || m.suspended {
		return false
	}
	_, named := m.Plan.Item(id)
	mayBeRequested := m.Partial && !named && m.Plan.Barred == nil && (id.Kind != object.Secret || m.Plan.Policy.Allows(id.Name))
	return !m.Plan.Keeps(id) && !mayBeRequested
}

// Deliver records the claim of the run with that hub Workload, and reports how it stands. It makes no request.
func (c *Courier) Deliver(run types.NamespacedName, claim Claim) Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[run]
	if m == nil {
		c.serial++
		m = &member{name: run, serial: c.serial, shares: map[object.ID]*share{}}
		c.members[run] = m
	}
	stays := slices.ContainsFunc(m.Owners, func(owner metav1.OwnerReference) bool { return hasOwner(claim.Owners, owner.UID) })
	resumed, moved := m.suspended, c.setOwners(m, claim.Owners)
	for _, s := range m.shares {
		s.held = s.held && stays
	}
	m.Claim, m.suspended = claim, false
	if claim.Plan == nil {
		c.freeze(m)
		return Report{Spoke: c.spoke.Name, Plan: &plan.Plan{}}
	}
	for id := range m.shares {
		if _, named := claim.Plan.Item(id); !named {
			c.setShare(m, id, nil)
		}
	}
	report := Report{Spoke: c.spoke.Name, Plan: claim.Plan, Outcomes: make([]Outcome, len(claim.Plan.Items))}
	for i, item := range claim.Plan.Items {
		s, key := m.shares[item.ID], object.Key{Namespace: run.Namespace, ID: item.ID}
		if s == nil || resumed || moved || s.active == claim.Frozen || !sameItem(s.item, item) {
			s = &share{item: item, active: !claim.Frozen, held: s != nil && s.held && item.Permitted()}
			c.setShare(m, item.ID, s)
		}
		s.item = item
		c.glance(c.parcels[key])
		report.Outcomes[i] = c.parcels[key].tell(m, s)
	}
	for _, owner := range m.Owners {
		for _, made := range c.spoke.CopiesOf(run.Namespace, owner.UID) {
			if m.disclaims(made.Key().ID) {
				c.queue.Add(made.Key())
			}
		}
	}
	return report
}

// Provision records what a namespace's tenant keeps on the spoke between runs. An empty
// plan withdraws that. Until the first call, what was provisioned before is left alone.
func (c *Courier) Provision(namespace string, p *plan.Plan) Report {
	report := c.Deliver(types.NamespacedName{Namespace: namespace}, Claim{Plan: p})
	for _, made := range c.spoke.CopiesIn(namespace) {
		if provisioned(made) && !p.Keeps(made.Key().ID) {
			c.queue.Add(made.Key())
		}
	}
	return report
}

// Suspend stops all action on a claim until it is made again.
func (c *Courier) Suspend(run types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.members[run]; m != nil {
		m.suspended = true
		c.freeze(m)
	}
}

// Release forgets a run that has left the spoke.
func (c *Courier) Release(run types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[run]
	if m == nil {
		return
	}
	for id := range m.shares {
		c.setShare(m, id, nil)
	}
	c.setOwners(m, nil)
	delete(c.members, run)
}

func (c *Courier) freeze(m *member) {
	for id, s := range m.shares {
		if s.active {
			c.setShare(m, id, &share{item: s.item, held: s.held})
		}
	}
}

// setShare replaces or removes a member's share, and has the name looked at.
func (c *Courier) setShare(m *member, id object.ID, s *share) {
	key := object.Key{Namespace: m.name.Namespace, ID: id}
	p := c.parcel(key)
	idle := m.shares[id].idle() && s.idle()
	p.leave(m)
	delete(m.shares, id)
	if s != nil {
		p.join(m, s)
		m.shares[id] = s
	}
	if !idle || len(p.shares) == 0 {
		c.queue.Add(key)
	}
}

// setOwners reports whether the owners have changed. The copies of one that has gone may be left over.
func (c *Courier) setOwners(m *member, owners []metav1.OwnerReference) bool {
	if slices.EqualFunc(m.Owners, owners, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }) {
		return false
	}
	for _, owner := range m.Owners {
		if c.byOwner[owner.UID] == m {
			delete(c.byOwner, owner.UID)
		}
		if !hasOwner(owners, owner.UID) {
			for _, made := range c.spoke.CopiesOf(m.name.Namespace, owner.UID) {
				c.queue.Add(made.Key())
			}
		}
	}
	for _, owner := range owners {
		c.byOwner[owner.UID] = m
	}
	return true
}

func sameItem(a, b plan.Item) bool {
	return a.Verdict == b.Verdict && a.Version == b.Version && a.Blocks == b.Blocks && slices.Equal(a.Links, b.Links)
}
