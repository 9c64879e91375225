// Package dispatch_test runs the controller, under the shipped roles, beside real Kueue
// and Tekton. The tests share one rig and have a namespace each.
package dispatch_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

var (
	// clusters has one hub and two spokes.
	clusters   *rig.Rig
	controller *rig.Controller
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	err := flag.Set("test.parallel", "16")
	if err == nil {
		err = runTests(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if clusters, err = rig.Start(ctx, rig.Options{Spokes: 2, Dispatch: true, Resolvers: true}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clusters.Stop()) }()
	if controller, err = clusters.StartController(ctx, rig.ControllerOptions{}); err != nil {
		return err
	}
	leaks, err := clusters.WatchForLeaks(ctx)
	if err != nil {
		return err
	}
	if m.Run() != 0 {
		err = errors.New("some tests failed; RIG_KEEP=1 keeps the logs")
	}
	return errors.Join(err, leaks())
}
