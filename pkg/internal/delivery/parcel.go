package delivery

import (
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// parcel is all that the Courier knows of one name. The Courier's lock guards it.
type parcel struct {
	key    object.Key
	shares map[*member]*share
	// wanted are the links of active shares; kept include those of frozen ones.
	wanted, kept tally
	gitAuth      bool
	// linked is true while the spoke's own account may have links of ours.
	linked bool

	view
	expiry expiry.Finding
	// shown is the view by which the members were last judged.
	shown view

	// watch follows the name while it is not known to be our copy's.
	watch *spoke.NameWatch
	// taken is true once a create has shown that the name may be in use.
	taken bool

	// applied, stamped and placed are the source, the tenure and the links that the
	// object was last given. To have to write any of them again is a repair.
	stamped     tenure
	applied     *object.Object
	placed      map[object.Link]bool
	repairs     *rate.Limiter
	ownerlessAt time.Time
}

// view is what outcomes depend on. Objects are never changed, so their pointers compare them.
type view struct {
	Facts
	// known is false while Found says nothing.
	known bool
	// probed is true once it is known whether the spoke has an object of its own.
	probed bool
	// failure is why the last look, read or write failed.
	failure message.Message
}

func (c *Courier) parcel(key object.Key) *parcel {
	p := c.parcels[key]
	if p == nil {
		p = &parcel{key: key, shares: map[*member]*share{}}
		p.Hub, p.Spoke = c.spoke.Hub, c.spoke.Name
		c.parcels[key] = p
	}
	return p
}

func (p *parcel) join(m *member, s *share) {
	p.shares[m] = s
	p.gitAuth = p.gitAuth || s.item.GitAuth
	p.count(s, 1)
	if s.seeksOwn() && p.watch == nil && p.Found == nil {
		p.probed = false
	}
}

func (p *parcel) leave(m *member) {
	if s := p.shares[m]; s != nil {
		p.count(s, -1)
		delete(p.shares, m)
	}
}

func (p *parcel) count(s *share, delta int) {
	p.kept.count(s.item.Links, delta)
	if s.active {
		p.wanted.count(s.item.Links, delta)
	}
}

// find gives any share that passes the test.
func (p *parcel) find(test func(*member, *share) bool) *member {
	for m, s := range p.shares {
		if test(m, s) {
			return m
		}
	}
	return nil
}

// delivers reports whether the share was granted that very version of the source.
func (s *share) delivers(version string) bool {
	return s.active && s.item.Verdict == plan.Deliver && s.item.Version == version
}

// seeksOwn reports whether only an object of the spoke's own could serve the share.
// Another cluster's git-auth Secret never can.
func (s *share) seeksOwn() bool {
	return s.active && !s.item.GitAuth && (s.item.Verdict == plan.Missing || s.item.Verdict == plan.Refuse)
}

func (p *parcel) outcome(m *member, s *share) Outcome {
	facts := p.Facts
	facts.Held, facts.Shared = s.held, facts.Shared && !m.tenant()
	o := Judge(s.item, m.Owners, facts)
	unknown := o.State == Absent && s.seeksOwn() && !p.probed || o.State == Absent && s.item.Permitted() && !p.known
	switch {
	case o.State == Pending && p.failure.Reason != "":
		o.State, o.Note = Failed, message.New(p.failure.Reason, "%s is not delivered. %s", o.ID, p.failure.String())
	case unknown && p.failure.Reason != "":
		o.State, o.Note = Failed, p.failure.Prefix("%s", o.Note).WithReason(o.Note.Reason)
	case unknown:
		o.State, o.Note = Pending, message.New(syncer.ReasonDelivering, "%s is being looked for on spoke %q.", o.ID, p.Spoke)
	case o.Served() && o.Note.Reason == "" && p.failure.Reason != "" && s.item.Permitted():
		o.Note = message.New(p.failure.Reason, "%s serves, but cannot be kept up. %s", o.ID, p.failure.String())
	}
	if o.State == Copied {
		o.Expiry = p.expiry
	}
	return o
}

// fail records an error that a user should hear of. Lost races and filling caches are none.
func (p *parcel) fail(err error) {
	note, told := errors.AsType[message.Message](err)
	switch {
	case err == nil:
		p.failure = message.Message{}
	case told && note.Reason != syncer.ReasonSpokeSyncing:
		p.failure = note
	}
}

// tell gives a member its outcome. If that is by a view that the others have not
// been shown, the next announcement must not be skipped even if the view changes back.
func (p *parcel) tell(m *member, s *share) Outcome {
	if p.view != p.shown {
		p.shown = view{}
	}
	s.told = p.outcome(m, s)
	s.held = s.held || s.active && s.told.State == Copied
	return s.told
}

// announce tells the members whose outcomes have changed.
func (c *Courier) announce(p *parcel) {
	if p.view == p.shown {
		return
	}
	p.shown = p.view
	for m, s := range p.shares {
		if now := p.outcome(m, s); s.active && (now.State != s.told.State || now.Note != s.told.Note || now.Expiry != s.told.Expiry) {
			c.Notify(m.name)
		}
	}
}
