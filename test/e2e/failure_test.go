//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// explainFailure prints what will be gone with the clusters. With E2E_PAUSE set, it then leaves
// them running until the test is interrupted.
func (e *environment) explainFailure(ctx context.Context) {
	if e.Rig == nil {
		return
	}
	for _, c := range e.Clusters() {
		e.kubectl(ctx, c, "get", "pods,pipelineruns,customruns,taskruns,workloads", "--all-namespaces")
		e.kubectl(ctx, c, "events", "--all-namespaces", "--types=Warning")
	}
	for _, d := range []deployment{pacController, pacWatcher, syncerDeployment} {
		e.kubectl(ctx, e.Hub, "logs", "--namespace="+d.namespace, "--selector=app="+d.name, "--tail=30")
	}
	if os.Getenv("E2E_PAUSE") != "" {
		log.Printf("Paused until interrupted. The logs and kubeconfigs are in %s", e.Dir)
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		<-ctx.Done()
	}
}

func (e *environment) kubectl(ctx context.Context, c *rig.Cluster, args ...string) {
	cmd := exec.CommandContext(ctx, e.tools[tool.Kubectl], append(args, "--request-timeout=30s")...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + e.Dir}
	out, _ := cmd.CombinedOutput()
	fmt.Printf("\n--- %s: kubectl %v\n%s", c.Name, args, out)
}
