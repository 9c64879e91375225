package main

import (
	"context"
	"encoding/json"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/apis"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/jobframework"
	"sigs.k8s.io/kueue/pkg/podset"
)

// stopManager is the field manager by which tekton-kueue's stop can be told from a user's.
const stopManager = "KueuePipelineRunController"

var pipelineRunKind = tektonv1.SchemeGroupVersion.WithKind("PipelineRun")

// job shows a PipelineRun to the job framework.
type job struct{ run tektonv1.PipelineRun }

var _ jobframework.JobWithCustomStop = (*job)(nil)

func (j *job) Object() client.Object        { return &j.run }
func (j *job) GVK() schema.GroupVersionKind { return pipelineRunKind }
func (j *job) IsSuspended() bool            { return j.run.IsPending() }
func (j *job) Suspend()                     { j.run.Spec.Status = tektonv1.PipelineRunSpecStatusPending }

// IsActive stays true once the run has started, so an evicted run keeps its quota until it ends.
func (j *job) IsActive() bool                              { return j.run.HasStarted() }
func (j *job) PodsReady(context.Context) bool              { return j.run.HasStarted() }
func (j *job) RestorePodSetsInfo([]podset.PodSetInfo) bool { return false }

func (j *job) RunWithPodSetsInfo(context.Context, []podset.PodSetInfo) error {
	j.run.Spec.Status = ""
	return nil
}

func (j *job) Finished(context.Context) (message string, success, finished bool) {
	if !j.run.IsDone() {
		return "", false, false
	}
	outcome := j.run.Status.GetCondition(apis.ConditionSucceeded)
	return outcome.Message, outcome.IsTrue(), true
}

// PodSets counts every run as one unit of quota, whatever its pods will need.
func (j *job) PodSets(context.Context) ([]kueue.PodSet, error) {
	unit := corev1.Container{Name: "run", Image: "none"}
	unit.Resources.Requests = corev1.ResourceList{"tekton.dev/pipelineruns": resource.MustParse("1")}
	set := kueue.PodSet{Name: "run", Count: 1}
	set.Template.Spec.Containers = []corev1.Container{unit}
	return []kueue.PodSet{set}, nil
}

// Stop ends an evicted run for good, unless something else already has. tekton-kueue
// applies the whole run, not the one field, so its manager comes to share every field.
func (j *job) Stop(ctx context.Context, c client.Client, _ []podset.PodSetInfo, _ jobframework.StopReason, _ string) (bool, error) {
	if j.run.IsDone() || j.run.IsCancelled() || j.run.IsGracefullyCancelled() || j.run.IsGracefullyStopped() {
		return false, nil
	}
	stopped := j.run.DeepCopy()
	stopped.SetGroupVersionKind(pipelineRunKind)
	stopped.ManagedFields = nil
	stopped.Spec.Status = tektonv1.PipelineRunSpecStatusStoppedRunFinally
	body, err := json.Marshal(stopped)
	if err != nil {
		return false, err
	}
	err = c.Patch(ctx, stopped, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(stopManager), client.ForceOwnership)
	return err == nil, err
}
