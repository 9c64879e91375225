package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/manifest"
)

// explainFolder writes files into a repository whose policy permits all, and explains one of its paths from there.
func explainFolder(t *testing.T, files map[string]string, from, path string) (*Report, error) {
	t.Helper()
	root := filepath.Join(t.TempDir(), "repository")
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(filepath.Join(root, from))
	open := repository("app", "syncer.tekton.dev/allow-secrets: '*'", "params: [{name: env, value: qa}]")
	loaded, err := manifest.Load([]string{path, "-"}, strings.NewReader(open))
	if err != nil {
		t.Fatal(err)
	}
	return Files(t.Context(), loaded, FileOptions{})
}

func taskMounting(secret string) string {
	return document("tekton.dev/v1", "Task", "name: t", "spec: {volumes: [{name: v, secret: {secretName: '"+secret+"'}}]}")
}

const (
	pacPrefix = "pipelinesascode.tekton.dev/"
	usesTask  = "{tasks: [{name: a, taskRef: {name: t}}]}"
)

func runWithTask(annotation string) string {
	return pacRun(pacPrefix+annotation, "pipelineSpec: "+usesTask)
}

func TestFolderIsReadAsPipelinesAsCodeDoes(t *testing.T) {
	const run = ".tekton/run.yaml"
	type files = map[string]string
	pipeline := func(annotation string) string {
		return document("tekton.dev/v1", "Pipeline", "name: p, annotations: {"+pacPrefix+annotation+"}", "spec: "+usesTask)
	}
	byPipeline := func(annotations string) string { return pacRun(annotations, "pipelineRef: {name: p}") }
	for name, tc := range map[string]struct {
		files  files
		secret string
		result finding.Severity
		says   string
	}{
		"a path":         {files{run: runWithTask("task: ci/t.yaml"), "ci/t.yaml": taskMounting("a")}, "a", finding.OK, ""},
		"a numbered key": {files{run: runWithTask("task-12: '[git-clone, ./t.yaml ]'"), "t.yaml": taskMounting("a")}, "a", finding.OK, ""},
		"placeholders":   {files{run: runWithTask("task: '{{ env }}/t.yaml'"), "qa/t.yaml": taskMounting("a")}, "a", finding.OK, ""},
		"in the file too": {files{run: runWithTask("task: /ci/t.yaml"), "ci/t.yaml": taskMounting("{{ env }}-{{ target_namespace }}")},
			"qa-team", finding.OK, ""},
		"the annotation before the folder": {files{run: runWithTask("task: ci/t.yaml"), "ci/t.yaml": taskMounting("a"), ".tekton/t.yaml": taskMounting("b")},
			"a", finding.OK, ""},
		"a Pipeline's tasks lie beside it": {files{run: byPipeline(pacPrefix + "pipeline: ci/p.yaml"), "ci/p.yaml": pipeline("task: ./t.yaml"),
			"ci/t.yaml": taskMounting("a"), "t.yaml": taskMounting("b")}, "a", finding.OK, ""},
		"unless it is in the folder": {files{run: byPipeline(""), ".tekton/p.yaml": pipeline("task: ./t.yaml"), "t.yaml": taskMounting("b")}, "b", finding.OK, ""},
		"the run's task before the Pipeline's": {files{run: byPipeline(pacPrefix + "task: ci/t.yaml"), ".tekton/p.yaml": pipeline("task: ./t.yaml"),
			"ci/t.yaml": taskMounting("a"), "t.yaml": taskMounting("b")}, "a", finding.OK, ""},
		"other YAML": {files{run: runWithTask("on-event2: x"), ".tekton/t.yml": taskMounting("a"), ".tekton/patch.yaml": "- {op: remove}\n"},
			"a", finding.Warning, "patch.yaml:1: the document is not a Kubernetes object"},
		"another extension": {files{run: runWithTask("x: x"), ".tekton/t.YAML": taskMounting("a")}, "a", finding.Warning, "reads only .yaml and .yml"},
		"an address":        {files{run: runWithTask("task: 'https://git.invalid/t.yaml'")}, "", finding.Warning, `lack them: Task "t". To have`},
		"no annotation":     {files{run: runWithTask("x: x")}, "", finding.Warning, "starts no run unless they are in .tekton"},
		"no such file":      {files{run: runWithTask("task: ci/t.yaml")}, "", finding.Warning, `"ci/t.yaml", which cannot be read: no such file`},
		"a directory":       {files{run: runWithTask("task: ci/"), "ci/t.yaml": ""}, "", finding.Warning, "cannot be read: is a directory"},
		"a path that leaves the repository": {files{run: runWithTask("task: ../t.yaml"), "../t.yaml": taskMounting("a")},
			"", finding.Warning, "cannot be read: path escapes"},
		"not a Task":    {files{run: runWithTask("task: ci/t.yaml"), "ci/t.yaml": pipeline("x: x")}, "", finding.Problem, "does not start with a Task"},
		"an empty file": {files{run: runWithTask("task: ci/t.yaml"), "ci/t.yaml": ""}, "", finding.Problem, "does not start with a Task"},
		"no brackets":   {files{run: runWithTask("task: 'a, b'")}, "", finding.Problem, "is neither one entry nor a list"},
		"an empty list": {files{run: runWithTask("task: '[]'")}, "", finding.Problem, "is neither one entry nor a list"},
		"two Pipelines": {files{run: runWithTask("pipeline: '[a, b]'")}, "", finding.Problem, "names 2 Pipelines"},
		"two runs of one name": {files{run: mounting("a"), ".tekton/sub/z.yaml": mounting("a")},
			"a", finding.Problem, `.tekton/run.yaml:2 and .tekton/sub/z.yaml:2 are both named "r"`},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := explainFolder(t, tc.files, ".", ".tekton")
			if err != nil {
				t.Fatal(err)
			}
			said := fmt.Sprint(report.AllFindings())
			if got := mounted(report); got != tc.secret || report.Result != tc.result || !strings.Contains(said, tc.says) {
				t.Errorf("Secrets %q, want %q; result %s, want %s; findings %s, want %q", got, tc.secret, report.Result, tc.result, said, tc.says)
			}
		})
	}
}

// mounted names the first run's Secrets, less git-auth.
func mounted(report *Report) (names string) {
	for _, o := range report.Runs[0].Objects {
		if o.Kind == object.Secret && o.Name != gitAuthStandIn {
			names += o.Name
		}
	}
	return names
}

func TestAnnotatedFilesAreFoundFromAnyDirectory(t *testing.T) {
	files := map[string]string{".tekton/sub/run.yaml": runWithTask("task: ci/t.yaml"), "ci/t.yaml": taskMounting("a")}
	for from, path := range map[string]string{".": ".", "ci": "../.tekton/", ".tekton/sub": "run.yaml", "..": "repository/.tekton"} {
		t.Run(path, func(t *testing.T) {
			if report, err := explainFolder(t, files, from, path); err != nil || mounted(report) != "a" || report.Result != finding.OK {
				t.Errorf("error %v, report %+v", err, report)
			}
		})
	}
}

func TestAnnotatedFilesAreHeldToTheSameRules(t *testing.T) {
	for want, text := range map[string]string{"ci/t.yaml: line 1": "a: [", "limit of 4 MiB": strings.Repeat("#", manifest.MaxBytes)} {
		t.Run(want, func(t *testing.T) {
			files := map[string]string{".tekton/run.yaml": runWithTask("task: ci/t.yaml"), "ci/t.yaml": text}
			if _, err := explainFolder(t, files, ".", ".tekton"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("error = %v", err)
			}
		})
	}
}
