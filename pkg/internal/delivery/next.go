package delivery

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Action is a kind of write, as the audit log names it.
type Action string

// The actions.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	Adopt    Action = "adopt"
	Link     Action = "link"
	Withdraw Action = "withdraw"
	Sweep    Action = "sweep"
)

// SweepGrace is how long a copy with no live owner is left to the garbage collector.
const SweepGrace = 10 * time.Second

// Input is all that decides the next write to one name. Next changes none of it.
type Input struct {
	ID object.ID
	// Observed.Source is nil unless an active claim was granted that very version.
	Observed
	Alive  Alive
	Claims *Claims
	// ByOwner finds the claimant that an owner stands for. Tenant is the namespace's, or nil.
	ByOwner map[types.UID]*Claimant
	Tenant  *Claimant
	// AllClaimed is true if every run in the namespace has said what it needs. Until
	// then, that nobody claims something does not show that nobody needs it.
	AllClaimed bool
	History    History
	Now        time.Time
}

// Write is the one write that a name needs next. With no Action it needs none, or none yet.
type Write struct {
	Action Action
	// Found is nil for Create, and Wanted for Withdraw and Sweep.
	Found, Wanted *object.Object
	// Repair is true if the write undoes something done on the spoke.
	Repair bool
	// Contested is true if a repair is due, and has to wait because there have been too many.
	Contested bool
	// After is when to decide again, or zero.
	After time.Duration
	// NeedsAllClaims is true if the decision would be another with Input.AllClaimed.
	NeedsAllClaims bool
	// History is the name's once the write has succeeded.
	History History
}

// Next compares what has the name with what the claims ask for.
func Next(in Input) Write {
	w := in.next()
	if w.Repair && w.Action != "" {
		var allowed bool
		if w.History.repairsUntil, allowed = repairBudget(w.Action).spend(in.History.repairsUntil, in.Now); !allowed {
			return Write{Contested: true, History: in.History}
		}
	}
	return w
}

func (in *Input) next() Write {
	switch {
	case in.Found == nil:
		return in.create()
	case in.Found.DeletionTimestamp != nil:
		return in.nothing()
	case in.Ours():
		return in.update()
	case in.ID.Kind == object.ServiceAccount:
		return in.link()
	case in.adoptable():
		return in.adopt()
	default:
		return in.nothing()
	}
}

func (in *Input) nothing() Write { return Write{History: in.History} }

func (in *Input) create() Write {
	owned := in.ownership()
	// The account "default" is the spoke's to make. As ours, it would go with the run.
	if in.Source == nil || !owned.wanted() || in.ID == object.DefaultAccount {
		return in.nothing()
	}
	w := Write{Action: Create, Wanted: in.Source.Editable(), History: in.History.with(in.Source, owned)}
	w.Repair = in.History.source == in.Source && owned.restores(in.History.ownership, nil)
	in.stamp(w.Wanted, owned)
	added, _ := relink(w.Wanted, in.HubName, in.Claims.wanted.list(), nil)
	w.History.links = slices.Concat(w.History.links, added)
	return w
}

func (in *Input) update() Write {
	found, owned := in.Found, in.ownership()
	switch {
	case owned.revoked && found.Provisioned() && !in.AllClaimed:
		return Write{NeedsAllClaims: true, History: in.History}
	case owned.revoked && !owned.wanted():
		return Write{Action: Withdraw, Found: found, History: in.History.with(nil, ownership{})}
	case !owned.wanted():
		return in.sweep()
	}
	w := Write{Found: found, Wanted: found.Editable(), History: in.History.with(in.Source, owned)}
	if in.Source != nil {
		follow(w.Wanted, in.Source, in.History.source)
	}
	in.stamp(w.Wanted, owned)
	differs := !sameContent(found, w.Wanted)
	relinked := in.relink(&w)
	switch {
	case !differs && !relinked && !owned.changes(found):
		return w
	// The garbage collector cannot hit a new copy.
	case !found.UpdatableTo(w.Wanted), in.Source != nil && owned.doomed(found):
		w.Action = Recreate
	default:
		w.Action = Update
	}
	edited := differs && in.History.source == in.Source && owned.provisioned == found.Provisioned()
	w.Repair = w.Repair || edited || owned.restores(in.History.ownership, found)
	return w
}

// sweep is for a copy that no live run owns.
func (in *Input) sweep() Write {
	w := in.nothing()
	if w.History.ownerlessSince.IsZero() {
		w.History.ownerlessSince = in.Now
	}
	switch left := SweepGrace - in.Now.Sub(w.History.ownerlessSince); {
	case left > 0:
		w.After = left
	case !in.AllClaimed:
		w.NeedsAllClaims = true
	default:
		w.Action, w.Found, w.History = Sweep, in.Found, in.History.with(nil, ownership{})
	}
	return w
}

// adoptable reports whether an unlabelled git-auth Secret is what syncer-service left for one of the claimants.
func (in *Input) adoptable() bool {
	if in.Source == nil || in.Found.HubName() != "" {
		return false
	}
	abandoned := len(in.Found.OwnerReferences) == 0 && in.Found.SameData(in.Source)
	return in.Claims.Any(func(run *Claimant, claim *ItemClaim) bool {
		granted := claim.Item.GitAuth && claim.delivers() && claim.Item.Version == in.Source.ResourceVersion
		return granted && (abandoned || ownedBy(in.Found, run.Owners))
	})
}

// adopt only ever writes the Secret. Until it is ours, we may not delete it.
func (in *Input) adopt() Write {
	w := in.update()
	if w.Wanted == nil {
		return in.nothing()
	}
	if w.Action == Update {
		w.Action = Adopt
	}
	return w
}

// link is for an account that is not ours, of which only the links may be touched.
func (in *Input) link() Write {
	w := Write{Found: in.Found, Wanted: in.Found.Editable(), History: in.History}
	if in.Found.HubName() == "" && in.relink(&w) {
		w.Action = Link
	}
	return w
}

// relink brings the links of the write's account up to date, and reports whether that changed them.
func (in *Input) relink(w *Write) bool {
	if in.ID.Kind != object.ServiceAccount {
		return false
	}
	added, changed := relink(w.Wanted, in.HubName, in.Claims.wanted.list(), func(link object.Link) bool {
		claimed := in.Claims.kept.runs[link] > 0
		w.NeedsAllClaims = w.NeedsAllClaims || !claimed && !in.AllClaimed
		return claimed || !in.AllClaimed
	})
	placed := slices.DeleteFunc(slices.Clone(in.History.links), func(link object.Link) bool {
		again := slices.Contains(added, link)
		w.Repair = w.Repair || again
		return again || in.Claims.wanted.runs[link] == 0
	})
	w.History.links = append(placed, added...)
	return changed
}

// stamp marks a copy as ours, and gives it its owners.
func (in *Input) stamp(edit *object.Object, owned ownership) {
	edit.Labels[syncer.LabelHub], edit.OwnerReferences = in.HubName, owned.owners
	delete(edit.Labels, syncer.LabelProvisioned)
	if owned.provisioned {
		edit.Labels[syncer.LabelProvisioned] = "true"
	}
}
