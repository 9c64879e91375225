// Package provision_test tests provisioning on real Kueue, with a hub and two spokes.
//
// A test that changes a setting, a role or a CRD, or stops the controller, is not
// parallel, and puts things back.
package provision_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	patience = 90 * time.Second
	// grace is shorter than the time for which a warning must last, so a warning that
	// nothing is removed comes after the moment at which it would have been.
	grace = time.Second
	// runner is the ClusterRole that the settings name and the spokes let us bind.
	runner = "pipeline-runner"
)

var (
	fleet            *rig.Rig
	hub, east, west  *rig.Cluster
	controller       *rig.Controller
	standardSettings = map[string]string{
		"provision-grace": grace.String(), "provision-delete-namespaces": "true", "provision-namespace-labels": "team",
		"provision-cluster-roles": runner + ", unbindable",
	}
)

const spokeRoles = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pipeline-runner}
rules: [{apiGroups: [""], resources: [pods/log], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unbindable}
rules: [{apiGroups: [""], resources: [pods/exec], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bind-runner}
rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [bind], resourceNames: [pipeline-runner]}]
`

func TestMain(m *testing.M) {
	// The tests mostly wait. -parallel on the command line still has the last word.
	if err := errors.Join(flag.Set("test.parallel", "16"), run(m)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	if fleet, err = rig.Start(ctx, rig.Options{Spokes: 2, Dispatch: true}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Stop()) }()
	hub, east, west = fleet.Hub, fleet.Spokes[0], fleet.Spokes[1]
	for _, spoke := range fleet.Spokes {
		applied := spoke.ApplyYAML(ctx, "", spokeRoles)
		if _, err := spoke.Identity(ctx, rig.SpokeAccount, "bind-runner"); cmp.Or(applied, err) != nil {
			return cmp.Or(applied, err)
		}
	}
	if err := hub.Configure(ctx, standardSettings); err != nil {
		return err
	}
	if controller, err = fleet.StartController(ctx, rig.ControllerOptions{}); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

// configure changes settings for one test.
func configure(t *testing.T, settings map[string]string) {
	t.Helper()
	must(t, hub.Configure(t.Context(), settings))
	t.Cleanup(func() {
		restored := maps.Clone(settings)
		for key := range restored {
			restored[key] = standardSettings[key]
		}
		must(t, hub.Configure(context.Background(), restored))
	})
}

// whileDown stops the controller, does something, and starts another.
func whileDown(t *testing.T, do func()) {
	t.Helper()
	must(t, controller.Stop())
	defer func() {
		started, err := fleet.StartController(t.Context(), rig.ControllerOptions{NoWait: true})
		must(t, err)
		controller = started
	}()
	do()
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	must(t, rig.Eventually(t.Context(), patience, check))
}
