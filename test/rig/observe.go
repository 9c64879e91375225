package rig

import (
	"context"
	"crypto/sha1" //nolint:gosec // Kueue names Workloads with it.
	"fmt"
	"strings"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// WorkloadName returns the name that Kueue gives the run's Workload. It is known once the run is created.
func (r *Run) WorkloadName() string {
	identity := strings.Join([]string{pipelineRunKind.Kind, pipelineRunKind.Group, r.Name, string(r.PipelineRun.UID)}, "\n")
	digest := fmt.Sprintf("%x", sha1.Sum([]byte(identity))) //nolint:gosec // As Kueue does.
	return fmt.Sprintf("%.247s-%.5s", "pipelinerun-"+r.Name, digest)
}

// On reads the run from a cluster: the run itself on its hub, the twin on a spoke.
func (r *Run) On(ctx context.Context, c *Cluster) (*tektonv1.PipelineRun, error) {
	return c.Tekton.TektonV1().PipelineRuns(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
}

// WorkloadOn reads the run's Workload from a cluster.
func (r *Run) WorkloadOn(ctx context.Context, c *Cluster) (*kueue.Workload, error) {
	return c.Kueue.KueueV1beta2().Workloads(r.Namespace).Get(ctx, r.WorkloadName(), metav1.GetOptions{})
}

// SecretOn reads the git-auth Secret from a cluster: the source on the hub, the copy on a spoke.
func (r *Run) SecretOn(ctx context.Context, c *Cluster) (*corev1.Secret, error) {
	return c.Kube.CoreV1().Secrets(r.Namespace).Get(ctx, r.Secret.Name, metav1.GetOptions{})
}

// PreStepOn reads the CustomRun of PreStepTask from a cluster.
func (r *Run) PreStepOn(ctx context.Context, c *Cluster) (*tektonv1beta1.CustomRun, error) {
	return c.Tekton.TektonV1beta1().CustomRuns(r.Namespace).Get(ctx, r.preStepName(), metav1.GetOptions{})
}

// TaskRunsOn lists the run's TaskRuns on a cluster.
func (r *Run) TaskRunsOn(ctx context.Context, c *Cluster) ([]tektonv1.TaskRun, error) {
	list, err := c.Tekton.TektonV1().TaskRuns(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: pipeline.PipelineRunLabelKey + "=" + r.Name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Events lists the events on the hub run.
func (r *Run) Events(ctx context.Context) ([]corev1.Event, error) {
	list, err := r.Hub.Kube.CoreV1().Events(r.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(r.PipelineRun.UID)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// AwaitSpoke waits until the hub Workload names one of the rig's spokes, and returns that spoke.
func (r *Run) AwaitSpoke(ctx context.Context, timeout time.Duration) (*Cluster, error) {
	var spoke *Cluster
	err := Eventually(ctx, timeout, func(ctx context.Context) error {
		workload, err := r.WorkloadOn(ctx, r.Hub)
		if err != nil {
			return err
		}
		if name := workload.Status.ClusterName; name != nil {
			spoke = r.Hub.rig.Spoke(*name)
		}
		if spoke == nil {
			return fmt.Errorf("run %s is on no spoke: checks %v, conditions %v", r.Name, workload.Status.AdmissionChecks, workload.Status.Conditions)
		}
		return nil
	})
	return spoke, err
}

// AwaitDone waits until the hub run has ended, well or badly, and returns it.
func (r *Run) AwaitDone(ctx context.Context, timeout time.Duration) (*tektonv1.PipelineRun, error) {
	var run *tektonv1.PipelineRun
	err := Eventually(ctx, timeout, func(ctx context.Context) (err error) {
		if run, err = r.On(ctx, r.Hub); err == nil && !run.IsDone() {
			return fmt.Errorf("run %s has not ended: %v", r.Name, run.Status.Conditions)
		}
		return err
	})
	return run, err
}
