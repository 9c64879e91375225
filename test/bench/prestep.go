package main

import (
	"context"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// preStep times how long the later tasks wait, as the spoke sees it. The CustomRun is made
// just before the admission, as happens when Tekton is quick, so no copy has a head start.
func preStep(ctx context.Context, w *world) error {
	passed, err := observe(ctx, w.spoke.Tekton.TektonV1beta1().CustomRuns(tenant), func(step *tektonv1beta1.CustomRun) string {
		if !step.IsSuccessful() {
			return ""
		}
		return step.Labels[pipeline.PipelineRunLabelKey]
	})
	if err != nil {
		return err
	}
	return w.compare(ctx, trial{
		prepare: func(ctx context.Context, r *run) error {
			r.AddPreStep()
			return w.upToAdmission(ctx, r)
		},
		trigger: func(ctx context.Context, r *run) error {
			if _, err := r.CreatePreStep(ctx, w.spoke); err != nil {
				return err
			}
			return w.admit(ctx, r)
		},
		floor: func(ctx context.Context, r *run) error {
			if err := w.writeCopy(ctx, r); err != nil {
				return err
			}
			const succeed = `{"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}`
			_, err := w.far.tekton.CustomRuns(tenant).Patch(ctx, r.Name+"-"+rig.PreStepTask, types.MergePatchType, []byte(succeed), metav1.PatchOptions{}, "status")
			return err
		},
		stop: func(ctx context.Context, r *run, start time.Time) (time.Duration, error) {
			return passed.since(ctx, w.limit, start, r.Name)
		},
	})
}
