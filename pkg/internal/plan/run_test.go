package plan_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

func TestFork(t *testing.T) {
	const app = "https://git.invalid/team/app"
	for _, test := range []struct {
		source, pullRequest string
		want                bool
	}{
		{app, "1", false},
		{"https://git.invalid/Team/App.git/", "1", false},
		{app + "/browse", "1", false},
		{app + "/commits/0a1b2c", "", false},
		{"", "", false},
		{"", "1", true},
		{"https://git.invalid/someone/app", "1", true},
		{app + "-fork", "1", true},
		{"https://git.invalid/someone/app", "", true},
	} {
		run := &pipelinev1.PipelineRun{}
		run.Annotations = set{keys.RepoURL: app, keys.SourceRepoURL: test.source, keys.PullRequest: test.pullRequest}
		if got := plan.RunOf(run).Fork; got != test.want {
			t.Errorf("source %q, pull request %q: fork = %v", test.source, test.pullRequest, got)
		}
	}
}

func TestStop(t *testing.T) {
	const (
		evictor = "KueuePipelineRunController"
		stopped = pipelinev1.PipelineRunSpecStatusStoppedRunFinally
	)
	for _, test := range []struct {
		status    pipelinev1.PipelineRunSpecStatus
		managers  []string
		forwarded bool
	}{
		{pipelinev1.PipelineRunSpecStatusPending, []string{"pac"}, false},
		{pipelinev1.PipelineRunSpecStatusCancelled, []string{"tkn"}, true},
		{pipelinev1.PipelineRunSpecStatusCancelledRunFinally, []string{"tkn"}, true},
		{stopped, []string{"tkn"}, true},
		{stopped, nil, true},
		{stopped, []string{evictor}, false},
		{stopped, []string{evictor, "tkn"}, true},
	} {
		run := parse[pipelinev1.PipelineRun](t, `metadata: {managedFields: [{manager: pac, fieldsV1: {"f:spec": {"f:params": {}}, "f:status": {}}}, {manager: empty}]}`)
		run.Spec.Status = test.status
		for _, manager := range test.managers {
			run.ManagedFields = append(run.ManagedFields, parse[metav1.ManagedFieldsEntry](t, `{manager: `+manager+`, fieldsV1: {"f:spec": {"f:status": {}}}}`))
		}
		if got := plan.RunOf(&run).Stop; test.forwarded && got != test.status || !test.forwarded && got != "" {
			t.Errorf("%s by %v: Stop = %q", test.status, test.managers, got)
		}
	}
}

// This fails when an upgrade of PaC lets a Repository name a Secret in a new place.
func TestEverySecretOfARepositoryIsGuarded(t *testing.T) {
	var named []string
	var fill func(value reflect.Value, path string)
	fill = func(value reflect.Value, path string) {
		switch {
		case value.Type() == reflect.TypeFor[pacv1alpha1.Secret]():
			value.Set(reflect.ValueOf(pacv1alpha1.Secret{Name: path}))
			named = append(named, path)
		case value.Kind() == reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
			fill(value.Elem(), path)
		case value.Kind() == reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
			fill(value.Index(0), path)
		case value.Kind() == reflect.Struct:
			for field, member := range value.Fields() {
				fill(member, path+"."+field.Name)
			}
		}
	}
	repo := &pacv1alpha1.Repository{}
	fill(reflect.ValueOf(&repo.Spec).Elem(), "spec")
	guarded := plan.RepositoryOf(repo).Guarded
	slices.Sort(named)
	if slices.Sort(guarded); len(named) == 0 || !slices.Equal(guarded, named) {
		t.Errorf("named %q, guarded %q", named, guarded)
	}
}
