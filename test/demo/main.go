// Command demo starts a hub and two spokes on loopback, and shows two runs getting their Secrets and one failing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const namespace = "demo"

func main() {
	keep := flag.Bool("keep", false, "leave the clusters up until Ctrl-C, and print their kubeconfigs")
	flag.Parse()
	// The signals stay caught to the end, so that a second Ctrl-C cannot cut the clearing up short.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := run(ctx, *keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) (err error) {
	fmt.Println("Starting a hub and two spokes: kube-apiserver, etcd, the garbage collector, Kueue and Tekton.")
	fmt.Printf("The spokes are %s away. tekton-kueue has a stand-in. Pods run nothing, and are only marked finished.\n", rig.RoundTrip)
	fmt.Println("The first start builds these programs, which takes several minutes.")
	r, err := rig.Start(ctx, rig.Options{Spokes: 2, Dispatch: true})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer func() {
		if err = errors.Join(err, r.Stop()); err == nil {
			fmt.Println("\nEverything has stopped.")
		}
	}()
	for _, part := range []func(context.Context, *rig.Rig) error{prepare, showPreStep, showHold, showFailure} {
		if err := part(ctx, r); err != nil {
			return unlessInterrupted(ctx, err)
		}
	}
	if keep {
		invite(r)
		<-ctx.Done()
	}
	return nil
}

// unlessInterrupted replaces an error that only says how the interruption arrived.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func prepare(ctx context.Context, r *rig.Rig) error {
	fmt.Println("Starting tekton-syncer, under the roles in config/.")
	if _, err := r.StartController(ctx, rig.ControllerOptions{}); err != nil {
		return err
	}
	if err := r.Tenant(ctx, namespace); err != nil {
		return err
	}
	if err := r.HoldQueue(ctx, namespace); err != nil {
		return err
	}
	if _, err := r.Hub.CreateRepository(ctx, namespace, nil); err != nil {
		return err
	}
	return rig.Eventually(ctx, patience, func(ctx context.Context) error { return holdIsActive(ctx, r) })
}

func invite(r *rig.Rig) {
	fmt.Println("\nThe clusters stay up. Their kubeconfigs:")
	for _, cluster := range r.Clusters() {
		fmt.Printf("  %-8s %s\n", cluster.Name, cluster.Kubeconfig)
	}
	fmt.Printf(`
Try, in another terminal:
  export KUBECONFIG=%s
  kubectl get spokes
  kubectl -n %[2]s get runreports
  kubectl -n %[2]s create -f examples/pipelinerun-pre-step.yaml
  kubectl -n %[2]s describe pipelinerun pre-step
  go run ./cmd/kubectl-syncer -n %[2]s explain pre-step

The logs are in %s. Ctrl-C stops everything.
`, r.Hub.Kubeconfig, namespace, r.Dir)
}
