//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"slices"

	"codeberg.org/mvdkleijn/forgejo-sdk/forgejo/v3"
	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// wantGreen checks all that a served run comes to. It returns the hub run and its git-auth copy as first written.
func (p *project) wantGreen(commit string, otherSecrets ...string) (*tektonv1.PipelineRun, *corev1.Secret) {
	t := p.t
	t.Helper()
	run := p.wantVerdict(commit, forgejo.StatusSuccess)
	p.wantClonedByPod()
	p.wantEvent(world.Hub, run.Name, string(syncer.ReasonDelivered))

	gitAuth := run.Annotations[keys.GitAuthSecret]
	p.wantCopiesCameAndWent(append(otherSecrets, gitAuth)...)
	return run, p.spoke.secrets.first(t, "the git-auth Secret", func(s *corev1.Secret) bool { return s.Name == gitAuth })
}

// wantVerdict waits until Gitea shows how the commit's run ended, and returns the hub run.
func (p *project) wantVerdict(commit string, want forgejo.StatusState) *tektonv1.PipelineRun {
	p.t.Helper()
	var got forgejo.StatusState
	p.eventually(func(context.Context) (err error) {
		if got, err = p.status(commit); got == forgejo.StatusPending {
			return fmt.Errorf("commit %s is pending", commit)
		}
		return err
	})
	run := p.run(commit)
	if got != want || !run.IsDone() || run.IsSuccessful() != (want == forgejo.StatusSuccess) {
		p.t.Fatalf("Gitea shows %s, want %s; the run has %+v", got, want, run.Status.Conditions)
	}
	return run
}

// run returns the one run that PaC made for a commit.
func (p *project) run(commit string) *tektonv1.PipelineRun {
	p.t.Helper()
	runs, err := world.Hub.Tekton.TektonV1().PipelineRuns(p.name).List(p.t.Context(), metav1.ListOptions{LabelSelector: keys.SHA + "=" + commit})
	fixture.Must(p.t, err)
	if len(runs.Items) != 1 {
		p.t.Fatalf("commit %s has %d runs, want 1", commit, len(runs.Items))
	}
	return &runs.Items[0]
}

// wantClonedByPod takes Gitea's word for it, not the run's.
func (p *project) wantClonedByPod() {
	p.t.Helper()
	clients := world.gitea.clonedBy(p.name)
	if len(clients) == 0 {
		p.t.Fatal("Gitea served the repository to nobody")
	}
	for _, client := range clients {
		p.spoke.pods.first(p.t, fmt.Sprintf("a pod at %s, which cloned", client), func(pod *corev1.Pod) bool {
			return pod.Status.PodIP == client.String()
		})
	}
}

// wantCopiesCameAndWent checks that these Secrets alone were ever on the spoke, and that only their sources remain.
func (p *project) wantCopiesCameAndWent(want ...string) {
	p.t.Helper()
	p.eventually(func(ctx context.Context) error {
		left, err := world.spoke.Kube.CoreV1().Secrets(p.name).List(ctx, metav1.ListOptions{})
		if err == nil && len(left.Items) > 0 {
			return fmt.Errorf("Secret %s is still on the spoke", left.Items[0].Name)
		}
		return err
	})
	var got []string
	for _, secret := range p.spoke.secrets.all() {
		got = append(got, secret.Name)
		if secret.Labels[syncer.LabelHub] == "" || len(secret.OwnerReferences) == 0 {
			p.t.Errorf("copy %s had labels %v and owners %v, want the hub's label and an owner", secret.Name, secret.Labels, secret.OwnerReferences)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		p.t.Errorf("the spoke has had the Secrets %v, want %v", got, want)
	}
	for _, name := range want {
		if _, err := world.Hub.Kube.CoreV1().Secrets(p.name).Get(p.t.Context(), name, metav1.GetOptions{}); err != nil {
			p.t.Errorf("the source of %s: %v", name, err)
		}
	}
}

// wantEvent waits for an event on the named object, and returns its message.
func (p *project) wantEvent(c *rig.Cluster, object, reason string) (message string) {
	p.t.Helper()
	p.eventually(func(ctx context.Context) error {
		events, err := c.Kube.CoreV1().Events(p.name).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + object + ",reason=" + reason})
		if err != nil {
			return err
		}
		if len(events.Items) == 0 {
			return fmt.Errorf("%s on %s has no event %s", object, c.Name, reason)
		}
		message = events.Items[0].Message
		return nil
	})
	return message
}
