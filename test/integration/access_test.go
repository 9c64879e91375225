package integration_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// addSpoke makes a MultiKueueCluster named like the namespace, until the test ends.
func (n tenant) addSpoke(source kueue.ClusterSource) string {
	n.Helper()
	api := hub.Kueue.KueueV1beta2().MultiKueueClusters()
	_, err := api.Create(n.ctx, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}, Spec: kueue.MultiKueueClusterSpec{ClusterSource: source}}, metav1.CreateOptions{})
	n.must(err)
	n.Cleanup(func() { n.must(api.Delete(context.Background(), n.namespace, metav1.DeleteOptions{})) })
	return n.namespace
}

// register is addSpoke for a kubeconfig in a Secret.
func (n tenant) register(kubeconfig []byte) string {
	n.Helper()
	secret := newSecret(n.namespace)
	secret.Data = map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig}
	_, err := hub.Kube.CoreV1().Secrets(rig.KueueNamespace).Create(n.ctx, secret, metav1.CreateOptions{})
	n.must(err)
	return n.addSpoke(kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: secret.Name}})
}

func (n tenant) sendAs(run *rig.Run, spoke *rig.Cluster, name string) *rig.Run {
	n.Helper()
	n.must(run.Submit(n.ctx), run.DispatchAs(n.ctx, spoke, name))
	return run
}

func TestKubeconfigsThatKueueRefusesAreRefused(t *testing.T) {
	t.Parallel()
	ran := filepath.Join(t.TempDir(), "ran")
	t.Cleanup(func() {
		if _, err := os.Stat(ran); !errors.Is(err, fs.ErrNotExist) {
			t.Error("a kubeconfig's command was run")
		}
	})
	for words, edit := range map[string]func(*api.Cluster, *api.AuthInfo){
		"exec plugin": func(_ *api.Cluster, u *api.AuthInfo) {
			u.Token, u.Exec = "", &api.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{ran}, InteractiveMode: api.NeverExecInteractiveMode}
		},
		"auth-provider":              func(_ *api.Cluster, u *api.AuthInfo) { u.AuthProvider = &api.AuthProviderConfig{Name: "oidc"} },
		"tokenFile":                  func(_ *api.Cluster, u *api.AuthInfo) { u.TokenFile = ran },
		"basic auth":                 func(_ *api.Cluster, u *api.AuthInfo) { u.Username, u.Password = "admin", rig.TokenPrefix },
		"certificate-authority file": func(c *api.Cluster, _ *api.AuthInfo) { c.CertificateAuthority = ran },
		"insecure-skip-tls-verify":   func(c *api.Cluster, _ *api.AuthInfo) { c.InsecureSkipTLSVerify = true },
	} {
		t.Run(words, func(t *testing.T) {
			n := newTenant(t, nil)
			file, err := clientcmd.LoadFromFile(east.Kubeconfig)
			n.must(err)
			current := file.Contexts[file.CurrentContext]
			edit(file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo])
			kubeconfig, err := clientcmd.Write(*file)
			n.must(err)
			name := n.register(kubeconfig)
			run := n.sendAs(n.newRun("build"), east, name)
			n.eventually(run.Told(syncer.ReasonKubeconfigInvalid, words), unavailable(name, syncer.ReasonKubeconfigInvalid, words))
			n.now(east.Holds(n.namespace))
		})
	}
}

func TestClusterProfileIsNotSupportedAndHarmsNoOther(t *testing.T) {
	n := newTenant(t, nil)
	name := n.addSpoke(kueue.ClusterSource{ClusterProfileRef: &kueue.ClusterProfileReference{Name: "profile"}})
	stranded, served := n.sendAs(n.newRun("stranded"), east, name), n.send(n.newRun("served"), east)
	n.eventually(stranded.Told(syncer.ReasonNotSupported, "ClusterProfile"), unavailable(name, syncer.ReasonNotSupported), east.Holds(n.namespace, "secrets/"+served.Secret.Name))
}

// TestFromAnEmptyHub has clusters of its own: no PaC, no spoke, and a kubeconfig that is a file.
func TestFromAnEmptyHub(t *testing.T) {
	t.Parallel()
	n := tenant{t, t.Context(), "team"}
	own, err := rig.Start(n.ctx, rig.Options{Spokes: 1, NoPaC: true, Unregistered: true})
	n.must(err)
	defer func() { n.must(own.Stop()) }()
	hub, spoke := own.Hub, own.Spokes[0]
	_, err = own.StartController(n.ctx, rig.ControllerOptions{})
	n.must(err, own.Tenant(n.ctx, n.namespace))

	path := filepath.Join(t.TempDir(), "kubeconfig")
	n.must(hub.ApplyYAML(n.ctx, "", fmt.Sprintf(`---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueCluster, metadata: {name: %s}, spec: {clusterSource: {kubeConfig: {locationType: Path, location: %q}}}}`, spoke.Name, path)))
	n.create(hub, newSecret("push"))
	run := n.send(hub.NewRun(n.namespace, "build"), spoke)
	n.eventually(run.Told(syncer.ReasonKubeconfigMissing, path))
	kubeconfig, err := spoke.Identity(n.ctx, rig.SpokeAccount, rig.SpokeRole)
	n.must(err, os.WriteFile(path, kubeconfig, 0o600))
	n.eventually(n.copiedFrom(hub, spoke, run.Secret.Name))

	crds, err := own.ModuleCRDs(n.ctx, tool.PaCModule)
	n.must(err, hub.ApplyObjects(n.ctx, "", crds...))
	n.eventually(func(ctx context.Context) error {
		_, err := hub.CreateRepository(ctx, n.namespace, listsPush)
		return err
	}, n.copiedFrom(hub, spoke, "push"))
}
