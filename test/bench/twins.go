package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"
)

const twinSpokes, twinBytes = 6, 200_000

// twins measures a start with large twins. The spokes all lead to one API server, each by its own connection.
func twins(ctx context.Context, w *world) error {
	spec, err := w.largePipeline()
	if err != nil {
		return err
	}
	// Half have the pipeline in their spec, and half have resolved it.
	names := numbered("twin", w.scaled(250))
	err = inParallel(ctx, 8, names, func(ctx context.Context, name string) error {
		return w.createLargeTwin(ctx, name, spec, slices.Index(names, name)%2 == 0)
	})
	if err != nil {
		return err
	}
	for _, name := range numbered("further", twinSpokes-1) {
		if err := w.hub.RegisterSpoke(ctx, name, w.spokeKubeconfig); err != nil {
			return err
		}
	}
	controller, err := w.start(ctx, direct)
	if err != nil {
		return err
	}
	w.report("on each spoke", "%d twins of %d KB; %d spokes", len(names), twinBytes/1000, twinSpokes)
	return errors.Join(w.reportUsage(ctx, "start", controller, twinSpokes), w.stop(controller))
}

// largePipeline repeats the tasks of a Konflux build.
func (w *world) largePipeline() (*tektonv1.PipelineSpec, error) {
	model, err := w.hub.LoadRun(tenant, "model", konfluxExample)
	if err != nil {
		return nil, err
	}
	spec := model.PipelineRun.Spec.PipelineSpec
	for i, size := 0, 0; size < twinBytes; i++ {
		task := spec.Tasks[i]
		task.Name = fmt.Sprint("again-", i)
		spec.Tasks = append(spec.Tasks, task)
		text, err := json.Marshal(spec)
		if err != nil {
			return nil, err
		}
		size = len(text)
	}
	return spec, nil
}

func (w *world) createLargeTwin(ctx context.Context, name string, spec *tektonv1.PipelineSpec, inline bool) error {
	twin := w.hub.NewRun(tenant, name).PipelineRun
	twin.Labels[kueue.MultiKueueOriginLabel], twin.Labels[kueueconstants.PrebuiltWorkloadLabel] = w.hub.Origin, name
	if twin.Spec = (tektonv1.PipelineRunSpec{PipelineSpec: spec}); !inline {
		twin.Spec = tektonv1.PipelineRunSpec{PipelineRef: &tektonv1.PipelineRef{Name: "build"}}
	}
	runs := w.spoke.Tekton.TektonV1().PipelineRuns(tenant)
	created, err := runs.Create(ctx, twin, metav1.CreateOptions{})
	if err != nil || inline {
		return err
	}
	created.Status.PipelineSpec = spec
	_, err = runs.UpdateStatus(ctx, created, metav1.UpdateOptions{})
	return err
}
