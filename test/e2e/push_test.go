//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"codeberg.org/mvdkleijn/forgejo-sdk/forgejo/v3"
	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func TestPreStep(t *testing.T) {
	parallel(t)
	p := newProject(t, "pre-step", nil)
	if _, err := p.tryGit("ls-remote", p.url); err == nil || !strings.Contains(err.Error(), "could not read Username") {
		t.Fatalf("reading the repository without credentials gave %v, want a demand for them", err)
	}

	_, gitAuth := p.wantGreen(p.pushRun(shipped(t, pushExample)))

	passed := p.spoke.preSteps.first(t, "a pre-step that passed", (*tektonv1beta1.CustomRun).IsSuccessful)
	wantOrder(t, gitAuth, passed, p.spoke.pods.first(t, "a pod", anyOne))
}

func TestHold(t *testing.T) {
	parallel(t)
	p := newProject(t, "hold", nil)
	p.useHold()

	_, gitAuth := p.wantGreen(p.pushRun(edited(t, pushExample, withoutPreStep)))

	wantOrder(t, gitAuth, p.spoke.twins.first(t, "a twin", anyOne))
}

func TestFollow(t *testing.T) {
	parallel(t)
	p := newProject(t, "follow", nil)

	_, gitAuth := p.wantGreen(p.pushRun(edited(t, pushExample, withoutPreStep)))

	wantOrder(t, p.spoke.twins.first(t, "a twin", anyOne), gitAuth)
}

const secondSecret = "registry-push"

// pushAskingForSecondSecret pushes a run that fails unless its pod reads that Secret's value.
func (p *project) pushAskingForSecondSecret() string {
	p.t.Helper()
	password := rand.Text()
	p.createSecret(secondSecret, map[string]string{"password": password})
	return p.pushRun(edited(p.t, pushExample, func(run *tektonv1.PipelineRun) {
		preStep, clone := &run.Spec.PipelineSpec.Tasks[0], run.Spec.PipelineSpec.Tasks[1].TaskSpec
		preStep.Params = tektonv1.Params{{
			Name: syncer.ParamSecrets, Value: tektonv1.ParamValue{Type: tektonv1.ParamTypeArray, ArrayVal: []string{secondSecret}},
		}}
		clone.Steps = append(clone.Steps, tektonv1.Step{
			Name: "log-in", Image: clone.Steps[0].Image,
			EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secondSecret}}}},
			Script:  fmt.Sprintf(`printf %%s "$password" | sha256sum | grep %x`, sha256.Sum256([]byte(password))),
		})
	}))
}

func TestSecondSecretPermitted(t *testing.T) {
	parallel(t)
	p := newProject(t, "permitted", map[string]string{syncer.AnnotationAllowSecrets: "registry-*"})

	p.wantGreen(p.pushAskingForSecondSecret(), secondSecret)
}

func TestRefusedHeldRunShowsItsCauseOnThePullRequest(t *testing.T) {
	parallel(t)
	p := newProject(t, "held-refused", nil)
	p.useHold()
	p.createSecret(secondSecret, map[string]string{"password": rand.Text()})

	commit := p.openPullRequest(map[string]string{
		".tekton/pull-request.yaml": edited(t, pullRequestExample, func(run *tektonv1.PipelineRun) {
			run.Annotations[syncer.AnnotationSecrets] = secondSecret
		}),
		clonePipeline: shipped(t, clonePipeline),
	})

	p.wantVerdict(commit, forgejo.StatusFailure)
	p.wantComment(secondSecret, syncer.AnnotationAllowSecrets)
	if twins := p.spoke.twins.all(); len(twins) > 0 {
		t.Errorf("the spoke got the twin %s", twins[0].Name)
	}
}

func TestSecondSecretRefused(t *testing.T) {
	parallel(t)
	p := newProject(t, "refused", nil)

	run := p.wantVerdict(p.pushAskingForSecondSecret(), forgejo.StatusFailure)

	failed := p.spoke.preSteps.first(t, "a pre-step that failed", (*tektonv1beta1.CustomRun).IsFailure)
	if got := failed.Status.GetCondition(apis.ConditionSucceeded); got.Reason != string(syncer.ReasonNotAllowed) {
		t.Errorf("the pre-step failed with %+v, want the reason %s", got, syncer.ReasonNotAllowed)
	}
	message := p.wantEvent(world.Hub, run.Name, string(syncer.ReasonNotAllowed))
	if !strings.Contains(message, secondSecret) || !strings.Contains(message, syncer.AnnotationAllowSecrets) {
		t.Errorf("the event says %q, want the Secret's name and the annotation that would permit it", message)
	}
	for _, secret := range p.spoke.secrets.all() {
		if secret.Name != run.Annotations[keys.GitAuthSecret] {
			t.Errorf("Secret %s reached the spoke", secret.Name)
		}
	}
	if pods := p.spoke.pods.all(); len(pods) > 0 {
		t.Errorf("pod %s was made after a refusal", pods[0].Name)
	}
}

func TestRemotePipelineByPath(t *testing.T) {
	parallel(t)
	p := newProject(t, "by-path", nil)

	p.wantPullRequestCloned(map[string]string{
		".tekton/pull-request.yaml": shipped(t, pullRequestExample),
		clonePipeline:               shipped(t, clonePipeline),
	})
}

func TestRemotePipelineByURL(t *testing.T) {
	parallel(t)
	library := newCheckout(t, "library")
	version := library.push("main", map[string]string{clonePipeline: shipped(t, clonePipeline)})
	p := newProject(t, "by-url", nil)

	p.wantPullRequestCloned(map[string]string{
		".tekton/pull-request.yaml": edited(t, pullRequestExample, func(run *tektonv1.PipelineRun) {
			run.Annotations[keys.Pipeline] = library.url + "/raw/commit/" + version + "/" + clonePipeline
		}),
	})
}

// openPullRequest opens the project's first, and returns its commit.
func (p *project) openPullRequest(files map[string]string) string {
	p.t.Helper()
	commit := p.push("change", files)
	p.awaitBranch("change")
	_, _, err := world.gitea.CreatePullRequest(giteaUser, p.name, forgejo.CreatePullRequestOption{Head: "change", Base: "main", Title: "Add a pipeline"})
	fixture.Must(p.t, err)
	return commit
}

// wantComment waits for a comment on the first pull request that has all the words.
func (p *project) wantComment(words ...string) {
	p.t.Helper()
	p.eventually(func(context.Context) error {
		comments, _, err := world.gitea.ListIssueComments(giteaUser, p.name, 1, forgejo.ListIssueCommentOptions{})
		var bodies []string
		for _, comment := range comments {
			if rig.HasAll(comment.Body, words...) {
				return nil
			}
			bodies = append(bodies, comment.Body)
		}
		return errors.Join(err, fmt.Errorf("the pull request has no comment with %q, only %q", words, bodies))
	})
}

// wantPullRequestCloned opens a pull request whose run uses clonePipeline.
func (p *project) wantPullRequestCloned(files map[string]string) {
	p.t.Helper()
	commit := p.openPullRequest(files)

	run, _ := p.wantGreen(commit)

	if results := run.Status.Results; len(results) != 1 || results[0].Value.StringVal != commit {
		p.t.Errorf("the hub run has the results %+v, want commit %s", results, commit)
	}
}
