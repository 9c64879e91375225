package rig

import (
	"context"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// KueueNamespace holds the spokes' kubeconfigs on a hub, and the hub's account on a spoke.
const KueueNamespace = "kueue-system"

const kueueConfig = `apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: %s
health: {healthProbeBindAddress: %q}
metrics: {bindAddress: "0"}
webhook: {host: %q, port: %d, certDir: %q}
leaderElection: {leaderElect: false}
clientConnection: {qps: 1000, burst: 2000}
controller:
  groupKindConcurrency: {Workload.kueue.x-k8s.io: 10}
featureGates: {VisibilityOnDemand: false}
integrations:
  frameworks: []
  externalFrameworks: [pipelineruns.v1.tekton.dev]
`

const kueueHubConfig = `multiKueue:
  origin: %s
  externalFrameworks: [{name: PipelineRun.v1.tekton.dev}]
`

// startKueue starts Kueue and the stand-in for tekton-kueue. Kueue's webhooks are not registered.
func (c *Cluster) startKueue(ctx context.Context) error {
	probes, webhook, err := freeAddressPair()
	if err != nil {
		return err
	}
	config := fmt.Sprintf(kueueConfig, KueueNamespace, probes, webhook.Addr(), webhook.Port(), c.rig.Dir)
	if c.isHub() {
		config += fmt.Sprintf(kueueHubConfig, c.Origin)
	}
	if err := os.WriteFile(c.file("kueue.yaml"), []byte(config), 0o600); err != nil {
		return err
	}
	// Kueue fills this in. Without its own certificate management it would read from /etc.
	certificate := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kueue-webhook-server-cert"}}
	if _, err := c.Kube.CoreV1().Secrets(KueueNamespace).Create(ctx, certificate, metav1.CreateOptions{}); err != nil {
		return err
	}

	env := []string{"KUBECONFIG=" + c.Kubeconfig, "NAMESPACE=" + KueueNamespace, lazyGC}
	kueue, err := c.rig.StartProcess(c.Name+"-kueue", env, c.rig.tools[tool.Kueue], "--config="+c.file("kueue.yaml"))
	if err != nil {
		return err
	}
	adapter, err := c.rig.StartProcess(c.Name+"-adapter", env, c.rig.tools[tool.Adapter])
	if err != nil {
		return err
	}
	if err := adapter.Await(ctx, adapter.Logged("Starting workers")); err != nil {
		return err
	}
	return kueue.Await(ctx, Answers("http://"+probes.String()+"/readyz"))
}
