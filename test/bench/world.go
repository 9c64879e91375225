package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// tenant is the namespace of every live run.
const tenant = "tenant"

// world is a fresh hub and spoke, for one scenario and one subject.
type world struct {
	settings
	subject subject

	rig        *rig.Rig
	hub, spoke *rig.Cluster
	// toSpoke delays and logs the subject's requests. toHub logs them, if start is told to.
	toHub, toSpoke  *proxy.Proxy
	spokeKubeconfig []byte
	// far is the spoke as Kueue's identity sees it from the hub: as distant as for the subject, by another proxy.
	far *clients
	// copies holds the tokens that have shown up in far's Secrets.
	copies *arrivals
}

func inNewWorld(ctx context.Context, s settings, subject subject, measure func(context.Context, *world) error) (err error) {
	w := &world{settings: s, subject: subject}
	if subject.binary == "" {
		if w.subject.binary, err = rig.Build(ctx, "./cmd/controller", os.Stderr); err != nil {
			return err
		}
	}
	if w.rig, err = rig.Start(ctx, rig.Options{Spokes: 1, Unregistered: true}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.rig.Stop()) }()
	w.hub, w.spoke = w.rig.Hub, w.rig.Spokes[0]

	var proxies [3]*proxy.Proxy
	for i, c := range []*rig.Cluster{w.hub, w.spoke, w.spoke} {
		if proxies[i], err = proxy.Start(c.Config, w.rig.Certificate); err != nil {
			return err
		}
		defer proxies[i].Close()
		if c == w.spoke {
			proxies[i].Delay(s.delay)
		}
	}
	w.toHub, w.toSpoke = proxies[0], proxies[1]
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := w.furnish(ctx, proxies[2]); err != nil {
		return err
	}
	return measure(ctx, w)
}

func (w *world) furnish(ctx context.Context, bare *proxy.Proxy) error {
	identity, err := w.spoke.Identity(ctx, rig.SpokeAccount, rig.SpokeRole)
	if err != nil {
		return err
	}
	if w.spokeKubeconfig, err = w.toSpoke.Kubeconfig(identity); err != nil {
		return err
	}
	if w.far, err = newClients(identity, bare.URL); err != nil {
		return err
	}
	if err := errors.Join(w.hub.Install(ctx), w.rig.Tenant(ctx, tenant), w.hub.RegisterSpoke(ctx, w.spoke.Name, w.spokeKubeconfig)); err != nil {
		return err
	}
	if _, err := w.hub.CreateRepository(ctx, tenant, nil); err != nil {
		return err
	}
	if w.copies, err = observe(ctx, w.far.core.Secrets(tenant), tokenOf); err != nil {
		return err
	}
	if w.subject.peer {
		return w.suitPeer(ctx)
	}
	if w.pprofPort != 0 {
		const patch = `{"data": {"runtime-profiling": "enabled"}}`
		_, err = w.hub.Kube.CoreV1().ConfigMaps(rig.SystemNamespace).Patch(ctx, "config-observability", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	}
	return err
}

// route is how the subject reaches the hub.
type route int

const (
	// direct is for timings, to which a proxy would add its own work.
	direct route = iota
	logged
)

// start runs the subject and does not wait for it.
func (w *world) start(ctx context.Context, route route) (*rig.Controller, error) {
	opts := rig.ControllerOptions{Binary: w.subject.binary, NoWait: true, Env: []string{fmt.Sprint("PROFILING_PORT=", w.pprofPort)}}
	if w.subject.peer {
		opts.Env = append(opts.Env, "GOGC=100") // Go's default, in place of our Deployment's.
	}
	opts.Env = append(opts.Env, w.env...)
	if route == logged {
		kubeconfig, err := w.hub.KubeconfigFor(ctx, rig.SystemNamespace, rig.ControllerAccount)
		if err != nil {
			return nil, err
		}
		if opts.Kubeconfig, err = w.toHub.Kubeconfig(kubeconfig); err != nil {
			return nil, err
		}
	}
	return w.rig.StartController(ctx, opts)
}

// startWarm runs the subject, and returns once it has served a run and come to rest.
func (w *world) startWarm(ctx context.Context, route route) (*rig.Controller, error) {
	runs, err := w.prepare(ctx, "warm-up", 1, w.upToAdmission)
	if err != nil {
		return nil, err
	}
	controller, err := w.start(ctx, route)
	if err != nil {
		return nil, err
	}
	if err := w.admit(ctx, runs[0]); err != nil {
		return nil, err
	}
	if _, err := w.copies.await(ctx, w.limit, runs[0].Token); err != nil {
		return nil, fmt.Errorf("the first run was not served: %w\n%s", err, controller.Log())
	}
	return controller, w.settle(ctx, controller)
}

// settle waits for a second in which the subject uses at most 2% of a core.
func (w *world) settle(ctx context.Context, controller *rig.Controller) error {
	return rig.Eventually(ctx, w.limit, func(ctx context.Context) error {
		spent, err := usageDuring(controller, func() error { return sleep(ctx, time.Second) })
		if err == nil && spent.cpu > 20*time.Millisecond {
			return fmt.Errorf("%s is still busy", w.subject.name)
		}
		return err
	})
}

// stop ends the subject. The peer would first work off its queue, which can take minutes.
func (w *world) stop(controller *rig.Controller) error {
	if w.subject.peer {
		controller.Kill()
	}
	return controller.Stop()
}

// report prints one figure.
func (w *world) report(label, format string, args ...any) {
	fmt.Printf("  %-26s %s\n", label, fmt.Sprintf(format, args...))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
