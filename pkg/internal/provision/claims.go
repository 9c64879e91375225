package provision

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// Basis identifies what holders are stored in. A holder that is missing from
// another basis than the one it was seen in was lost, and nobody removed it.
type Basis struct {
	// Hub is the UID of the hub's kube-system.
	Hub types.UID
	// PaC is the UID of the Repository CRD. It is empty while that is absent or
	// being deleted, which starts with deleting every Repository.
	PaC types.UID
}

func (b Basis) of(holder Holder) types.UID {
	if holder == TheNamespace {
		return b.Hub
	}
	return b.PaC
}

// Claim is one holder's hold on what we made.
type Claim struct {
	Basis types.UID `json:"basis,omitempty"`
	// Left is when we first saw that it no longer asks.
	Left time.Time `json:"left,omitzero"`
}

// Claims is why a spoke has a tenant's objects. Its methods never change it.
type Claims struct {
	Holders map[Holder]Claim `json:"holders,omitempty"`
	// Queues says since when each of our LocalQueues has been unwanted, if it is.
	Queues map[string]time.Time `json:"queues,omitempty"`
}

// Unrecorded is the claims of objects that we find with no record.
func Unrecorded() Claims { return Claims{Holders: map[Holder]Claim{Unknown: {}}} }

// ParseClaims reads the value of syncer.AnnotationClaims.
func ParseClaims(text string) Claims {
	var c *Claims
	if json.Unmarshal([]byte(text), &c) != nil || c == nil {
		return Unrecorded()
	}
	return *c
}

// String is the reverse of ParseClaims.
func (c Claims) String() string {
	text, _ := json.Marshal(c) // Only a time past the year 9999 fails, and none can be parsed.
	return string(text)
}

// Observe notes who asks now, and starts the clock of each holder and LocalQueue that no longer does.
func (c Claims) Observe(d Demand, basis Basis, unwantedQueues []string, now time.Time) Claims {
	now = now.UTC().Truncate(time.Millisecond)
	since := func(recorded time.Time) time.Time {
		// A time in the future would let whoever wrote it keep things for ever.
		if recorded.IsZero() || recorded.After(now) {
			return now
		}
		return recorded
	}
	next := Claims{Holders: map[Holder]Claim{}, Queues: map[string]time.Time{}}
	for holder, claim := range c.Holders {
		if holder.In(d.Hub) != nil && !slices.Contains(d.Holders, holder) && d.askers[TheNamespace] != nil {
			// It has only emptied its lists, and the Namespace still asks for it.
			continue
		}
		claim.Left = since(claim.Left)
		if _, doubtful := d.doubtAbout(holder); doubtful {
			claim.Left = time.Time{}
		}
		next.Holders[holder] = claim
	}
	for holder := range d.askers {
		claim := Claim{Basis: basis.of(holder)}
		if claim.Basis == "" {
			claim.Basis = c.Holders[holder].Basis
		}
		next.Holders[holder] = claim
	}
	for _, name := range unwantedQueues {
		next.Queues[name] = since(c.Queues[name])
	}
	return next
}

func (d Demand) doubtAbout(holder Holder) (message.Message, bool) {
	if holder == Unknown && len(d.doubts) > 0 {
		holder = slices.Min(slices.Collect(maps.Keys(d.doubts)))
	}
	doubt, doubtful := d.doubts[holder]
	return doubt, doubtful
}

// Leaving gives, in order, the holders that have a claim and do not ask.
func (c Claims) Leaving(d Demand) []Holder {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Holders)), func(h Holder) bool { return d.askers[h] != nil })
}

// Verdict is what Release found.
type Verdict struct {
	// Claims lacks the holders that are Released.
	Claims   Claims
	Released []Holder
	// Notes say why the others that no longer ask are not.
	Notes []message.Message
	// Due is when the next grace period ends, or zero.
	Due time.Time
}

// Release drops each claim whose holder has surely not asked for the whole grace period.
func (c Claims) Release(d Demand, basis Basis, now time.Time) Verdict {
	v := Verdict{Claims: Claims{Holders: maps.Clone(c.Holders), Queues: c.Queues}}
	withheld := func(format string, args ...any) {
		v.Notes = append(v.Notes, message.New(syncer.ReasonRemovalWithheld, "Nothing is removed from spoke %q. "+format, append([]any{d.Spoke}, args...)...))
	}
	for _, holder := range c.Leaving(d) {
		claim := c.Holders[holder]
		due := claim.Left.Add(d.Hub.Settings.ProvisionGrace)
		// A Repository that is there, and does not ask, needs no further proof.
		lost := holder.In(d.Hub) == nil && (basis.of(holder) == "" || holder != Unknown && basis.of(holder) != claim.Basis)
		switch doubt, doubtful := d.doubtAbout(holder); {
		case doubtful:
			withheld("%s", doubt.String())
		case lost && holder == TheNamespace:
			withheld("The Namespace asked for it before this hub was rebuilt. Set %s on it again, and remove that if you mean to.", syncer.AnnotationProvision)
		case lost:
			withheld("The Repository CRD is missing, being deleted or was installed anew, so %s may have been lost with it. "+
				"Restore that, or delete there what has the label %s.", holder.describe(), syncer.LabelProvisioned)
		case claim.Left.IsZero():
		case now.Before(due):
			v.Notes = append(v.Notes, message.New(syncer.ReasonRemovalScheduled, "Spoke %q is no longer needed by %s. What was made there for it alone is removed at %s.",
				d.Spoke, holder.describe(), due.Format(time.RFC3339)))
			v.Due = earlier(v.Due, due)
		default:
			delete(v.Claims.Holders, holder)
			v.Released = append(v.Released, holder)
		}
	}
	return v
}

// SpentQueues gives the unwanted LocalQueues whose grace period is over, and when the
// next one's ends. None is spent while a holder is leaving: it may be that holder's.
func (c Claims) SpentQueues(d Demand, now time.Time) (spent []string, due time.Time) {
	if len(c.Leaving(d)) > 0 {
		return nil, due
	}
	for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
		if end := c.Queues[name].Add(d.Hub.Settings.ProvisionGrace); len(c.Holders) > 0 && now.Before(end) {
			due = earlier(due, end)
		} else {
			spent = append(spent, name)
		}
	}
	return spent, due
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
