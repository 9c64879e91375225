package delivery

import (
	"cmp"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// action is a kind of write, as the audit log names it.
type action string

const (
	actionCreate   action = "create"
	actionUpdate   action = "update"
	actionRecreate action = "recreate"
	actionAdopt    action = "adopt"
	actionLink     action = "link"
	actionWithdraw action = "withdraw"
	actionSweep    action = "sweep"
)

// SweepGrace is how long a copy with no live owner is left to the garbage collector.
const SweepGrace = 10 * time.Second

// settleWait is how soon to look again at something that waits for other runs' claims.
const settleWait = time.Second

// step is the one write that a name needs next. With no action it needs none, or none yet.
type step struct {
	action action
	found  *object.Object
	wanted *object.Object
	// source is what wanted was made from, if it was.
	source *object.Object
	tenure tenure
	links  []object.Link
	// repair is true if the write undoes something done on the spoke.
	repair bool
	wait   time.Duration
}

// decide compares what has the name with what the claims ask for. The source is nil
// unless an active claim was granted that very version. The caller holds the lock.
func (c *Courier) decide(p *parcel, source *object.Object) step {
	switch found := p.Found; {
	case found == nil:
		return c.decideNew(p, source)
	case found.DeletionTimestamp != nil:
		return step{}
	case p.ours():
		return c.decideOurs(p, source)
	case p.key.Kind == object.ServiceAccount:
		return c.decideLinks(p)
	case source != nil && p.find(func(m *member, s *share) bool {
		return s.item.GitAuth && s.delivers(source.ResourceVersion) && adoptable(found, source, m.Owners)
	}) != nil:
		if s := c.decideOurs(p, source); s.wanted != nil {
			if s.action == actionUpdate {
				s.action = actionAdopt
			}
			return s
		}
	}
	return step{}
}

func (c *Courier) decideNew(p *parcel, source *object.Object) step {
	t := c.tenure(p, nil)
	// The account "default" is the spoke's to make. As ours, it would go with the run.
	if source == nil || !t.wanted() || p.key.ID == object.DefaultAccount {
		return step{}
	}
	s := step{action: actionCreate, wanted: editable(source), source: source, tenure: t, repair: p.applied == source && t.restores(p.stamped, nil)}
	c.stamp(s.wanted, t)
	s.links, _ = relink(s.wanted, p.Hub, p.wanted.list(), nil)
	return s
}

func (c *Courier) decideOurs(p *parcel, source *object.Object) step {
	found, t := p.Found, c.tenure(p, p.Found)
	if t.revoked && provisioned(found) && !c.settled(p.key.Namespace) {
		return step{wait: settleWait}
	}
	if !t.wanted() {
		return c.decideUnwanted(p, t)
	}
	p.ownerlessAt = time.Time{}

	s := step{found: found, wanted: editable(found), source: source, tenure: t}
	if source != nil {
		follow(s.wanted, source, p.applied)
	}
	c.stamp(s.wanted, t)
	differs := !sameContent(found, s.wanted)
	relinked := c.relinkFor(p, &s)
	switch {
	case !differs && !relinked && !t.changes(found):
		p.applied, p.stamped = cmp.Or(source, p.applied), t
		return step{wait: s.wait}
	// The collector may be deleting a copy whose owners have all gone. It cannot hit a new one.
	case !updatable(found, s.wanted), source != nil && t.live == 0 && !t.revoked && len(found.OwnerReferences) > 0 && !t.provisioned:
		s.action = actionRecreate
	default:
		s.action = actionUpdate
	}
	s.repair = s.repair || t.restores(p.stamped, found) || differs && p.applied == source && t.provisioned == provisioned(found)
	return s
}

// decideUnwanted is for a copy that no live run owns, or that may have.
func (c *Courier) decideUnwanted(p *parcel, t tenure) step {
	if t.revoked {
		return step{action: actionWithdraw, found: p.Found}
	}
	if p.ownerlessAt.IsZero() {
		p.ownerlessAt = c.clock.Now()
	}
	if left := SweepGrace - c.clock.Since(p.ownerlessAt); left > 0 {
		return step{wait: left}
	}
	if !c.settled(p.key.Namespace) {
		return step{wait: settleWait}
	}
	return step{action: actionSweep, found: p.Found}
}

// decideLinks is for an account that is not ours, of which only the links may be touched.
func (c *Courier) decideLinks(p *parcel) step {
	s := step{found: p.Found, wanted: editable(p.Found)}
	if p.Found.Labels[syncer.LabelHub] == "" && c.relinkFor(p, &s) {
		s.action = actionLink
	}
	return s
}

// relinkFor brings the links of the step's account up to date, and reports whether that changed them.
func (c *Courier) relinkFor(p *parcel, s *step) (changed bool) {
	if p.key.Kind != object.ServiceAccount {
		return false
	}
	for link := range p.placed {
		if p.wanted.runs[link] == 0 {
			delete(p.placed, link)
		}
	}
	s.links, changed = relink(s.wanted, p.Hub, p.wanted.list(), func(link object.Link) bool {
		if p.kept.runs[link] > 0 {
			return true
		}
		if c.settled(p.key.Namespace) {
			return false
		}
		s.wait = settleWait
		return true
	})
	for _, link := range s.links {
		s.repair = s.repair || p.placed[link]
	}
	return changed
}

// stamp marks a copy as ours, and gives it its owners.
func (c *Courier) stamp(edit *object.Object, t tenure) {
	edit.Labels[syncer.LabelHub], edit.OwnerReferences = c.spoke.Hub, t.owners
	if delete(edit.Labels, syncer.LabelProvisioned); t.provisioned {
		edit.Labels[syncer.LabelProvisioned] = "true"
	}
}
