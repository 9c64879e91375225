package delivery

import (
	"cmp"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// History is what we remember of our writes to one name. A restart loses it, which costs no write.
type History struct {
	// source, ownership and links are what the object was last given. To have to write any of them again is a repair.
	source    *object.Object
	ownership ownership
	links     []object.Link
	// repairsUntil is when the repairs so far will have been paid off.
	repairsUntil   time.Time
	ownerlessSince time.Time
}

func (h History) with(source *object.Object, owned ownership) History {
	h.source, h.ownership, h.ownerlessSince = cmp.Or(source, h.source), owned, time.Time{}
	return h
}

// WithoutSource lets go of the source's values.
func (h History) WithoutSource() History {
	h.source = nil
	return h
}

// budget allows a burst of repairs, and then one in each period.
type budget struct {
	burst  int
	period time.Duration
}

// repairBudget keeps it cheap to compete with a tool on the spoke. An account
// of the spoke's own is that tool's by right, so there we give way sooner.
func repairBudget(action Action) budget {
	if action == Link {
		return budget{3, 10 * time.Minute}
	}
	return budget{10, 10 * time.Second}
}

func (b budget) spend(until, now time.Time) (next time.Time, allowed bool) {
	debt := max(until.Sub(now), 0) + b.period
	return now.Add(debt), debt <= time.Duration(b.burst)*b.period
}
