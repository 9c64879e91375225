//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"sigs.k8s.io/yaml"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
)

// The shipped files that the tests push.
const (
	pushExample        = "examples/.tekton/push.yaml"
	pullRequestExample = "examples/.tekton/pull-request.yaml"
	clonePipeline      = "tekton/clone-pipeline.yaml"
)

func shipped(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(world.Root, file))
	fixture.Must(t, err)
	return string(content)
}

// edited returns a shipped run with a change.
func edited(t *testing.T, file string, edit func(*tektonv1.PipelineRun)) string {
	t.Helper()
	var run tektonv1.PipelineRun
	fixture.Must(t, yaml.UnmarshalStrict([]byte(shipped(t, file)), &run))
	edit(&run)
	content, err := yaml.Marshal(run)
	fixture.Must(t, err)
	return string(content)
}

// withoutPreStep makes pushExample a pipeline that knows nothing of us.
func withoutPreStep(run *tektonv1.PipelineRun) {
	clone := run.Spec.PipelineSpec.Tasks[1]
	clone.RunAfter = nil
	run.Spec.PipelineSpec.Tasks = []tektonv1.PipelineTask{clone}
}

// pushRun pushes a commit to main with one file in .tekton.
func (p *project) pushRun(content string) string {
	p.t.Helper()
	return p.push("main", map[string]string{".tekton/push.yaml": content})
}
