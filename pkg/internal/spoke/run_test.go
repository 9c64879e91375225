package spoke_test

import (
	"slices"
	"testing"

	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

func TestOnlyTheTwinsDescendantsHaveGenuinePreSteps(t *testing.T) {
	parents := map[string]string{"build": "", "child": "build", "grandchild": "child", "forged": "", "a": "b", "b": "a"}
	var family []*spoke.Twin
	var preSteps []*pipelinev1beta1.CustomRun
	for name, parent := range parents {
		twin := &spoke.Twin{Name: name, UID: types.UID(name), Parent: parent}
		step := &pipelinev1beta1.CustomRun{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{twin.Owner()}}}
		step.Spec.Params = pipelinev1beta1.Params{{Name: syncer.ParamSecrets, Value: *pipelinev1beta1.NewStructuredValues(name)}}
		family, preSteps = append(family, twin), append(preSteps, step)
	}
	for run, want := range map[string][]string{"build": {"build", "child", "grandchild"}, "another": nil} {
		var got []string
		for _, request := range spoke.RunOf(run, nil, family, preSteps).Requests() {
			got = append(got, request.Name)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("run %s asks for %v, want %v", run, got, want)
		}
	}
}
