// Package cli_test runs the built kubectl-syncer against a hub, two spokes and the controller.
// The tests of doctor break the hub for everyone, so they run one by one, before the parallel ones.
package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const patience = 2 * time.Minute

var (
	fleet  *rig.Rig
	hub    *rig.Cluster
	plugin string
	// spoke gets the runs. spare is there to be broken.
	spoke, spare *rig.Cluster
)

// The tests play Kueue, so its configuration is only there to be read.
const kueueConfig = `
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations: {externalFrameworks: [pipelineruns.v1.tekton.dev]}
    multiKueue: {origin: multikueue, externalFrameworks: [{name: PipelineRun.v1.tekton.dev}]}
`

func TestMain(m *testing.M) {
	code, err := 1, start(context.Background())
	if err == nil {
		code = m.Run()
	}
	if fleet != nil {
		err = errors.Join(err, fleet.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func start(ctx context.Context) (err error) {
	if plugin, err = rig.Build(ctx, "./cmd/kubectl-syncer", os.Stderr); err != nil {
		return err
	}
	if fleet, err = rig.Start(ctx, rig.Options{Spokes: 2}); err != nil {
		return err
	}
	hub, spoke, spare = fleet.Hub, fleet.Spokes[0], fleet.Spokes[1]
	if err := hub.ApplyYAML(ctx, rig.KueueNamespace, kueueConfig); err != nil {
		return err
	}
	// With no HUB_NAME, as in the Deployment that the plugin reads.
	_, err = fleet.StartController(ctx, rig.ControllerOptions{Env: []string{"HUB_NAME="}})
	return err
}
