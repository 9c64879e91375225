// Package integration_test runs the controller, under the shipped roles, against real API
// servers and garbage collectors. The tests play Kueue and Tekton, so that they can choose
// the order of things. They share one rig and have a namespace each.
package integration_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

var (
	clusters *rig.Rig
	// Each hub has a controller, and both reach both spokes.
	hub, otherHub, east, west *rig.Cluster
	controller                *rig.Controller
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	if err := errors.Join(flag.Set("test.parallel", "12"), runTests(m)); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	if clusters, err = rig.Start(ctx, rig.Options{Hubs: 2, Spokes: 2}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clusters.Stop()) }()
	hub, otherHub, east, west = clusters.Hubs[0], clusters.Hubs[1], clusters.Spokes[0], clusters.Spokes[1]
	if err := otherHub.Configure(ctx, map[string]string{"origin": otherHub.Origin}); err != nil {
		return err
	}
	leaks, err := clusters.WatchForLeaks(ctx)
	if err != nil {
		return err
	}
	if controller, err = clusters.StartController(ctx, rig.ControllerOptions{}); err != nil {
		return err
	}
	if _, err = clusters.StartController(ctx, rig.ControllerOptions{Hub: otherHub}); err != nil {
		return err
	}
	m.Run()
	return leaks()
}
