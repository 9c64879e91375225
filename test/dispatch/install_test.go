package dispatch_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// installer follows docs/migration.md. The hub has its controller already, so each of these
// tests borrows a spoke as a cluster with none. Nothing there runs a Deployment.
type installer struct {
	fixture.Tenant
	cluster *rig.Cluster
}

// kubectl is what `ko apply` runs. It merges on the client, unlike the rig's Apply.
func (i installer) kubectl(input string, args ...string) string {
	i.Helper()
	path, err := tool.Path(i.Context(), tool.Kubectl, os.Stderr)
	i.Must(err)
	cmd := exec.CommandContext(i.Context(), path, append([]string{"--kubeconfig", i.cluster.Kubeconfig}, args...)...)
	cmd.Env, cmd.Dir, cmd.Stdin = []string{"HOME=" + clusters.Dir}, clusters.Root, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		i.Fatalf("kubectl %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// awaitRight waits until the answer for the namespace's workload-controller account is the one wanted.
func (i installer) awaitRight(namespace, verb, resource string, want bool) {
	i.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               serviceaccount.MakeUsername(namespace, rig.ControllerAccount),
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource},
	}}
	i.Eventually(func(ctx context.Context) error {
		answer, err := i.cluster.Kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && answer.Status.Allowed != want {
			return fmt.Errorf("%s may %s %s: %t", review.Spec.User, verb, resource, !want)
		}
		return err
	})
}

func (i installer) deployment() *appsv1.Deployment {
	i.Helper()
	deployment, err := i.cluster.Kube.AppsV1().Deployments(rig.SystemNamespace).Get(i.Context(), "workload-controller", metav1.GetOptions{})
	i.Must(err)
	return deployment
}

func TestInstallOverSyncerService(t *testing.T) {
	t.Parallel()
	i := installer{fixture.Tenant{T: t}, clusters.Spokes[0]}
	i.kubectl("", "apply", "-f", "test/dispatch/testdata/syncer-service.yaml")
	i.awaitRight(rig.SystemNamespace, "create", "secrets", true)
	old := i.deployment()

	i.kubectl("", "-n", rig.SystemNamespace, "create", "configmap", "config-syncer", "--from-literal=report-only=true")
	i.kubectl("", "apply", "-f", "config")

	i.awaitRight(rig.SystemNamespace, "create", "secrets", false)
	i.awaitRight(rig.SystemNamespace, "watch", "namespaces", true)
	replaced := i.deployment()
	if replaced.UID != old.UID {
		t.Error("the Deployment was not replaced in place")
	}
	fresh, err := clusters.Hub.Kube.AppsV1().Deployments(rig.SystemNamespace).Get(t.Context(), old.Name, metav1.GetOptions{})
	i.Must(err)
	// The rig adds this variable to the hub's.
	container := &fresh.Spec.Template.Spec.Containers[0]
	container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "HUB_NAME" })
	if diff := cmp.Diff(fresh.Spec, replaced.Spec); diff != "" {
		t.Errorf("-a fresh install +one over syncer-service:\n%s", diff)
	}

	i.kubectl("", "apply", "-f", "config")
	if again := i.deployment(); again.Generation != replaced.Generation {
		t.Error("a second apply restarts the controller")
	}
	if got := i.kubectl("", "-n", rig.SystemNamespace, "get", "configmap", "config-syncer", "-o", "jsonpath={.data.report-only}"); got != "true" {
		t.Errorf("applying config/ left report-only at %q", got)
	}
}

func TestInstallBesideTheOperatorsSyncerService(t *testing.T) {
	t.Parallel()
	const theirs = "openshift-pipelines"
	i := installer{fixture.Tenant{T: t}, clusters.Spokes[1]}
	manifest, err := os.ReadFile("testdata/syncer-service.yaml")
	i.Must(err)
	i.kubectl(strings.ReplaceAll(string(manifest), rig.SystemNamespace, theirs), "apply", "-f", "-")
	i.kubectl("", "apply", "-k", "examples/gitops/openshift")

	i.awaitRight(rig.SystemNamespace, "watch", "namespaces", true)
	i.awaitRight(rig.SystemNamespace, "create", "secrets", false)
	i.awaitRight(theirs, "create", "secrets", true)
}

func TestInstalledPodPassesRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	i := installer{fixture.Tenant{T: t}, clusters.Hub}
	template := i.deployment().Spec.Template
	admit := func() error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "controller", Labels: template.Labels}, Spec: template.Spec}
		_, err := i.cluster.Kube.CoreV1().Pods(rig.SystemNamespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	i.Must(admit())

	// The baseline level would allow this.
	template.Spec.Containers[0].SecurityContext.Capabilities = nil
	if err := admit(); err == nil || !strings.Contains(err.Error(), `PodSecurity "restricted`) {
		t.Errorf("the namespace does not enforce the restricted level: %v", err)
	}
}
