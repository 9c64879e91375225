package manifests_test

import (
	"slices"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// Tekton's webhook makes these two calls, with the default feature flags.
func TestTektonAcceptsWhatWeShip(t *testing.T) {
	objects := read(t, "tekton/*.yaml", "examples/pipelinerun*.yaml", "examples/.tekton/*.yaml")
	for _, object := range objects {
		var resource interface {
			apis.Defaultable
			apis.Validatable
		}
		switch object.GetKind() {
		case "Task":
			resource = typed[tektonv1.Task](t, object)
		case "Pipeline":
			resource = typed[tektonv1.Pipeline](t, object)
		case "PipelineRun":
			resource = typed[tektonv1.PipelineRun](t, object)
		default:
			continue
		}
		ctx := apis.WithinCreate(t.Context())
		resource.SetDefaults(ctx)
		if err := resource.Validate(ctx); err != nil {
			t.Errorf("%s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
}

func TestEveryTaskWaitsForThePreStep(t *testing.T) {
	specs := map[string]*tektonv1.PipelineSpec{
		"clone": &only[tektonv1.Pipeline](t, "Pipeline", "tekton/clone-pipeline.yaml").Spec,
	}
	for _, object := range rig.OfKind(read(t, "examples/pipelinerun-pre-step.yaml", "examples/.tekton/push.yaml"), "PipelineRun") {
		specs[object.GetName()] = typed[tektonv1.PipelineRun](t, object).Spec.PipelineSpec
	}
	for name, spec := range specs {
		first := spec.Tasks[0]
		if ref := first.TaskRef; ref == nil || ref.APIVersion != syncer.PreStepAPIVersion || ref.Kind != syncer.PreStepKind {
			t.Errorf("%s does not begin with the pre-step", name)
		}
		for _, task := range spec.Tasks[1:] {
			if !slices.Contains(task.Deps(), first.Name) {
				t.Errorf("in %s, task %s does not wait for the pre-step", name, task.Name)
			}
		}
	}
}
