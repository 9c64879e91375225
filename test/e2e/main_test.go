//go:build e2e && linux

// Package e2e follows a git push through Gitea, Pipelines-as-Code, Kueue and our own pods
// to a pod on the spoke. See docs/e2e.md.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
)

// world is what every test shares.
var world *environment

// TestMain runs three times over, each the parent of the next: outside to fetch and build, as
// the first process of the namespaces to make and clear them, and inside to run the tests.
func TestMain(m *testing.M) {
	flag.Parse()
	log.SetFlags(log.Ltime)
	var err error
	switch os.Getenv(stageVariable) {
	case stageInit:
		err = superviseNamespaces()
	case stageTests:
		err = runTests(m)
	default:
		if err = prepare(context.Background()); err == nil {
			err = enterNamespaces()
		}
	}
	if err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "e2e:", err)
		}
		os.Exit(1)
	}
}

// errReported is a failure whose cause is already in the output.
var errReported = errors.New("failed")

func runTests(m *testing.M) (err error) {
	world = &environment{}
	defer func() { err = errors.Join(err, world.stop()) }()
	if err = world.start(context.Background()); err != nil {
		log.Println("The environment did not start:", err)
	}
	if err == nil && m.Run() == 0 {
		return nil
	}
	world.explainFailure(context.Background())
	return errReported
}
