package integration_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// providersFile is named to the other hub's controller.
func providersFile() string { return filepath.Join(clusters.Dir, "providers.yaml") }

// pluginScript reads a token from a Secret on the hub, as the controller, like the real ones. It fails if a profile's
// variables reach it, or if the profile's own part does not.
const pluginScript = `#!/bin/sh
[ -z "$MORE" ] || exit 1
case $KUBERNETES_EXEC_INFO in *'"name":"named"'*) ;; *) exit 1 ;; esac
token=$(%q --cache-dir=%q -n kueue-system get secret "$1" -o go-template='{{.data.token | base64decode}}') || exit
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%%s"}}' "$token"
`

const profileStatus = `{"status": {"conditions": [], "accessProviders": [{"name": "small", "cluster": {
  "server": %q, "certificate-authority-data": %q, "extensions": [
    {"name": "client.authentication.k8s.io/exec", "extension": {"namespace": %q, "name": "named"}},
    {"name": "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs", "extension": {"MORE": "1"}}]}}]}}`

// The test is not parallel, because another one also joins the other hub to west.
func TestAClusterProfileSpokeGetsItsCopies(t *testing.T) {
	n := tenant{fixture.NewTenant(t, otherHub, west)}
	name, ctx := n.Namespace, t.Context()
	n.Apply(otherHub, fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueCluster, metadata: {name: %s},
spec: {clusterSource: {clusterProfileRef: {name: west}}}}`, name))
	t.Cleanup(func() {
		n.Must(otherHub.Kueue.KueueV1beta2().MultiKueueClusters().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	run := n.sendAs(n.NewRun("build"), west, name)
	n.Eventually(run.Told(syncer.ReasonKubeconfigMissing, "CLUSTER_PROFILE_PROVIDERS"))

	kubectl, err := tool.Path(ctx, tool.Kubectl, os.Stderr)
	command := filepath.Join(t.TempDir(), "plugin")
	n.Must(err, os.WriteFile(command, fmt.Appendf(nil, pluginScript, kubectl, t.TempDir()), 0o700)) //nolint:gosec // It is a program.
	n.Must(os.WriteFile(providersFile(), fmt.Appendf(nil, `credentialsProviders: [{name: small, execConfig: {
  apiVersion: client.authentication.k8s.io/v1, command: %q, args: [west-token], provideClusterInfo: true}}]`, command), 0o600))
	n.Eventually(run.Told(syncer.ReasonKubeconfigMissing, "watch clusterprofiles", "examples/gitops/clusterprofile"))

	kubeconfig, err := west.Identity(ctx, name, rig.SpokeRole)
	n.Must(err)
	identity, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	n.Must(err)
	inKueues := tenant{fixture.Tenant{T: t, Hub: otherHub, Namespace: rig.KueueNamespace}}
	inKueues.Apply(otherHub, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: west-token}, stringData: {token: %s}}`, identity.BearerToken))
	crd, err := clusters.ReadModule(ctx, "sigs.k8s.io/cluster-inventory-api", "config/crd/bases/*_clusterprofiles.yaml")
	n.Must(err, otherHub.ApplyObjects(ctx, "", crd...), otherHub.Apply(ctx, "", "examples/gitops/clusterprofile/role.yaml"))
	inKueues.Apply(otherHub, `{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ClusterProfile, metadata: {name: west},
spec: {clusterManager: {name: test}}}`)
	status := fmt.Appendf(nil, profileStatus, west.Config.Host, base64.StdEncoding.EncodeToString(west.Config.CAData), n.Namespace)
	profiles := otherHub.Dynamic.Resource(inventory.ClusterProfileSchemeGroupVersionResource).Namespace(rig.KueueNamespace)
	n.Must(fixture.ErrOf(profiles.Patch(ctx, "west", types.MergePatchType, status, metav1.PatchOptions{}, "status")))
	n.Eventually(n.copiedFrom(otherHub, west, run.Secret.Name))

	n.CreateSources("named")
	for holder, secret := range map[tenant]string{n: "named", inKueues: "west-token"} {
		asks := holder.sendAs(holder.NewRun("asks", secret), west, name)
		n.Eventually(asks.Told(syncer.ReasonNeverDelivered, secret), holder.copiedFrom(otherHub, west, asks.Secret.Name))
		if _, err := west.Kube.CoreV1().Secrets(holder.Namespace).Get(ctx, secret, metav1.GetOptions{}); err == nil {
			t.Errorf("the spoke got %s", secret)
		}
	}
}
