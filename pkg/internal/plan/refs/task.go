package refs

import (
	"cmp"
	"slices"
	"strconv"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"knative.dev/pkg/kmeta"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// IsPreStep reports whether task is our custom task, in either of its forms.
func IsPreStep(task *pipelinev1.PipelineTask) bool {
	apiVersion, kind := TypeOf(task)
	return apiVersion == syncer.PreStepAPIVersion && kind == syncer.PreStepKind
}

// TypeOf gives the type that a task names. It takes both parts to make a custom task.
func TypeOf(task *pipelinev1.PipelineTask) (apiVersion, kind string) {
	switch {
	case task.TaskRef != nil:
		return task.TaskRef.APIVersion, string(task.TaskRef.Kind)
	case task.TaskSpec != nil:
		return task.TaskSpec.APIVersion, task.TaskSpec.Kind
	default:
		return "", ""
	}
}

func (f *finder) walkTask(where string, task *pipelinev1.PipelineTask, s *scope) {
	guarded := s.guarded || len(task.When) > 0
	if IsPreStep(task) {
		f.hasPreStep = true
		f.recordRequests(where, task, s, guarded)
		return
	}
	if task.PipelineSpec != nil || task.PipelineRef != nil {
		f.walkChild(where, task, s, guarded)
		return
	}

	override := s.overrides[task.Name]
	if override != nil {
		s.overridden.Insert(task.Name)
	}
	f.recordAccount(override, guarded)
	// late gathers what is substituted in the TaskRun, where the pipeline's params are out of sight.
	late := f.podUses(override)
	for _, w := range task.Workspaces {
		late = append(late, f.expandUses(s.workspaces.take(cmp.Or(w.Workspace, w.Name)))...)
	}
	given := f.bind(task.Params, s.params, s.context, func(variable string) (pipelinev1.ParamValue, bool) {
		return stringValue(strconv.Itoa(task.Retries)), variable == "context.pipelineTask.retries"
	})

	var declared pipelinev1.ParamSpecs
	switch apiVersion, kind := TypeOf(task); {
	case apiVersion != "" && kind != "":
		f.uninspected++
		f.need("a controller for the custom task %q", clip(apiVersion)+"/"+clip(kind))
	case task.TaskSpec != nil:
		declared = task.TaskSpec.Params
		late = append(late, f.inlineUses(where+".taskSpec", &task.TaskSpec.TaskSpec, given, s)...)
	case task.TaskRef != nil:
		f.uninspected++
		var us uses
		us.addRef(where+".taskRef", kindTask, task.TaskRef.Name, &task.TaskRef.ResolverRef)
		f.record(us, s.guarded, s.params, s.context)
	}

	if !slices.ContainsFunc(late, use.hasVariable) {
		f.record(late, guarded)
		return
	}
	defaults, context := f.taskDefaults(declared), f.taskContext(task, s)
	for _, combination := range f.combinations(task, s.params, s.context) {
		f.record(late, guarded, withInputs(firstOf(given, f.bind(combination), defaults)), context)
		late = slices.DeleteFunc(late, func(u use) bool { return !u.hasVariable() })
	}
}

// inlineUses are those of an inline task, after the pipeline's rounds of substitution.
func (f *finder) inlineUses(where string, spec *pipelinev1.TaskSpec, given pass, s *scope) uses {
	var own, stepRefs uses
	own.addTask(where, spec)
	us := f.expandUses(own, propagated(s.params, given), s.context)

	inspected := true
	for i := range spec.Steps {
		if ref := spec.Steps[i].Ref; ref != nil {
			inspected = false
			stepRefs.addRef(item(where, "steps", spec.Steps[i].Name)+".ref", kindStepAction, ref.Name, &ref.ResolverRef)
		}
	}
	if !inspected {
		f.uninspected++
	}
	for _, name := range s.workspaces.propagatedTo(spec) {
		us = append(us, f.expandUses(s.workspaces.take(name))...)
	}
	return append(us, stepRefs...)
}

func (f *finder) taskContext(task *pipelinev1.PipelineTask, s *scope) pass {
	values := map[string]string{"context.taskRun.namespace": f.run.Namespace}
	if s.name != "" && !task.IsMatrixed() {
		values["context.taskRun.name"] = kmeta.ChildName(s.name, "-"+task.Name)
	}
	return constants(values)
}

// RequestKinds gives the kind of object that each of a pre-step's params asks for.
var RequestKinds = map[string]object.Kind{syncer.ParamSecrets: object.Secret, syncer.ParamConfigMaps: object.ConfigMap}

func (f *finder) recordRequests(where string, task *pipelinev1.PipelineTask, s *scope, guarded bool) {
	for _, param := range task.Params {
		kind, ok := RequestKinds[param.Name]
		if !ok {
			continue
		}
		request := use{kind: kind, where: item(where, "params", param.Name), optional: guarded}
		value := f.expandValue(param.Value, s.params, s.context)
		for _, list := range append([]string{value.StringVal}, value.ArrayVal...) {
			f.recordRequestList(request, list)
		}
	}
}

func (f *finder) recordRequestList(request use, list string) {
	if !f.spend(len(list)) {
		return
	}
	names, err := policy.ParseNames(list)
	if err != nil {
		f.recordUnknown(Unknown{Kind: request.kind, Where: request.where, Expression: clip(list), Invalid: !hasVariable(list)})
	}
	for _, request.name = range names {
		f.recordIn(f.requests, request)
	}
}
