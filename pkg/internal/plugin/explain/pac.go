package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode"
	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/manifest"
)

// Placeholders of Pipelines-as-Code's that need no event.
const (
	paramGitAuth   = "git_auth_secret"
	paramNamespace = "target_namespace"
)

// gitAuthStandIn has the form of the name that Pipelines-as-Code makes up for each run.
const gitAuthStandIn = "pac-gitauth-xxxxxx"

// isTemplate reports whether a run is written for Pipelines-as-Code.
func (f *fileHub) isTemplate(pr *pipelinev1.PipelineRun) bool {
	for key := range pr.Annotations {
		if strings.HasPrefix(key, pipelinesascode.GroupName+"/") && key != keys.GitAuthSecret {
			return true
		}
	}
	return f.namesGitAuth(pr)
}

// namesGitAuth reports whether the spec has the placeholder for the git-auth Secret.
func (f *fileHub) namesGitAuth(pr *pipelinev1.PipelineRun) bool {
	meta := metav1.ObjectMeta{Annotations: map[string]string{keys.GitAuthSecret: f.gitAuth}}
	return refs.Find(&pipelinev1.PipelineRun{ObjectMeta: meta, Spec: pr.Spec}).MentionsGitAuth
}

// actAsPaC changes a run as Pipelines-as-Code does before it creates one: it writes in the
// Pipeline and Tasks, and names the git-auth Secret. It returns those that the files lack.
// That project's own resolver fetches from the network, and fails at the first that is missing.
func (f *fileHub) actAsPaC(pr *pipelinev1.PipelineRun) (absent []string) {
	if ref := pr.Spec.PipelineRef; ref != nil && ref.Resolver == "" {
		if found, ok := named[*pipelinev1.Pipeline](f.Set, ref.Name); ok {
			pr.Spec.PipelineRef, pr.Spec.PipelineSpec = nil, found.Spec.DeepCopy()
		} else {
			absent = append(absent, fmt.Sprintf("Pipeline %q", ref.Name))
		}
	}
	if spec := pr.Spec.PipelineSpec; spec != nil {
		absent = slices.Concat(f.inline(spec.Tasks), f.inline(spec.Finally))
	}
	// A run that was fetched from a hub has been through this, and keeps its names.
	if pr.Annotations[keys.GitAuthSecret] == "" || f.namesGitAuth(pr) {
		metav1.SetMetaDataAnnotation(&pr.ObjectMeta, keys.GitAuthSecret, f.gitAuth)
		pr.GenerateName, pr.Name = cmp.Or(pr.GenerateName, pr.Name+"-"), ""
	}
	slices.Sort(absent)
	return slices.Compact(absent)
}

func (f *fileHub) inline(tasks []pipelinev1.PipelineTask) (absent []string) {
	for i := range tasks {
		ref := tasks[i].TaskRef
		if !isInlined(ref) {
			continue
		}
		if task, ok := named[*pipelinev1.Task](f.Set, ref.Name); ok {
			tasks[i].TaskRef, tasks[i].TaskSpec = nil, &pipelinev1.EmbeddedTask{TaskSpec: task.Spec}
		} else if ref.Name != "" {
			absent = append(absent, fmt.Sprintf("Task %q", ref.Name))
		}
	}
	return absent
}

// isInlined reports whether Pipelines-as-Code puts a Task in the place of a reference.
func isInlined(ref *pipelinev1.TaskRef) bool {
	if ref == nil || ref.Resolver != "" || ref.Kind == "ClusterTask" {
		return false
	}
	return ref.APIVersion == "" || strings.HasPrefix(ref.APIVersion, pipeline.GroupName+"/")
}

// named finds the first document of a type and name.
func named[T metav1.Object](set *manifest.Set, name string) (found T, ok bool) {
	for _, document := range set.Documents {
		if typed, ok := document.Object.(T); ok && typed.GetName() == name {
			return typed, true
		}
	}
	return found, false
}
