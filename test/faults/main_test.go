// Package faults_test runs the controller against real API servers, through proxies that
// break the way to them. docs/faults.md states what these tests expect.
package faults_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// clusters is one hub and two spokes. Each test sees only its own part of them; see world.
var clusters *rig.Rig

func TestMain(m *testing.M) {
	// The tests mostly wait for timers, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()
	ctx := context.Background()
	_, err := rig.Build(ctx, "./cmd/controller", os.Stderr)
	if err != nil {
		log.Fatal(err)
	}
	if clusters, err = rig.Start(ctx, rig.Options{Spokes: 2, Unregistered: true}); err != nil {
		log.Fatal(err)
	}
	if err = clusters.Hub.Install(ctx); err == nil {
		m.Run()
	}
	if err := errors.Join(err, clusters.Stop()); err != nil {
		log.Fatal(err)
	}
}
