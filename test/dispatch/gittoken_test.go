package dispatch_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/githost"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const ownRepo, secondRepo, extraRepo = "team/app", "team/second", "team/lib"

// Pods run nothing on the rig, so real git clones for the task, with the Secret that its pod mounts.
func TestARunThatQueuedPastItsTokensLifeClones(t *testing.T) {
	t.Parallel()
	hosts := fixture.NewGitHosts(t, clusters.Hub)
	first, _ := hosts.AddGitHub(ownRepo, secondRepo, extraRepo)
	second, _ := hosts.AddGitHub(ownRepo, secondRepo, extraRepo)
	gitLab := hosts.AddGitLab(ownRepo, secondRepo, extraRepo)
	hosts.Apply(clusters.Hub, "{apiVersion: v1, kind: ConfigMap, metadata: {name: pipelines-as-code}, "+
		"data: {secret-github-app-scope-extra-repos: "+extraRepo+"}}")
	hosts.Configure()
	for name, c := range map[string]struct {
		host        *githost.Host
		mode, queue string
	}{
		"fresh on GitHub, behind the pre-step": {&first.Host, "fresh", rig.Queue},
		"read-only on GitHub, behind the hold": {&second.Host, "read-only", rig.HeldQueue},
		"read-only on GitLab, behind the hold": {&gitLab.Host, "read-only", rig.HeldQueue},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newTenant(t)
			if c.host == &gitLab.Host {
				n.JoinProject(gitLab, ownRepo)
			}
			n.AskForTokens(c.host, ownRepo, c.mode)
			run := n.NewRun("late").SetQueue(c.queue)
			if c.queue == rig.Queue {
				run.AddPreStep()
			}
			run.PipelineRun.Labels[rig.LabelKeepRunning] = "clone"
			// A run's own annotations have no say.
			run.PipelineRun.Annotations[keys.InstallationID], run.PipelineRun.Annotations[keys.GHEURL] = "99", "http://127.0.0.1:1"
			run.PipelineRun.Annotations[keys.RepoURL] = c.host.URL + "/" + secondRepo
			run.PipelineRun.Annotations[keys.SourceRepoURL] = c.host.URL + "/" + secondRepo
			onHub := n.queuePastItsToken(run, c.host, c.queue)

			spoke := n.AwaitSpoke(run)
			n.awaitPod(run, spoke, "clone")
			n.Now(fixture.HoldsToken(run, spoke, c.host), fixture.TokensAre(c.host, 2, 1))
			copied := n.Secret(spoke, run.Secret.Name)
			git := githost.NewClient(t, copied.Data)
			n.Must(git.Clone(t.Context(), c.host.URL+"/"+ownRepo))
			if err := git.Push(t.Context(), "topic"); c.mode == "fresh" {
				n.Must(err, git.Clone(t.Context(), c.host.URL+"/"+extraRepo))
			} else {
				n.refused(err, "403")
				n.refused(git.Clone(t.Context(), c.host.URL+"/"+extraRepo), "not found")
			}
			n.refused(git.Clone(t.Context(), c.host.URL+"/"+secondRepo), "not found")

			n.Must(spoke.FinishPods(t.Context(), n.Namespace, run.Name))
			n.awaitEnd(run, tektonv1.PipelineRunReasonSuccessful)
			n.Eventually(fixture.TokensAre(c.host, 2, 0), spoke.Holds(n.Namespace), n.Unchanged(clusters.Hub, onHub))
			n.refused(githost.NewClient(t, copied.Data).Clone(t.Context(), c.host.URL+"/"+ownRepo), "Authentication failed")
			events, err := run.Events(t.Context())
			n.Must(err)
			for _, event := range events {
				if event.Type == corev1.EventTypeWarning && event.Source.Component == "tekton-syncer" {
					t.Errorf("a healthy run got the warning %s: %s", event.Reason, event.Message)
				}
			}
		})
	}
}

// queuePastItsToken keeps the run in a stopped queue until the token in the hub's Secret has ended, and gives that Secret.
func (n tenant) queuePastItsToken(run *rig.Run, host *githost.Host, queue string) *corev1.Secret {
	n.Helper()
	n.patchLocalQueue(queue, `{"spec": {"stopPolicy": "Hold"}}`)
	n.Eventually(func(ctx context.Context) error {
		found, err := clusters.Hub.Kueue.KueueV1beta2().LocalQueues(n.Namespace).Get(ctx, queue, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if active := meta.FindStatusCondition(found.Status.Conditions, kueue.LocalQueueActive); active == nil || active.Reason != "Stopped" {
			return fmt.Errorf("the queue has not stopped: %v", found.Status.Conditions)
		}
		return nil
	})
	old := host.Issue(githost.Token{Repos: []string{ownRepo, secondRepo}, Read: true, Write: true, Expires: time.Now().Add(3 * time.Second)})
	run.Secret.Data = map[string][]byte{
		".gitconfig":         fmt.Appendf(nil, "[credential %q]\nhelper=store\n", host.URL),
		".git-credentials":   fmt.Appendf(nil, "http://git:%s@%s/%s", url.QueryEscape(old.Value), host.Name(), ownRepo),
		"git-provider-token": []byte(url.QueryEscape(old.Value)),
	}
	n.Must(run.Submit(n.Context()))
	// Nothing is minted while it queues.
	n.Eventually(func(ctx context.Context) error { return fixture.ErrOf(run.WorkloadOn(ctx, clusters.Hub)) }, fixture.TokensAre(host, 1, 0))
	n.refused(githost.NewClient(n, run.Secret.Data).Clone(n.Context(), host.URL+"/"+ownRepo), "Authentication failed")
	onHub := n.Secret(clusters.Hub, run.Secret.Name)
	n.patchLocalQueue(queue, `{"spec": {"stopPolicy": "None"}}`)
	return onHub
}

func (n tenant) refused(err error, words string) {
	n.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		n.Fatalf("git gave %v, want a refusal with %q", err, words)
	}
}
