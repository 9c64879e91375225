package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

// PaC's own Merge says what a Repository inherits.
func TestInheritedSecretsAreGuarded(t *testing.T) {
	const global = `spec: {git_provider: {webhook_secret: {name: hook}}, incoming: [{type: webhook-url, secret: {name: incoming}}],
		params: [{name: p, secret_ref: {name: param}}], settings: {ai: {secret_ref: {name: ai}}}}`
	for _, own := range []string{
		"spec: {}",
		"spec: {git_provider: {secret: {name: token}}}",
		"spec: {git_provider: {webhook_secret: {name: own}}, params: [], incoming: []}",
		"spec: {params: [{name: a, value: b}], settings: {ai: {}}}",
		"metadata: {annotations: {syncer.tekton.dev/allow-secrets: 'param, a*'}}",
	} {
		repo, parent := parse[pacv1alpha1.Repository](t, own), parse[pacv1alpha1.Repository](t, global)
		got := plan.RepositoryOf(&repo).Inheriting(plan.RepositoryOf(&parent)).Guarded
		repo.Spec.Merge(parent.Spec)
		want := plan.RepositoryOf(&repo).Guarded
		slices.Sort(got)
		if slices.Sort(want); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: guarded %q, want %q", own, got, want)
		}
	}
}

func TestARerunGetsTheGitAuthOfAFinishedRunOfItsRepository(t *testing.T) {
	snapshot := world{hub: objects(secret(gitAuth, byPaC, ownedBy("first")))}.snapshot(t)
	const done, running = "status: {conditions: [{type: Succeeded, status: 'False'}]}", "status: {}"
	for _, test := range []struct {
		repository, earlierRepository, status string
		want                                  plan.Verdict
	}{
		{"app", "app", done, plan.Deliver},
		{"app", "app", running, plan.Refuse},
		{"app", "other", done, plan.Refuse},
		{"", "", done, plan.Refuse},
	} {
		run := &plan.Run{UID: runUID, GitAuth: gitAuth, Repository: test.repository}
		earlier := parse[pipelinev1.PipelineRun](t, test.status)
		earlier.Annotations = set{keys.Repository: test.earlierRepository}
		if owner, found := snapshot.GitAuthOwner(run); found && run.Reruns(&earlier) {
			run.RerunOf = owner.UID
		}
		if item, _ := plan.For(snapshot, run, nil, spoke).Item(object.ID{Kind: object.Secret, Name: gitAuth}); item.Verdict != test.want {
			t.Errorf("%+v: %s", test, item.Verdict)
		}
	}
	asking := &plan.Run{UID: runUID, Repository: "app", RerunOf: "first"}
	if got := summary(plan.For(snapshot, asking, ask(object.Secret, gitAuth), spoke)); got != gitAuth+" Refuse:NeverDelivered!" {
		t.Errorf("a mere request gets %s", got)
	}
}

func TestDeadNamesDoNotCountTowardTheLimit(t *testing.T) {
	var links []string
	for i := range 300 {
		links = append(links, fmt.Sprint("dead-", i))
	}
	p := world{
		hub:  objects(account("build", append(links, "push")), secret("push"), configMap("ca")),
		repo: set{"configmaps": "ca, gone"}, spec: inline() + runAs("build"),
	}.plan(t)
	var delivered []string
	for _, item := range p.Items {
		if item.Verdict != plan.Skip {
			delivered = append(delivered, fmt.Sprint(item.Name, " ", item.Verdict))
		}
	}
	if want := []string{"ca Deliver", "push Deliver", "build Deliver"}; !slices.Equal(delivered, want) || len(p.Refusals)+len(p.Warnings) > 0 {
		t.Errorf("%q, refusals %v, warnings %v", delivered, p.Refusals, p.Warnings)
	}
	if len(p.Items) > plan.MaxObjects {
		t.Errorf("the plan has %d items", len(p.Items))
	}
}

func TestAnAGitPullRequestIsAFork(t *testing.T) {
	const app = "https://git.invalid/team/app"
	for branch, want := range map[string]bool{"refs/pull/7/head": true, "refs/heads/main": false, "fix": false} {
		run := &pipelinev1.PipelineRun{}
		run.Annotations = set{keys.RepoURL: app, keys.SourceRepoURL: app, keys.SourceBranch: branch, keys.PullRequest: "7"}
		if got := plan.RunOf(run).Fork; got != want {
			t.Errorf("%s: fork = %v", branch, got)
		}
	}
}
