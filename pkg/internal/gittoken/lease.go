package gittoken

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// The waits after failures in a row double from the first to the last.
const (
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
)

// Lease is all the tokens of one run on one spoke. The zero value has none.
type Lease struct {
	// current is for the copy.
	current *Token
	// replaced stay valid while the run lasts: a step that read one may still be cloning with it.
	replaced []*Token
	// spent are to be revoked.
	spent []*Token
	// values are those of every token that the run has had, unless an earlier leader took some with it.
	values     []string
	incomplete bool

	mints, revokes retry
	failure        message.Message
}

type retry struct {
	wait time.Duration
	at   time.Time
}

func (r *retry) failed(now, notBefore time.Time) {
	r.wait = min(max(2*r.wait, firstRetry), lastRetry)
	if r.at = now.Add(r.wait); notBefore.After(r.at) {
		r.at = notBefore
	}
}

// Step is what to do next. At most one of Mint and Revoke is set.
type Step struct {
	Mint   bool
	Revoke *Token
	// At is when to ask again if there is nothing to do now. It is zero if only a change brings more.
	At time.Time
}

// Next gives up the tokens that may not stay, and says what to do. The request is nil while it is not known.
func (l *Lease) Next(need Need, request *Request, now time.Time) Step {
	l.retire(func(t *Token) bool {
		return need == Revoke || t.expired(now) || request != nil && !request.Covers(t.Scope)
	})
	l.spent = slices.DeleteFunc(l.spent, func(t *Token) bool { return t.expired(now) })

	var step Step
	due := func(at time.Time) bool {
		if at.After(now) && (step.At.IsZero() || at.Before(step.At)) {
			step.At = at
		}
		return !at.After(now)
	}
	if len(l.spent) > 0 && due(l.revokes.at) {
		return Step{Revoke: l.spent[0]}
	}
	if l.current != nil {
		due(l.current.Expires)
	}
	if need == Supply && request != nil && (l.current == nil || due(l.current.renewAt())) && due(l.mints.at) {
		return Step{Mint: true}
	}
	return step
}

func (l *Lease) retire(test func(*Token) bool) {
	l.replaced = slices.DeleteFunc(l.replaced, func(t *Token) bool {
		if test(t) {
			l.spent = append(l.spent, t)
		}
		return test(t)
	})
	if l.current != nil && test(l.current) {
		l.spent, l.current = append(l.spent, l.current), nil
	}
}

// Add takes in a new token for the copy.
func (l *Lease) Add(token *Token) {
	if l.current != nil {
		l.replaced = append(l.replaced, l.current)
	}
	l.current, l.values, l.mints, l.failure = token, append(l.values, token.Value), retry{}, message.Message{}
}

// Resume takes in a token that was read back from a copy. It serves only if it is what the request, which
// may be nil, asks for, and from this stay of the run: one from an earlier stay may have been revoked.
// Where it goes to be revoked is for the hub to say, not for the copy.
func (l *Lease) Resume(read *Token, stamp Stamp, stay types.UID, request *Request, hosts Hosts) {
	token := *read
	l.incomplete = stamp.Successor
	// The spoke's Workload may have been seen only after the twin, or have gone before it.
	sameStay := stamp.Stay == stay || stamp.Stay == "" || stay == ""
	switch host, _ := hosts.Find(token.Repo.Host); {
	case request != nil && request.Repo == token.Repo:
		token.Request = request
	case host.Provider == GitHub:
		token.Request = &Request{Host: host, Repo: token.Repo, ReadOnly: token.ReadOnly}
	default: // A deploy token is left to the sweep.
		l.values = append(l.values, token.Value)
		return
	}
	if sameStay && request != nil && request.Covers(token.Scope) {
		l.Add(&token)
		return
	}
	l.spent, l.values = append(l.spent, &token), append(l.values, token.Value)
}

// MintFailed records why. The provider may have said when to try again.
func (l *Lease) MintFailed(why message.Message, now, notBefore time.Time) {
	l.failure = why
	l.mints.failed(now, notBefore)
}

// Revoked records that a token is no longer valid.
func (l *Lease) Revoked(token *Token) {
	l.spent, l.revokes = slices.DeleteFunc(l.spent, func(t *Token) bool { return t == token }), retry{}
}

// RevokeFailed puts the token behind the others, so that it does not keep them valid too.
func (l *Lease) RevokeFailed(token *Token, now, notBefore time.Time) {
	l.spent = append(slices.DeleteFunc(l.spent, func(t *Token) bool { return t == token }), token)
	l.revokes.failed(now, notBefore)
}

// Serving gives the token that answers the request now, or nil.
func (l *Lease) Serving(request *Request, now time.Time) *Token {
	if !request.AnsweredBy(l.current, now) {
		return nil
	}
	return l.current
}

// Failure says why the last mint failed, if it did.
func (l *Lease) Failure() message.Message { return l.failure }

// Empty reports whether no token is left that may be valid.
func (l *Lease) Empty() bool { return l.current == nil && len(l.replaced)+len(l.spent) == 0 }

// Used reports whether the run has had a token.
func (l *Lease) Used() bool { return len(l.values) > 0 }

// Values gives the tokens that the run has had, valid or not, and whether those are all.
func (l *Lease) Values() (values []string, complete bool) {
	return slices.Clone(l.values), !l.incomplete
}
