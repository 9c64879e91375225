package integration_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func TestSharedCopyHasFewOwnersAndOutlastsAllButTheLastRun(t *testing.T) {
	const count, maxOwners = 40, 16
	n := newTenant(t, listsPush)
	n.CreateSources("push")
	var runs []*rig.Run
	for i := range count {
		runs = append(runs, n.send(n.NewRun(fmt.Sprint("run-", i)), east))
	}
	for _, run := range runs {
		n.Eventually(run.Told(syncer.ReasonDelivered, `"push"`))
	}
	made := n.Secret(east, "push")
	if owners, writes := len(made.OwnerReferences), n.audited(`"push"`); owners > maxOwners || writes > maxOwners {
		t.Errorf("the copy has %d owners after %d writes", owners, writes)
	}

	for _, run := range runs[:count-1] {
		n.Must(run.Finish(n.Context(), east))
		n.Eventually(n.NoSecret(east, run.Secret.Name))
	}
	n.Eventually(n.ownedBy(east, "push", runs[count-1].Name))
	if n.Secret(east, "push").UID != made.UID {
		t.Error("the copy was gone for a while")
	}
	n.Must(runs[count-1].Finish(n.Context(), east))
	n.Eventually(east.Holds(n.Namespace))
}

func TestRunStartsJustAsTheLastOneEnds(t *testing.T) {
	n := newTenant(t, listsPush)
	n.CreateSources("push")
	last := n.send(n.NewRun("first"), east)
	n.Eventually(n.copied(east, "push"))
	for i := range 15 {
		next := n.NewRun(fmt.Sprint("run-", i)).AddPreStep()
		n.Must(next.Submit(n.Context()), next.Enqueue(n.Context()), next.Reserve(n.Context(), east), next.CreateTwin(n.Context(), east))
		n.gate(next, east)
		var both errgroup.Group
		both.Go(func() error { return last.Recall(n.Context(), east) })
		both.Go(func() error { return next.Place(n.Context(), east.Name) })
		n.Must(both.Wait())
		n.Eventually(passed(next, east), n.ownedBy(east, "push", next.Name))
		last = next
	}
}

func TestEachHubTouchesOnlyItsOwn(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "push"})
	n.onOtherHub().annotateNamespace(annotations{syncer.AnnotationAllowSecrets: "push"})
	for c, link := range map[*rig.Cluster]string{hub: "ours", otherHub: "theirs"} {
		n.CreateSecret(c, fixture.NewSecret("push"))
		n.CreateSecret(c, fixture.NewSecret(link))
		n.relink(c, "default", link)
	}
	ours := n.send(n.NewRun("ours", "push").AddPreStep(), east)
	n.gate(ours, east)
	n.Eventually(passed(ours, east))
	push := n.Secret(east, "push")

	theirs := otherHub.NewRun(n.Namespace, "theirs").AddPreStep(param(syncer.ParamSecrets, "push"))
	n.gate(n.send(theirs, east), east)
	n.Eventually(waits(theirs, east, syncer.ReasonConflict, `hub "hub"`), n.copiedFrom(otherHub, east, theirs.Secret.Name, "theirs"), n.links(east, "default", "ours", "theirs"))
	n.Consistently(n.Unchanged(east, push), n.keeps(theirs, east))

	n.Must(ours.Finish(n.Context(), east))
	n.Eventually(passed(theirs, east), n.links(east, "default", "theirs"))
	n.Now(n.copiedFrom(otherHub, east, "push"), n.wrote(0, theirs.Secret.Name))
}
