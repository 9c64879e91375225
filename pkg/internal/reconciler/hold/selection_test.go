package hold

import (
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

func TestDecide(t *testing.T) {
	now := time.Unix(1e9, 0)
	contested := &hub.Workload{Live: true, Candidates: []string{"east", "west"}}
	lease := func(name string, age time.Duration) *hub.SelectionLease {
		return &hub.SelectionLease{Spoke: name, Renewed: now.Add(-age)}
	}
	waiting, released := spoke.Hold{Waiting: true}, spoke.Hold{Released: true}
	for name, c := range map[string]struct {
		workload  *hub.Workload
		lease     *hub.SelectionLease
		hold      spoke.Hold
		barred    bool
		selection Selection
		move      move
	}{
		"first with quota":             {contested, nil, waiting, false, Ours, take},
		"no quota yet":                 {contested, nil, spoke.Hold{}, false, Undecided, stay},
		"chosen":                       {contested, lease("east", time.Second), waiting, false, Ours, stay},
		"another is chosen":            {contested, lease("west", hub.SelectionTerm-time.Second), waiting, false, Theirs, stay},
		"the other's selection lapsed": {contested, lease("west", hub.SelectionTerm), waiting, false, Ours, take},
		"the other gave up":            {contested, lease("", 0), waiting, false, Ours, take},
		"the other is no candidate":    {contested, lease("north", 0), waiting, false, Ours, take},
		"ours lapsed: others first":    {contested, lease("east", hub.SelectionTerm), waiting, false, Theirs, stay},
		"ours lapsed: nobody came":     {contested, lease("east", retakeAt), waiting, false, Ours, take},
		"chosen, and lost its quota":   {contested, lease("east", 0), spoke.Hold{}, false, Theirs, yield},
		"chosen, and barred since":     {contested, lease("east", 0), waiting, true, Theirs, yield},
		"barred":                       {contested, nil, waiting, true, Theirs, stay},
		"released long ago":            {contested, lease("east", time.Hour), released, false, Ours, stay},
		"released, and lost the race":  {contested, lease("west", 0), released, false, Undecided, stay},
		"placed elsewhere":             {&hub.Workload{Live: true, Cluster: "west"}, lease("east", 0), waiting, false, Theirs, stay},
		"not a candidate":              {&hub.Workload{Live: true, Candidates: []string{"west"}}, nil, waiting, false, Undecided, stay},
	} {
		selection, move, _ := contest{spoke: "east", workload: c.workload, lease: c.lease, hold: c.hold, eligible: !c.barred, now: now}.decide()
		if selection != c.selection || move != c.move {
			t.Errorf("%s: got selection %d and move %d, want %d and %d", name, selection, move, c.selection, c.move)
		}
	}
}
