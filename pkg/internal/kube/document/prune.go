package document

import (
	"bytes"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

// PruneRun leaves out the bulk of a PipelineRun that nothing reads: both specs of one that is done, the resolved
// spec where it only repeats the run's own, and managedFields unless they say who has stopped the run.
func PruneRun(d Document) {
	spec := d.Section("spec")
	if !bytes.Contains(spec["status"], []byte(pipelinev1.PipelineRunSpecStatusStoppedRunFinally)) {
		d.Remove("metadata", "managedFields")
	}
	if isDone(d) {
		delete(d, "spec")
	}
	if d["spec"] == nil || bytes.HasPrefix(spec["pipelineSpec"], []byte("{")) {
		d.Remove("status", "pipelineSpec")
	}
}

func isDone(d Document) bool {
	conditions := d.Section("status")["conditions"]
	if conditions == nil {
		return false
	}
	status, ok := decode[duckv1.Status](Document{"conditions": conditions})
	return ok && !status.GetCondition(apis.ConditionSucceeded).IsUnknown()
}

// PruneWorkload leaves out a Workload's pod templates and managedFields.
func PruneWorkload(d Document) {
	d.Remove("metadata", "managedFields")
	d.Remove("spec", "podSets")
}
