package manifest

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// awkward gives text that YAML could take for something else.
func awkward(random *rand.Rand) string {
	return pick(random, "plain", "no", "on", "1e3", "007", "2024-01-02", "null", "~", "a: b", "# c", "*a", "- x", "---", "é\u00a0日本", "{a}", "two\nlines\n")
}

func randomRun(random *rand.Rand) *pipelinev1.PipelineRun {
	run := &pipelinev1.PipelineRun{
		TypeMeta:   metav1.TypeMeta{APIVersion: "tekton.dev/v1", Kind: "PipelineRun"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("run-", random.IntN(100)), Annotations: map[string]string{awkward(random): awkward(random)}},
	}
	for range random.IntN(4) {
		run.Spec.Params = append(run.Spec.Params, pipelinev1.Param{Name: awkward(random), Value: *pipelinev1.NewStructuredValues(awkward(random), awkward(random))})
		run.Spec.Workspaces = append(run.Spec.Workspaces, pipelinev1.WorkspaceBinding{
			Name: awkward(random), Secret: &corev1.SecretVolumeSource{SecretName: awkward(random), Optional: pick(random, nil, new(true), new(false))}})
	}
	return run
}

func TestRunsComeBackHoweverTheyAreSaved(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		var want []*pipelinev1.PipelineRun
		text := pick(random, "", "---\n", "# a title\n\n", "%YAML 1.1\n---\n")
		for range 1 + random.IntN(3) {
			run := randomRun(random)
			document, err := yaml.Marshal(run)
			if err == nil && random.IntN(3) == 0 {
				document, err = yaml.YAMLToJSON(document)
				document = append(document, '\n')
			}
			if err != nil {
				t.Fatal(err)
			}
			want = append(want, run)
			text += string(document) + pick(random, "---\n", "--- # next\n", "---\n---\n", "...\n---\n", "---\n# {{ nothing }}\n---\n")
		}
		text = strings.ReplaceAll(text, "\n", pick(random, "\n", "\r\n"))
		text = pick(random, text, "\ufeff"+text, utf16(unicode.LittleEndian, text), utf16(unicode.BigEndian, text))

		set, err := read(t, text)
		if err != nil {
			t.Fatalf("seed %d: %v, reading %q", seed, err, text)
		}
		if diff := cmp.Diff(want, All[*pipelinev1.PipelineRun](set)); diff != "" || len(set.Ignored) > 0 {
			t.Fatalf("seed %d: ignored %q, runs (-want +got):\n%s", seed, set.Ignored, diff)
		}
	}
}

func TestDamagedFilesNeverShowASecretsValue(t *testing.T) {
	const value = "hunter2hunter2"
	const whole = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  password: " + value + "\ndata: {key: " + value + "}\n---\n" + plain
	located := regexp.MustCompile(`^f.yaml:( line )?\d+: `)
	refused := 0
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 2))
		text := whole
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			if random.IntN(3) == 0 {
				at = max(0, strings.Index(text, value))
			}
			damage := pick(random, "", "\n", "\t", " ", ": ", "*", "&", "!!int ", "!!binary ", "{{", "}}", "[", "{", `"`, "'", "- ", "? ", "<<: ", "%", "\x00", "\xff", "\n---\n")
			text = text[:at] + damage + text[min(len(text), at+random.IntN(3)/2):]
		}
		set, err := read(t, text)
		said := fmt.Sprint(err)
		if err != nil {
			if refused++; !located.MatchString(said) {
				t.Fatalf("seed %d: the error does not name the file and line: %s", seed, said)
			}
		} else {
			said = fmt.Sprint(set.Ignored)
			for _, secret := range All[*corev1.Secret](set) {
				said += fmt.Sprintf("%s%s", secret.Data, secret.StringData)
			}
		}
		if strings.Contains(said, value[:8]) {
			t.Fatalf("seed %d: %s, reading %q", seed, said, text)
		}
	}
	if refused < 300 || refused > 2700 {
		t.Errorf("%d of 3000 were refused, so one of the two outcomes was hardly tried", refused)
	}
}
