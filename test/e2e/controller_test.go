//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"codeberg.org/mvdkleijn/forgejo-sdk/forgejo/v3"
	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	syncerclient "github.com/tekton-syncer/tekton-syncer/pkg/client/clientset/versioned"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// parallel lets a test run beside the others, and checks our pods once it is over.
func parallel(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() { wantHealthyPods(t) })
}

// wantHealthyPods looks for what the shipped probes, security context or roles would break.
func wantHealthyPods(t *testing.T) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	pods, err := awaitPods(ctx, world.Hub, syncerDeployment)
	fixture.Must(t, err)
	for _, pod := range pods {
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount > 0 {
			t.Errorf("pod %s has restarted after %v", pod.Name, status.LastTerminationState.Terminated)
		}
		log, err := world.Hub.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
		fixture.Must(t, err)
		if len(log) == 0 {
			t.Errorf("pod %s has logged nothing", pod.Name)
		}
		for line := range strings.Lines(string(log)) {
			for _, bad := range []string{"is forbidden: User", "read-only file system", "permission denied", world.gitea.token} {
				if strings.Contains(line, bad) {
					t.Errorf("pod %s logged: %s", pod.Name, line)
				}
			}
		}
	}
}

func TestSpokeIsAvailable(t *testing.T) {
	parallel(t)
	client, err := syncerclient.NewForConfig(world.Hub.Config)
	fixture.Must(t, err)
	fixture.Must(t, rig.Eventually(t.Context(), patience, func(ctx context.Context) error {
		spoke, err := client.SyncerV1alpha1().Spokes().Get(ctx, world.spoke.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if got := spoke.Status.Conditions; !meta.IsStatusConditionTrue(got, v1alpha1.ConditionAvailable) || !meta.IsStatusConditionFalse(got, v1alpha1.ConditionDegraded) {
			return fmt.Errorf("the Spoke has %+v", got)
		}
		return nil
	}))
}

func TestImageReportsVersion(t *testing.T) {
	parallel(t)
	ours, err := awaitPods(t.Context(), world.Hub, syncerDeployment)
	fixture.Must(t, err)
	pods := world.Hub.Kube.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "version-"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "controller", Image: ours[0].Spec.Containers[0].Image, Args: []string{"-version"}}},
		},
	}, metav1.CreateOptions{})
	fixture.Must(t, err)
	fixture.Must(t, rig.Eventually(t.Context(), patience, func(ctx context.Context) error {
		got, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err == nil && got.Status.Phase != corev1.PodSucceeded {
			return fmt.Errorf("pod %s is %s", pod.Name, got.Status.Phase)
		}
		return err
	}))

	printed, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	fixture.Must(t, err)
	if string(printed) != version+"\n" {
		t.Errorf("the image's program printed %q, want %s", printed, version)
	}
}

// TestNothingClonesWithoutUs is the control. It is not parallel, so it runs before the others.
func TestNothingClonesWithoutUs(t *testing.T) {
	ctx := t.Context()
	wantHealthyPods(t)
	preStep, plain := newProject(t, "control-pre-step", nil), newProject(t, "control-plain", nil)
	pods, err := syncerDeployment.pods(ctx, world.Hub)
	fixture.Must(t, err)
	t.Cleanup(func() { scaleSyncer(t, len(pods)) })
	scaleSyncer(t, 0)

	commits := map[*project]string{
		preStep: preStep.pushRun(shipped(t, pushExample)),
		plain:   plain.pushRun(edited(t, pushExample, withoutPreStep)),
	}

	// Everything else does its part: each run gets as far as it can without the Secret.
	preStep.eventually(func(context.Context) error {
		if len(preStep.spoke.preSteps.all()) == 0 || len(plain.spoke.pods.all()) == 0 {
			return errors.New("the spoke does not have both a pre-step and a pod")
		}
		return nil
	})
	gitAuth := plain.run(commits[plain]).Annotations[keys.GitAuthSecret]
	if got := plain.wantEvent(world.spoke, plain.spoke.pods.all()[0].Name, "FailedMount"); !strings.Contains(got, gitAuth) {
		t.Errorf("the kubelet says %q, want it to miss Secret %s", got, gitAuth)
	}
	for p, commit := range commits {
		p.eventually(func(ctx context.Context) error {
			_, err := world.Hub.Kube.CoreV1().Secrets(p.name).Get(ctx, p.run(commit).Annotations[keys.GitAuthSecret], metav1.GetOptions{})
			return errors.Join(err, p.isStuck(commit))
		})
	}
	fixture.Must(t, rig.Consistently(ctx, 15*time.Second, func(context.Context) error {
		return errors.Join(preStep.isStuck(commits[preStep]), plain.isStuck(commits[plain]))
	}))

	// The same runs pass once we are back, so we were all that they lacked.
	scaleSyncer(t, len(pods))
	for p, commit := range commits {
		p.wantGreen(commit)
	}
}

func (p *project) isStuck(commit string) error {
	status, err := p.status(commit)
	if err != nil {
		return err
	}
	copies, clones := len(p.spoke.secrets.all()), len(world.gitea.clonedBy(p.name))
	if status != forgejo.StatusPending || copies > 0 || clones > 0 {
		return fmt.Errorf("%s is %s, with %d Secrets on the spoke and %d clones; want it pending with none", p.name, status, copies, clones)
	}
	return nil
}

func scaleSyncer(t *testing.T, replicas int) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas)
	_, err := world.Hub.Kube.AppsV1().Deployments(syncerDeployment.namespace).Patch(ctx, syncerDeployment.name, types.MergePatchType, patch, metav1.PatchOptions{})
	fixture.Must(t, err)
	_, err = awaitPods(ctx, world.Hub, syncerDeployment)
	fixture.Must(t, err)
}
