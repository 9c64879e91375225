package spoke

import (
	"context"
	"encoding/json"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// mergePatch changes part of an object that we keep only part of. The server
// refuses it unless the object still has the UID or version that it names.
type mergePatch[T any] struct {
	Metadata precondition `json:"metadata"`
	Spec     *T           `json:"spec,omitempty"`
	Status   *T           `json:"status,omitempty"`
}

type precondition struct {
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

func statusPatch[T any](version string, status *T) mergePatch[T] {
	return mergePatch[T]{Metadata: precondition{ResourceVersion: version}, Status: status}
}

type patcher[O any] func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (O, error)

func apply[O, T any](ctx context.Context, send patcher[O], name string, patch mergePatch[T]) (patched O, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	body, err := json.Marshal(patch)
	if err != nil {
		return patched, err
	}
	var subresource []string
	if patch.Status != nil {
		subresource = []string{"status"}
	}
	return send(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
}

// StopTwin cancels or stops a twin.
func (s *Cache) StopTwin(ctx context.Context, twin *Twin, stop pipelinev1.PipelineRunSpecStatus) error {
	type spec struct {
		Status pipelinev1.PipelineRunSpecStatus `json:"status"`
	}
	patched, err := apply(ctx, s.tekton.PipelineRuns(twin.Namespace).Patch, twin.Name,
		mergePatch[spec]{Metadata: precondition{UID: twin.UID}, Spec: &spec{stop}})
	if err == nil {
		s.Twins.Assume(patched)
	}
	return ClassifyError(s.Name, "patch", "pipelineruns", twin.Namespace, err)
}

// Activate marks one of our AdmissionChecks active, without which its whole queue stops.
func (s *Cache) Activate(ctx context.Context, check *kueue.AdmissionCheck) error {
	status := check.Status.DeepCopy()
	if !meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue, ObservedGeneration: check.Generation,
		Reason: "Active", Message: "tekton-syncer answers this check from the hub.",
	}) {
		return nil
	}
	patched, err := apply(ctx, s.Kueue.AdmissionChecks().Patch, check.Name, statusPatch(check.ResourceVersion, status))
	if err == nil {
		s.Checks.Assume(patched)
	}
	return ClassifyError(s.Name, "patch", "admissionchecks/status", "", err)
}
