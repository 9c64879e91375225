package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// Names from config/.
const (
	SystemNamespace   = "syncer-service"
	ControllerAccount = "workload-controller"

	controllerDeployment = "workload-controller"
	manifests            = "config/*.yaml"
)

// stopTimeout is how long Kubernetes gives a pod by default.
const stopTimeout = 30 * time.Second

// ControllerOptions says how to run the controller. The zero value runs this checkout's on the first hub.
type ControllerOptions struct {
	// Binary is the executable to run in place of cmd/controller.
	Binary string
	Args   []string
	// Env holds NAME=value pairs that override the Deployment's and the rig's. HUB_NAME is the hub's Name.
	Env []string
	Hub *Cluster
	// Kubeconfig replaces that of the shipped ServiceAccount, for instance to go through a proxy.
	Kubeconfig []byte
	// NoWait returns without waiting for the readiness probe.
	NoWait bool
}

// Controller is one running replica.
type Controller struct {
	*Process
	MetricsURL string
	// ProbesURL is the base of /readiness and /health.
	ProbesURL string

	killed   atomic.Bool
	stopOnce sync.Once
}

// StartController installs config/ on a hub, and runs the controller as a subprocess under
// the shipped ServiceAccount. Each call starts a further replica.
func (r *Rig) StartController(ctx context.Context, opts ControllerOptions) (*Controller, error) {
	hub := cmp.Or(opts.Hub, r.Hub)
	var err error
	if opts.Binary == "" {
		if opts.Binary, err = Build(ctx, "./cmd/controller", r.opts.Progress); err != nil {
			return nil, err
		}
	}
	if err := hub.Install(ctx); err != nil {
		return nil, err
	}
	if opts.Kubeconfig == nil {
		if opts.Kubeconfig, err = hub.KubeconfigFor(ctx, SystemNamespace, ControllerAccount); err != nil {
			return nil, err
		}
	}
	probes, metrics, err := freeAddressPair()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("syncer-", probes.Port())
	kubeconfig := hub.file(name + ".kubeconfig")
	if err := os.WriteFile(kubeconfig, opts.Kubeconfig, 0o600); err != nil {
		return nil, err
	}
	shipped, err := r.Read(manifests)
	if err != nil {
		return nil, err
	}
	env, err := deploymentEnv(shipped)
	if err != nil {
		return nil, err
	}
	env = append(env,
		"KUBECONFIG="+kubeconfig, "SYSTEM_NAMESPACE="+SystemNamespace, "KUEUE_NAMESPACE="+KueueNamespace,
		"HUB_NAME="+hub.Name, "KUBERNETES_MIN_VERSION="+anyKubernetes,
		"PROBES_ADDRESS="+probes.String(), "PROFILING_PORT=0",
		"METRICS_PROMETHEUS_HOST="+metrics.Addr().String(), fmt.Sprint("METRICS_PROMETHEUS_PORT=", metrics.Port()),
	)
	env = append(env, opts.Env...)
	if err := hub.showHubName(ctx, env); err != nil {
		return nil, err
	}
	p, err := r.StartProcess(hub.Name+"-"+name, env, opts.Binary, opts.Args...)
	if err != nil {
		return nil, err
	}
	controller := &Controller{Process: p, MetricsURL: "http://" + metrics.String() + "/metrics", ProbesURL: "http://" + probes.String()}
	if !opts.NoWait {
		if err := p.Await(ctx, Answers(controller.ProbesURL+"/readiness")); err != nil {
			p.Kill()
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.controllers = append(r.controllers, controller)
	return controller, nil
}

// Metrics scrapes the controller.
func (c *Controller) Metrics(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.MetricsURL, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// Kill is a crash: the controller gets no time to give up its lease.
func (c *Controller) Kill() {
	c.killed.Store(true)
	c.Process.Kill()
}

// Stop ends the controller as Kubernetes would. The first call reports a data race in the
// log, an end that nobody asked for, or a shutdown that did not finish.
func (c *Controller) Stop() (err error) {
	c.stopOnce.Do(func() { err = errors.Join(c.terminate(), c.dataRace()) })
	return err
}

func (c *Controller) terminate() error {
	if c.killed.Load() {
		return nil
	}
	if c.hasExited() {
		return c.exitError()
	}
	// SIGCONT wakes a controller that a test has frozen.
	_, _ = c.Signal(syscall.SIGTERM), c.Signal(syscall.SIGCONT)
	select {
	case <-c.exited:
		if c.cmd.ProcessState.ExitCode() > 0 {
			return c.exitError()
		}
		return nil
	case <-time.After(stopTimeout):
		c.Kill()
		return fmt.Errorf("%s was still running %s after SIGTERM:\n%s", c.name, stopTimeout, c.logTail())
	}
}

func (c *Controller) dataRace() error {
	_, report, found := strings.Cut(c.Log(), "WARNING: DATA RACE")
	if !found {
		return nil
	}
	report, _, _ = strings.Cut(report, "==================")
	return fmt.Errorf("%s met a data race:%s", c.name, report)
}

// Install applies config/ to a hub. Only the first call does, so settings outlast a controller's restart.
func (c *Cluster) Install(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// With nodes, the caller installs with ko. To apply the Deployment again would take its image away.
	if c.installed || c.rig.opts.Nodes {
		return nil
	}
	err := c.Apply(ctx, "", manifests)
	c.installed = err == nil
	return err
}

// Configure sets keys in a hub's config-syncer. An empty value removes its key.
func (c *Cluster) Configure(ctx context.Context, settings map[string]string) error {
	if err := c.Install(ctx); err != nil {
		return err
	}
	data := map[string]*string{}
	for key, value := range settings {
		if data[key] = nil; value != "" {
			data[key] = &value
		}
	}
	patch, err := json.Marshal(map[string]any{"data": data})
	if err != nil {
		return err
	}
	_, err = c.Kube.CoreV1().ConfigMaps(SystemNamespace).Patch(ctx, syncer.SettingsConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

var built = struct {
	sync.Mutex
	paths map[string]string
}{paths: map[string]string{}}

// Build returns the executable of one of the checkout's programs, such as ./cmd/controller.
// It builds once in a process, with the race detector if the caller has it.
func Build(ctx context.Context, pkg string, progress io.Writer) (string, error) {
	built.Lock()
	defer built.Unlock()
	if path, done := built.paths[pkg]; done {
		return path, nil
	}
	path, err := tool.Build(ctx, pkg, raceDetector, progress)
	if err == nil {
		built.paths[pkg] = path
	}
	return path, err
}
