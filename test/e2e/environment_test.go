//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// patience bounds every wait. It is long because the machine may have two loaded cores.
const patience = 5 * time.Minute

// environment is a rig with nodes, a registry, Gitea and PaC, and with us installed.
type environment struct {
	*rig.Rig
	spoke  *rig.Cluster
	tools  map[tool.Name]string
	gitea  gitea
	pacURL string
}

type step func(context.Context) error

func (e *environment) start(ctx context.Context) error {
	onBoth := func(do func(context.Context, *rig.Cluster) error) step {
		return together(
			func(ctx context.Context) error { return do(ctx, e.Hub) },
			func(ctx context.Context) error { return do(ctx, e.spoke) },
		)
	}
	for _, stage := range []struct {
		activity string
		do       step
	}{
		{"Starting the control planes, Kueue and Tekton", e.startRig},
		{"Starting the nodes and Gitea, and pushing images", together(onBoth(e.startNode), e.startGitea, e.pushImages)},
		{"Installing Tekton's webhook", onBoth(e.installTektonWebhook)},
		{"Installing Pipelines-as-Code", e.installPaC},
		{"ko apply -f config", e.installSyncer},
	} {
		log.Println(stage.activity)
		if err := stage.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", stage.activity, err)
		}
	}
	log.Println("Ready")
	return nil
}

func together(steps ...step) step {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, do := range steps {
			group.Go(func() error { return do(ctx) })
		}
		return group.Wait()
	}
}

func (e *environment) startRig(ctx context.Context) (err error) {
	e.tools = map[tool.Name]string{}
	for _, name := range tools {
		if e.tools[name], err = tool.Path(ctx, name, os.Stderr); err != nil {
			return err
		}
	}
	addresses := map[string]netip.AddrPort{}
	for cluster, network := range networks {
		addresses[cluster] = network.apiServer()
	}
	e.Rig, err = rig.Start(ctx, rig.Options{Spokes: 1, Dispatch: true, Resolvers: true, Nodes: true, Addresses: addresses, APIServerArgs: apiServerArgs})
	if err != nil {
		return err
	}
	e.spoke = e.Spokes[0]
	return startRegistry()
}

func (e *environment) stop() error {
	if e.Rig == nil {
		return nil
	}
	return e.Stop()
}
