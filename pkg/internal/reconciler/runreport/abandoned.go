package runreport

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

const (
	sweepPeriod = 5 * time.Second
	// abandonedAfter is longer than the leader of a run's spoke, which may be another replica, takes for its last write.
	abandonedAfter = max(maxGiveWay, maxCapture) + sweepPeriod
)

// CloseAbandoned ends the reports that no spoke will, until the context ends: those of runs that ended while
// the controller was down, after an eviction, or on a spoke that has been removed.
func (s *Store) CloseAbandoned(ctx context.Context) {
	noticed := map[types.UID]time.Time{}
	for routine.Sleep(ctx, sweepPeriod) {
		before := noticed
		noticed = map[types.UID]time.Time{}
		for _, run := range s.abandoned() {
			since, known := before[run.UID]
			if !known {
				since = time.Now()
			}
			if noticed[run.UID] = since; time.Since(since) < abandonedAfter {
				continue
			}
			if err := s.close(ctx, run); refused(err) {
				s.sayRefused(ctx, err)
			} else if err != nil && ctx.Err() == nil {
				logging.FromContext(ctx).Infow("Cannot close a RunReport",
					"namespace", run.Namespace, "name", run.Name, "error", err)
			}
		}
	}
}

func (s *Store) abandoned() (runs []report.Run) {
	open := s.open.Load()
	if open == nil || open.Err() != nil || s.hub.Err() != nil {
		return nil
	}
	for _, key := range open.Keys() {
		if stored := open.Get(key.Namespace, key.Name); stored != nil && len(stored.OwnerReferences) > 0 {
			run := report.Run{Namespace: key.Namespace, Name: key.Name, UID: stored.OwnerReferences[0].UID}
			if !live(s.hub, run) && !s.isFollowed(run.UID) {
				runs = append(runs, run)
			}
		}
	}
	return runs
}

func (s *Store) close(ctx context.Context, run report.Run) error {
	ended, err := s.readRun(ctx, run)
	if ended == nil || !ended.IsDone() {
		return err
	}
	if s.hub.Settings().HubTaskRuns {
		if err := s.closeMirrors(ctx, run, s.closingAfter(ended)); err != nil {
			return err
		}
	}
	cause := message.New(syncer.ReasonNotObserved, "The controller was not following the run when it ended.")
	var before, final report.Status
	wrote, err := s.update(ctx, run, func(stored report.Status) report.Status {
		before, final = stored, report.End(stored, ended, cause, time.Now())
		return final
	})
	if wrote && delivered(before).Status == metav1.ConditionUnknown {
		audit(logging.WithLogger(ctx, logging.FromContext(ctx).With("spoke", final.Spoke)), run, final)
	}
	return err
}
