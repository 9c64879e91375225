package spoke_test

import (
	"reflect"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const (
	origin   = "kueue.x-k8s.io/multikueue-origin"
	prebuilt = "kueue.x-k8s.io/prebuilt-workload-name"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	parsed := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestDispatchOfReadsEveryKueuesForm(t *testing.T) {
	for metadata, want := range map[string]spoke.Dispatch{
		`{}`:                             {},
		`{labels: {` + origin + `: ""}}`: {Dispatched: true},
		`{labels: {` + origin + `: east, ` + prebuilt + `: w}}`:                 {Dispatched: true, Origin: "east", Workload: "w"},
		`{labels: {` + origin + `: east}, annotations: {` + prebuilt + `: w}}`:  {Dispatched: true, Origin: "east", Workload: "w"},
		`{labels: {` + prebuilt + `: cut}, annotations: {` + prebuilt + `: w}}`: {Workload: "w"},
	} {
		if got := spoke.DispatchOf(parse[metav1.ObjectMeta](t, metadata)); got != want {
			t.Errorf("%s gives %+v, want %+v", metadata, got, want)
		}
	}
}

func TestTwinOf(t *testing.T) {
	run := parse[pipelinev1.PipelineRun](t, `
metadata:
  {namespace: team, name: child, uid: u, ownerReferences: [{kind: Other, name: other}, {kind: PipelineRun, name: parent}]}
spec:
  status: Cancelled
  timeouts: {tasks: 40m, finally: 10m}
  taskRunSpecs: [{pipelineTaskName: overridden, timeout: 40m}]
status:
  pipelineSpec:
    tasks: [{name: plain}, {name: timed, timeout: 40m}, {name: overridden}]`)
	twin := spoke.TwinOf(run)
	if twin.Parent != "parent" || twin.Stop != pipelinev1.PipelineRunSpecStatusCancelled || twin.Done || twin.Deleting || twin.Resolved == nil {
		t.Errorf("got %+v", twin)
	}
	// A blocking owner would need the right to update the run's finalizers.
	if got, want := twin.Owner(), (metav1.OwnerReference{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: "child", UID: "u"}); got != want {
		t.Errorf("the owner is %+v, want %+v", got, want)
	}
	for _, test := range []struct {
		task    string
		timeout time.Duration
		want    bool
	}{
		{"plain", 40 * time.Minute, true}, {"plain", 10 * time.Minute, true}, {"plain", time.Minute, false},
		{"timed", 40 * time.Minute, false}, {"overridden", 40 * time.Minute, false},
	} {
		if got := twin.Inherits(test.task, test.timeout); got != test.want {
			t.Errorf("Inherits(%s, %s) = %t", test.task, test.timeout, got)
		}
	}

	run.Status.MarkSucceeded("Succeeded", "")
	if twin = spoke.TwinOf(run); !twin.Done || twin.Resolved != nil || twin.UID != "u" {
		t.Errorf("of a finished twin, which still owns copies, it keeps %+v", twin)
	}
}

func TestWorkloadOf(t *testing.T) {
	const (
		dispatched = `metadata: {labels: {` + origin + `: east}}`
		reserved   = `{type: QuotaReserved, status: "True"}`
	)
	for text, want := range map[string]string{
		`{status: {conditions: [` + reserved + `]}}`:                                                       "dropped",
		`{status: {admissionChecks: [{name: hold}]}}`:                                                      "kept",
		`{` + dispatched + `}`:                                                                             "kept",
		`{` + dispatched + `, status: {conditions: [` + reserved + `]}}`:                                   "reserved",
		`{` + dispatched + `, status: {conditions: [` + reserved + `, {type: Evicted, status: "False"}]}}`: "reserved",
		`{` + dispatched + `, status: {conditions: [` + reserved + `, {type: Evicted, status: "True"}]}}`:  "kept",
		`{` + dispatched + `, status: {conditions: [` + reserved + `, {type: Finished, status: "True"}]}}`: "kept",

		`{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, status: {admissionChecks: [{name: hold}], conditions: [` + reserved + `]}}`: "kept",
	} {
		got := "dropped"
		if w := spoke.WorkloadOf(parse[kueue.Workload](t, text)); w != nil && w.Reserved {
			got = "reserved"
		} else if w != nil {
			got = "kept"
		}
		if got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestTrimPreStep(t *testing.T) {
	const metadata = `
metadata:
  labels: {` + origin + `: east, ` + prebuilt + `: w, tekton.dev/pipelineTask: secrets, bulk: x}
  annotations: {bulk: x}
  managedFields: [{manager: tekton}]
`
	for spec, ours := range map[string]bool{
		`{customRef: {apiVersion: syncer.tekton.dev/v1alpha1, kind: SecretSync}}`:  true,
		`{customSpec: {apiVersion: syncer.tekton.dev/v1alpha1, kind: SecretSync}}`: true,
		`{customRef: {apiVersion: example.com/v1, kind: SecretSync}}`:              false,
		`{customSpec: {apiVersion: syncer.tekton.dev/v1alpha1, kind: Wait}}`:       false,
		`{}`: false,
	} {
		run := parse[pipelinev1beta1.CustomRun](t, metadata+"spec: "+spec)
		before := run.DeepCopy()
		trimmed := spoke.TrimPreStep(run)
		switch {
		case (trimmed != nil) != ours:
			t.Errorf("%s gives %v", spec, trimmed)
		case !reflect.DeepEqual(run, before):
			t.Errorf("%s: the original was changed", spec)
		case !ours:
		case spoke.DispatchOf(trimmed) != spoke.DispatchOf(run) || trimmed.Labels["tekton.dev/pipelineTask"] != "secrets":
			t.Errorf("%s: it lost its run or its task: %v", spec, trimmed.ObjectMeta)
		case trimmed.Labels["bulk"] != "" || trimmed.Annotations["bulk"] != "" || trimmed.ManagedFields != nil:
			t.Errorf("%s: it kept its bulk: %v", spec, trimmed.ObjectMeta)
		}
	}
}
