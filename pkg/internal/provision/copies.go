package provision

import (
	"slices"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// Plan gives the Secrets and ConfigMaps that those who ask list.
func (d Desired) Plan() *plan.Plan {
	var policies []policy.Policy
	for _, requester := range d.Current() {
		policies = append(policies, d.current[requester])
	}
	return plan.ForTenant(d.Snapshot, policies, d.Spoke)
}

// Plan adds to the plan the copies on the spoke that a leaving requester may
// have listed. Those stay as they are and follow no rotation. `deny` and `clusters`
// take permission away, and have no grace period.
func (c Claims) Plan(d Desired, copies []object.ID) *plan.Plan {
	p := d.Plan()
	bars := func(layers ...policy.Layer) bool {
		_, barred := policy.Policy(layers).BarsCluster(d.Spoke)
		return barred
	}
	if !slices.ContainsFunc(c.Leaving(d), func(h Requester) bool { return !bars(d.Snapshot.PolicyFor(h.Repository())...) }) {
		return p
	}
	var frozen []plan.Item
	for _, id := range copies {
		_, judged := p.Item(id)
		source := d.Snapshot.Sources.Get(id)
		barred := slices.ContainsFunc(d.Snapshot.Repositories, func(r *plan.Repository) bool { return bars(r.Layer) && r.Layer.Listed(id.Kind).Matches(id.Name) })
		if !judged && !barred && (source == nil || !source.Denied) {
			frozen = append(frozen, plan.Item{ID: id, Where: "provisioned earlier", Verdict: plan.Missing})
		}
	}
	p.Items = append(p.Items, frozen...)
	slices.SortFunc(p.Items, func(a, b plan.Item) int { return a.Compare(b.ID) })
	return p
}
