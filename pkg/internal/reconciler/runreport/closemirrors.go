package runreport

import (
	"context"
	"slices"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

// closing says how to end the hub TaskRuns that are still running.
type closing struct {
	why       syncer.Reason
	succeeded bool
	// spoke, unless it is empty, leaves those that another spoke has taken over.
	spoke string
	// children are made first if they are not there: tkn describes no run that lacks one.
	children []pipelinev1.ChildStatusReference
}

func (s *Store) closingAfter(ended *pipelinev1.PipelineRun) closing {
	how := closing{why: syncer.ReasonNotObserved, succeeded: ended.IsSuccessful()}
	if config, children := s.hub.Settings(), ended.Status.ChildReferences; config.HubTaskRuns && !barredByChains(ended, config) {
		how.children = children[:min(len(children), report.MaxTasks)]
	}
	return how
}

// closeMirrors ends those of a run's hub TaskRuns that would otherwise seem to run for ever.
func (s *Store) closeMirrors(ctx context.Context, run report.Run, how closing) error {
	ctx, cancel := context.WithTimeout(ctx, hub.RequestTimeout)
	defer cancel()
	mirrors, err := s.allMirrors(ctx, run, how.children)
	for i := 0; err == nil && i < len(mirrors); i++ {
		tr := &mirrors[i]
		takenOver := how.spoke != "" && tr.Status.Annotations[syncer.HubTaskRunSpoke] != how.spoke
		if run.Mirrors(tr) && !tr.IsDone() && !takenOver {
			report.CloseHubTaskRun(tr, how.why, how.succeeded, time.Now())
			_, err = s.hub.Tekton.TektonV1().TaskRuns(run.Namespace).UpdateStatus(ctx, tr, metav1.UpdateOptions{})
		}
	}
	if refused(err) {
		s.sayOnce(ctx, hubRefuses.String(), "error", err)
		return nil
	}
	return err
}

// allMirrors lists the hub's TaskRuns of a run, and makes those of the children that it lacks.
func (s *Store) allMirrors(ctx context.Context, run report.Run,
	children []pipelinev1.ChildStatusReference) ([]pipelinev1.TaskRun, error) {
	taskRuns := s.hub.Tekton.TektonV1().TaskRuns(run.Namespace)
	list, err := taskRuns.List(ctx, metav1.ListOptions{LabelSelector: pipeline.PipelineRunUIDLabelKey + "=" + string(run.UID)})
	if err != nil {
		return nil, err
	}
	all := list.Items
	for _, child := range children {
		task := v1alpha1.TaskReport{Name: child.Name, Task: child.PipelineTaskName}
		there := slices.ContainsFunc(all, func(tr pipelinev1.TaskRun) bool { return tr.Name == child.Name })
		if there || child.Kind != pipeline.TaskRunControllerName || !run.Names(task) {
			continue
		}
		switch made, err := taskRuns.Create(ctx, report.HubTaskRun(run, task), metav1.CreateOptions{}); {
		case err == nil:
			all = append(all, *made)
		case !apierrors.IsAlreadyExists(err) && !refused(err):
			return nil, err
		}
	}
	return all, nil
}
