package hold

import (
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
)

func TestDecide(t *testing.T) {
	now := time.Unix(1e9, 0)
	contested := &hub.Workload{Live: true, Nominees: []string{"east", "west"}}
	choice := func(spoke string, age time.Duration) *hub.Choice {
		return &hub.Choice{Spoke: spoke, Renewed: now.Add(-age)}
	}
	waiting, released := Checks{Waiting: true}, Checks{Released: true}
	for name, c := range map[string]struct {
		workload *hub.Workload
		choice   *hub.Choice
		checks   Checks
		barred   bool
		turn     Turn
		move     move
	}{
		"first with quota":            {contested, nil, waiting, false, Ours, take},
		"no quota yet":                {contested, nil, Checks{}, false, Aside, stay},
		"chosen":                      {contested, choice("east", time.Second), waiting, false, Ours, stay},
		"another is chosen":           {contested, choice("west", hub.ChoiceTerm-time.Second), waiting, false, Theirs, stay},
		"the other's choice lapsed":   {contested, choice("west", hub.ChoiceTerm), waiting, false, Ours, take},
		"the other gave up":           {contested, choice("", 0), waiting, false, Ours, take},
		"the other is no nominee":     {contested, choice("north", 0), waiting, false, Ours, take},
		"ours lapsed: others first":   {contested, choice("east", hub.ChoiceTerm), waiting, false, Theirs, stay},
		"ours lapsed: nobody came":    {contested, choice("east", retakeAt), waiting, false, Ours, take},
		"chosen, and lost its quota":  {contested, choice("east", 0), Checks{}, false, Theirs, yield},
		"chosen, and barred since":    {contested, choice("east", 0), waiting, true, Theirs, yield},
		"barred":                      {contested, nil, waiting, true, Theirs, stay},
		"released long ago":           {contested, choice("east", time.Hour), released, false, Ours, stay},
		"released, and lost the race": {contested, choice("west", 0), released, false, Aside, stay},
		"placed elsewhere":            {&hub.Workload{Live: true, Cluster: "west"}, choice("east", 0), waiting, false, Theirs, stay},
		"not a nominee":               {&hub.Workload{Live: true, Nominees: []string{"west"}}, nil, waiting, false, Aside, stay},
	} {
		turn, move, _ := standing{spoke: "east", workload: c.workload, choice: c.choice, checks: c.checks, eligible: !c.barred, now: now}.decide()
		if turn != c.turn || move != c.move {
			t.Errorf("%s: got turn %d and move %d, want %d and %d", name, turn, move, c.turn, c.move)
		}
	}
}
