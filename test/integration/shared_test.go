package integration_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func TestSharedCopyHasFewOwnersAndOutlastsAllButTheLastRun(t *testing.T) {
	const count, maxOwners = 40, 16
	n := newTenant(t, listsPush)
	n.createSources("push")
	var runs []*rig.Run
	for i := range count {
		runs = append(runs, n.send(n.newRun(fmt.Sprint("run-", i)), east))
	}
	for _, run := range runs {
		n.eventually(run.Told(syncer.ReasonDelivered, `"push"`))
	}
	made := n.get(east, "push")
	if owners, writes := len(made.OwnerReferences), n.audited(`"push"`); owners > maxOwners || writes > maxOwners {
		t.Errorf("the copy has %d owners after %d writes", owners, writes)
	}

	for _, run := range runs[:count-1] {
		n.must(run.Finish(n.ctx, east))
		n.eventually(n.lacks(east, run.Secret.Name))
	}
	n.eventually(n.ownedBy(east, "push", runs[count-1].Name))
	if n.get(east, "push").UID != made.UID {
		t.Error("the copy was gone for a while")
	}
	n.must(runs[count-1].Finish(n.ctx, east))
	n.eventually(east.Holds(n.namespace))
}

func TestRunStartsJustAsTheLastOneEnds(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	last := n.send(n.newRun("first"), east)
	n.eventually(n.copied(east, "push"))
	for i := range 15 {
		next := n.newRun(fmt.Sprint("run-", i)).AddPreStep()
		n.must(next.Submit(n.ctx), next.Enqueue(n.ctx), next.Reserve(n.ctx, east), next.CreateTwin(n.ctx, east))
		n.gate(next, east)
		var both errgroup.Group
		both.Go(func() error { return last.Recall(n.ctx, east) })
		both.Go(func() error { return next.Place(n.ctx, east.Name) })
		n.must(both.Wait())
		n.eventually(passed(next, east), n.ownedBy(east, "push", next.Name))
		last = next
	}
}

func TestEachHubTouchesOnlyItsOwn(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "push"})
	_, err := otherHub.CreateRepository(n.ctx, n.namespace, annotations{syncer.AnnotationAllowSecrets: "push"})
	n.must(err)
	for c, link := range map[*rig.Cluster]string{hub: "ours", otherHub: "theirs"} {
		n.create(c, newSecret("push"))
		n.create(c, newSecret(link))
		n.relink(c, "default", link)
	}
	ours := n.send(n.newRun("ours", "push").AddPreStep(), east)
	n.gate(ours, east)
	n.eventually(passed(ours, east))
	push := n.get(east, "push")

	theirs := otherHub.NewRun(n.namespace, "theirs").AddPreStep(param(syncer.ParamSecrets, "push"))
	n.gate(n.send(theirs, east), east)
	n.eventually(waits(theirs, east, syncer.ReasonConflict, `hub "hub"`), n.copiedFrom(otherHub, east, theirs.Secret.Name, "theirs"), n.links(east, "default", "ours", "theirs"))
	n.consistently(n.unchanged(east, push), n.keeps(theirs, east))

	n.must(ours.Finish(n.ctx, east))
	n.eventually(passed(theirs, east), n.links(east, "default", "theirs"))
	n.now(n.copiedFrom(otherHub, east, "push"), n.wrote(0, theirs.Secret.Name))
}
