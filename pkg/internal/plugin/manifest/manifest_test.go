package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	head  = "apiVersion: tekton.dev/v1\nkind: PipelineRun\n"
	plain = head + `metadata:
  name: build
spec:
  taskRunTemplate:
    serviceAccountName: builder
  workspaces:
    - name: auth
      secret:
        secretName: token
        optional: true
`
)

func read(t *testing.T, text string) (*Set, error) {
	t.Helper()
	return Read(t.Context(), []File{{Name: "f.yaml", Data: []byte(text)}}, map[string]string{"known": "token"})
}

func onlyRun(t *testing.T, text string) (*pipelinev1.PipelineRun, *Set) {
	t.Helper()
	set, err := read(t, text)
	if err != nil {
		t.Fatalf("%v, reading:\n%s", err, text)
	}
	runs := All[*pipelinev1.PipelineRun](set)
	if len(runs) != 1 {
		t.Fatalf("read %d runs, want 1, from:\n%s", len(runs), text)
	}
	return runs[0], set
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestEverySpellingGivesTheSameRun(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	for name, text := range map[string]string{
		"plain":            plain,
		"CRLF":             edit("\n", "\r\n"),
		"BOM":              "\ufeff" + plain,
		"BOM after cat":    "---\n\ufeff" + plain,
		"UTF-16 LE":        utf16(unicode.LittleEndian, edit("\n", "\r\n")),
		"UTF-16 BE":        utf16(unicode.BigEndian, plain),
		"empty documents":  "---\n---\n# nothing\n---\n" + plain + "...\n---\n",
		"comments":         "# {{ a }} and {{ b\n" + edit("token", "token # }} the one"),
		"bare placeholder": edit("token", "{{ known }}"),
		"tight, quoted":    edit("token", `"{{known}}"`),
		"YAML 1.1 boolean": edit("true", "yes"),
		"anchor and merge": edit("name: build\n", "name: build\n  annotations: &a {secretName: token}\n", "secretName: token", "<<: *a"),
		"v1beta1":          edit("/v1", "/v1beta1", "  taskRunTemplate:\n  ", ""),
		"with a status":    plain + "status: {startTime: null, podName: 7}\n",
		"beside others":    "apiVersion: apps/v1\nkind: Deployment\nspec: 1\n---\napiVersion: tekton.dev/v1\nkind: TaskRun\n---\napiVersion: v1\nkind: Pod\n---\n" + plain,
		"in a List":        "apiVersion: v1\nkind: List\nitems:\n- " + edit("\n", "\n  "),
		"JSON with tabs": "{\n\t\"apiVersion\": \"tekton.dev/v1\", \"kind\": \"PipelineRun\", \"metadata\": {\"name\": \"build\"},\n\t\"spec\": {" +
			`"taskRunTemplate": {"serviceAccountName": "builder"}, "workspaces": [{"name": "auth", "secret": {"secretName": "token", "optional": true}}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			want := pipelinev1.PipelineRunSpec{
				TaskRunTemplate: pipelinev1.PipelineTaskRunTemplate{ServiceAccountName: "builder"},
				Workspaces:      []pipelinev1.WorkspaceBinding{{Name: "auth", Secret: &corev1.SecretVolumeSource{SecretName: "token", Optional: new(true)}}},
			}
			run, set := onlyRun(t, text)
			if diff := cmp.Diff(want, run.Spec); diff != "" || run.Name != "build" || len(set.Ignored) > 0 {
				t.Errorf("name %q, ignored %q, spec (-want +got):\n%s", run.Name, set.Ignored, diff)
			}
		})
	}
}

func TestNameThatLooksLikeADateStaysAsWritten(t *testing.T) {
	if run, _ := onlyRun(t, strings.Replace(plain, "token", "2024-01-02", 1)); run.Spec.Workspaces[0].Secret.SecretName != "2024-01-02" {
		t.Errorf("name = %q", run.Spec.Workspaces[0].Secret.SecretName)
	}
}

// sigs.k8s.io/yaml is what kubectl and Pipelines-as-Code read with.
func TestValuesAreThoseThatKubectlReads(t *testing.T) {
	for _, value := range []string{
		"yes", "No", "on", "OFF", "y", "yEs", `"yes"`, "!!str yes", "~", "007", "0x1f", "0o7", "1_000", "1e3", "1:30", "2024-01-02",
		"2024-01-02T03:04:05Z", "!!binary aGk=", "!mine text", "<<", "{on: 1, 2: b, 1.5: c}", "{a: 1, a: 2}", "{'<<': {a: 1}}",
		"{a: 1, <<: {a: 2}}", "{<<: {a: 2}, a: 1}", "{<<: [{a: 1}, {a: 2, b: 2}]}", "[&k key, {*k : 1}]",
	} {
		text := head + "spec: {pipelineSpec: {tasks: [{taskSpec: {spec: {v: " + value + " }}}]}}"
		var want pipelinev1.PipelineRun
		if err := yaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		if got, _ := onlyRun(t, text); !cmp.Equal(&want, got) {
			t.Errorf("%s (-want +got):\n%s", value, cmp.Diff(&want, got))
		}
	}
}

func TestJSONsEscapes(t *testing.T) {
	if run, _ := onlyRun(t, `{"apiVersion": "tekton.dev\/v1", "kind": "PipelineRun", "metadata": {"name": "\ud83d\uDE00 \\ud83d\\ude00 \u00e9"}}`); run.Name != `😀 \ud83d\ude00 é` {
		t.Errorf("name = %q", run.Name)
	}
}

func TestPlaceholderWithNoValueFitsAnyField(t *testing.T) {
	run, _ := onlyRun(t, strings.NewReplacer("token", "{{ repo_name }}-token", "true", "{{ body.x }}").Replace(plain)+
		"  timeouts: {pipeline: {{ limit }} }\n  params:\n  - name: p\n    value: {{ cel: a ? \"b: c\" : 'd' }}\n")
	secret := run.Spec.Workspaces[0].Secret
	if !HasPlaceholder(secret.SecretName) || Restore(secret.SecretName) != "{{ repo_name }}-token" || secret.Optional != nil || run.Spec.Timeouts.Pipeline != nil {
		t.Errorf("secret = %+v, timeouts = %+v", secret, run.Spec.Timeouts)
	}
}

func TestLikelyMistakesAreWarnings(t *testing.T) {
	for want, text := range map[string]string{
		`f.yaml:1: unknown field "spec.workspaces[0].secret.name"`:       strings.Replace(plain, "secretName", "name", 1),
		`f.yaml:11: the key "secretName" has no effect, since line 13`:   plain + "        secretName: other\n",
		`f.yaml:14: "tekton.dev/v1" has no kind "Pipelinerun"`:           plain + "---\napiVersion: tekton.dev/v1\nkind: Pipelinerun\n",
		`f.yaml:15: the key "k" has no effect`:                           plain + "status:\n  b:\n  - &a {k: 1, k: 2}\n  - *a\n",
		"f.yaml:14: the document is not a Kubernetes object":             plain + "---\n- {op: remove}\n",
		`f.yaml:14: "v1" has no kind "Secrets"`:                          plain + "---\napiVersion: v1\nkind: Secrets\n",
		`f.yaml:14: "pac.tekton.dev/v1" has no kind "Repository"`:        plain + "---\napiVersion: pac.tekton.dev/v1\nkind: Repository\n",
		"f.yaml:14: the document has no apiVersion or no kind, and was ": plain + "---\nmetadata: {name: x}\n",
	} {
		if _, set := onlyRun(t, text); len(set.Ignored) != 1 || !strings.HasPrefix(set.Ignored[0], want) {
			t.Errorf("ignored = %q, want %q", set.Ignored, want)
		}
	}
}

func TestErrorsGiveTheirLine(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for _, n := range "12345678" {
		laughs += "a" + string(n) + ": &a" + string(n) + " [" + strings.Repeat("*a"+string(n-1)+", ", 10) + "]\n"
	}
	for _, tc := range []struct{ text, want string }{
		{strings.Replace(plain, "  name: build", "\tname: build", 1), "line 4: found character that cannot start any token"},
		{strings.Replace(plain, "token", "123", 1), "f.yaml:11: spec.workspaces[0].secret.secretName must be text"},
		{strings.Replace(plain, "true", `"true"`, 1), "f.yaml:12: spec.workspaces[0].secret.optional must be true or false"},
		{strings.Replace(plain, "- name", "  name", 1), "spec.workspaces must be a list"},
		{plain + "  timeouts: {pipeline: soon}\n", "spec.timeouts.pipeline must be a time"},
		{plain + plain, "f.yaml:14: the document already has a kind, at line 2: put ---"},
		{"# caf\xe9\n" + plain, "line 1: this is not UTF-8"},
		{plain + "a: b\x00\n", "line 13: this is not UTF-8"},
		{"```yaml\n" + plain + "```\n", "f.yaml: line 1: found character"},
		{strings.Replace(plain, "apiVersion: ", "apiVersion:\u00a0", 1), "line 2: mapping values are not allowed"},
		{plain + "<<<<<<< HEAD\na: b\n", "line 13: could not find expected"},
		{"// mine\n{\n\"a\": 1}", "line 3: mapping values"},
		{"a: 1\nb: *c\n", "line 2: an alias names no anchor"},
		{"a: 1\nb: !!int x\n", "f.yaml:2: the value does not fit its tag"},
		{"a: 1\n<<: [x]\n", "f.yaml:2: << takes a mapping"},
		{"a: 1\n[b]: c\n", "f.yaml:2: a key must be text"},
		{strings.Replace(plain, "token", "no", 1), "f.yaml:11: spec.workspaces[0].secret.secretName must be text"},
		{strings.Replace(plain, "token", ".nan", 1), "f.yaml:11: spec.workspaces[0].secret.secretName must be text"},
		{"kind: List\nitems:\n- {}\n- apiVersion: v1\n  kind: Secret\n  type: 1\n", "f.yaml:6: type must be text"},
		{head + "metadata: &m {}\n---\n" + head + "metadata: *m\n", "f.yaml:7: an alias names no anchor earlier in the same document"},
		{"a: &a [*a]\n", "nested more than 100 deep"},
		{"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "nested more than 100 deep"},
		{laughs, "limit of 16 MiB"},
		{"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 20) + "]", "limit of 16 MiB"},
	} {
		if _, err := read(t, tc.text); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("error = %v, want %q", err, tc.want)
		}
	}
}

func TestPlaceholdersCannotSwellAFile(t *testing.T) {
	files := []File{{Name: "f.yaml", Data: []byte(strings.Repeat("# {{ big }}\n", 1000))}}
	if _, err := Read(t.Context(), files, map[string]string{"big": strings.Repeat("x", 1<<20)}); err == nil || !strings.Contains(err.Error(), "more than 4 MiB") {
		t.Errorf("error = %v", err)
	}
}

type endless struct{ given int }

func (e *endless) Read(p []byte) (int, error) {
	e.given += len(p)
	return len(p), nil
}

func TestLoadStopsAtTheLimit(t *testing.T) {
	input := &endless{}
	if _, err := Load([]string{"-"}, input); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") || input.given != MaxBytes+1 {
		t.Errorf("error = %v after %d bytes", err, input.given)
	}
}

func TestLoadDescendsAndReadsEachFileOnce(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "tasks"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a.yaml", "README.md", "tasks/b.YML"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files, err := Load([]string{dir, dir + "/./a.yaml"}, nil)
	want := []File{{Name: filepath.Join(dir, "a.yaml"), Data: []byte{}}, {Name: filepath.Join(dir, "tasks/b.YML"), Data: []byte{}}}
	if diff := cmp.Diff(want, files); err != nil || diff != "" {
		t.Errorf("error %v, files (-want +got):\n%s", err, diff)
	}
}
