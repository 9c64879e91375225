//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/catalog"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
)

// The mount is optional, as in Konflux's task, so nothing but the step would notice that it is empty.
func TestSecretThatOnlyABundleTaskNames(t *testing.T) {
	parallel(t)
	const secret = "snyk-secret"
	p := newProject(t, "bundle", map[string]string{syncer.AnnotationAllowSecrets: "*"})
	token := rand.Text()
	p.createSecret(secret, map[string]string{"snyk_token": token})
	use := tektonv1.PipelineTask{Name: "sast-snyk-check"}
	task := catalog.KonfluxTask(use)
	task.Spec.Steps[0].VolumeMounts = []corev1.VolumeMount{{Name: secret, MountPath: "/etc/secrets"}}
	task.Spec.Steps[0].Script = fmt.Sprintf("sha256sum /etc/secrets/snyk_token | grep %x", sha256.Sum256([]byte(token)))
	ref, err := catalog.Push(t.Context(), registryAddress+"/catalog", task)
	fixture.Must(t, err)

	p.wantGreen(p.pushRun(edited(t, pushExample, func(run *tektonv1.PipelineRun) {
		spec := run.Spec.PipelineSpec
		use.TaskRef, use.RunAfter = &tektonv1.TaskRef{ResolverRef: ref}, []string{spec.Tasks[0].Name}
		spec.Tasks = append(spec.Tasks, use)
	})), secret)

	copied := p.spoke.secrets.first(t, secret, func(s *corev1.Secret) bool { return s.Name == secret })
	wantOrder(t, copied, p.spoke.pods.first(t, "a pod", anyOne))
	pods, err := world.Hub.Kube.CoreV1().Pods(p.name).List(t.Context(), metav1.ListOptions{})
	if fixture.Must(t, err); len(pods.Items) > 0 {
		t.Errorf("the hub has the pod %s", pods.Items[0].Name)
	}
}
