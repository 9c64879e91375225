package copy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// claimant is a run or a tenant, and its claim on each name.
type claimant struct {
	delivery.Claimant
	items map[object.ID]*delivery.ItemClaim
}

// Deliver records the claim of the run with that hub Workload, and reports how it stands. It makes no request.
func (r *Reconciler) Deliver(run types.NamespacedName, claim delivery.Claim) delivery.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.claimants[run]
	if c == nil {
		r.serial++
		c = &claimant{delivery.Claimant{Name: run, Serial: r.serial}, map[object.ID]*delivery.ItemClaim{}}
		r.claimants[run] = c
	}
	renew := r.setOwners(c, claim.Owners) || c.Suspended
	c.Claim, c.Suspended = claim, false
	if claim.Plan == nil {
		r.freeze(c)
		return delivery.Report{Spoke: r.spoke.Name, Plan: &plan.Plan{}}
	}
	for id := range c.items {
		if _, named := claim.Plan.Item(id); !named {
			r.setItem(c, id, nil)
		}
	}
	report := delivery.Report{Spoke: r.spoke.Name, Plan: claim.Plan}
	for _, item := range claim.Plan.Items {
		own := c.items[item.ID]
		if own == nil || renew || own.Active == claim.Frozen || !sameItem(own.Item, item) {
			own = &delivery.ItemClaim{Item: item, Active: !claim.Frozen, Served: own != nil && own.Served && item.Permitted()}
			r.setItem(c, item.ID, own)
		}
		own.Item = item
		s := r.states[object.Key{Namespace: run.Namespace, ID: item.ID}]
		r.observeCached(s)
		report.Outcomes = append(report.Outcomes, s.report(&c.Claimant, own))
	}
	for _, owner := range c.Owners {
		for _, made := range r.spoke.CopiesOf(run.Namespace, owner.UID) {
			if c.Revokes(made.Key().ID) {
				r.queue.Add(made.Key())
			}
		}
	}
	return report
}

// Provision records what a namespace's tenant keeps on the spoke between runs. An empty
// plan withdraws that. Until the first call, what was provisioned before is left alone.
func (r *Reconciler) Provision(namespace string, p *plan.Plan) delivery.Report {
	report := r.Deliver(types.NamespacedName{Namespace: namespace}, delivery.Claim{Plan: p})
	for _, made := range r.spoke.CopiesIn(namespace) {
		if made.Provisioned() && !p.Keeps(made.Key().ID) {
			r.queue.Add(made.Key())
		}
	}
	return report
}

// Suspend stops all action on a claim until it is made again.
func (r *Reconciler) Suspend(run types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.claimants[run]; c != nil {
		c.Suspended = true
		r.freeze(c)
	}
}

// Release forgets a run that has left the spoke.
func (r *Reconciler) Release(run types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.claimants[run]; c != nil {
		for id := range c.items {
			r.setItem(c, id, nil)
		}
		r.setOwners(c, nil)
		delete(r.claimants, run)
	}
}

func (r *Reconciler) freeze(c *claimant) {
	for id, own := range c.items {
		if own.Active {
			r.setItem(c, id, &delivery.ItemClaim{Item: own.Item, Served: own.Served})
		}
	}
}

// setItem replaces or removes a claim on one name, and queues the name.
func (r *Reconciler) setItem(c *claimant, id object.ID, claim *delivery.ItemClaim) {
	s := r.state(object.Key{Namespace: c.Name.Namespace, ID: id})
	matters := needsWrites(c.items[id]) || needsWrites(claim)
	s.setClaim(&c.Claimant, claim)
	if c.items[id] = claim; claim == nil {
		delete(c.items, id)
	}
	if matters || len(s.claims.All) == 0 {
		r.queue.Add(s.key)
	}
}

// needsWrites is false for a claim that only says who must hear of changes to the source.
func needsWrites(claim *delivery.ItemClaim) bool {
	return claim != nil && claim.Item.Verdict != plan.Skip
}

// setOwners reports whether the owners have changed. The copies of one that has gone may be left over.
func (r *Reconciler) setOwners(c *claimant, owners []metav1.OwnerReference) bool {
	if slices.EqualFunc(c.Owners, owners, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }) {
		return false
	}
	sameStay := false
	for _, owner := range c.Owners {
		if r.byOwner[owner.UID] == &c.Claimant {
			delete(r.byOwner, owner.UID)
		}
		if delivery.HasOwner(owners, owner.UID) {
			sameStay = true
			continue
		}
		for _, made := range r.spoke.CopiesOf(c.Name.Namespace, owner.UID) {
			r.queue.Add(made.Key())
		}
	}
	for _, owner := range owners {
		r.byOwner[owner.UID] = &c.Claimant
	}
	for _, own := range c.items {
		own.Served = own.Served && sameStay
	}
	return true
}

func sameItem(a, b plan.Item) bool {
	return a.Verdict == b.Verdict && a.Version == b.Version && a.Blocks == b.Blocks && slices.Equal(a.Links, b.Links)
}

// allClaimed reports whether every run in the namespace has said what it needs.
func (r *Reconciler) allClaimed(namespace string) bool {
	unknown := func(workload string) bool {
		c := r.claimants[types.NamespacedName{Namespace: namespace, Name: workload}]
		return workload != "" && (c == nil || c.Suspended)
	}
	return !slices.ContainsFunc(r.spoke.Twins.List(namespace), func(t *spoke.Twin) bool { return unknown(t.Workload) }) &&
		!slices.ContainsFunc(r.spoke.Workloads.List(namespace), func(w *spoke.Workload) bool { return w.Dispatched && unknown(w.Name) })
}
