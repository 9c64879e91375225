package delivery

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

func minted(o *object.Object) *object.Object {
	return with(o, func(o *object.Object) { o.Annotations[syncer.AnnotationMinted] = "{}" })
}

func TestTheHubsSecretNeverServesForAToken(t *testing.T) {
	const granted = "1"
	for name, c := range map[string]struct {
		found    *object.Object
		version  string
		state    State
		action   Action
		bypassed bool
	}{
		"nothing yet":                     {nil, gittoken.Unminted, Pending, "", false},
		"no token to be had":              {nil, gittoken.Unobtainable, Absent, "", false},
		"a token":                         {nil, granted, Pending, Create, false},
		"our copy of it":                  {minted(secret("narrow", "hub", twin)), granted, Copied, "", false},
		"our copy, with the hub's put in": {minted(secret("wide", "hub", twin)), granted, Pending, Update, false},
		"our copy of one that has ended":  {minted(secret("old", "hub", twin)), gittoken.Unobtainable, Absent, "", false},
		"our earlier copy of the hub's":   {secret("wide", "hub", twin), granted, Pending, Update, false},
		"the same, and no token":          {secret("wide", "hub", twin), gittoken.Unobtainable, Absent, Withdraw, false},
		"syncer-service's":                {secret("wide", "", twin), granted, Pending, Adopt, true},
		"syncer-service's, with no owner": {secret("wide", ""), granted, Pending, Adopt, true},
		"syncer-service's, and no token":  {secret("wide", "", twin), gittoken.Unobtainable, Absent, "", true},
		"the spoke's own":                 {secret("other", ""), granted, Conflict, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			gitAuth := item(plan.Deliver)
			gitAuth.GitAuth, gitAuth.Minted, gitAuth.Version = true, true, c.version
			w := newWorld(nil, minted(secret("narrow", "")))
			if w.Original = secret("wide", ""); c.version != granted {
				w.Source = nil
			}
			w.SetFound(c.found, w.Alive)
			w.claim(twin, gitAuth)
			outcome, write := Evaluate(gitAuth, []metav1.OwnerReference{twin}, w.Observed), w.step()
			if outcome.State != c.state || outcome.Bypassed != c.bypassed || write.Action != c.action {
				t.Errorf("it is %s, bypassed: %t, and next is %q", outcome.State, outcome.Bypassed, write.Action)
			}
			if write.Action != "" && write.Wanted != nil && !write.Wanted.SameData(w.Source) {
				t.Error("something other than the token is written")
			}
		})
	}
}

func TestACopyLosesItsRecordWithItsToken(t *testing.T) {
	w := newWorld(minted(secret("narrow", "hub", twin)), secret("wide", ""))
	w.claim(twin, item(plan.Deliver))
	if w.step(); len(w.Found.Annotations) > 0 || !w.Found.SameData(w.Source) {
		t.Errorf("the copy has the annotations %v", w.Found.Annotations)
	}
}
