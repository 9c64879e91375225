package runreport

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/document"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

type openReports = informer.Informer[*v1alpha1.RunReport, v1alpha1.RunReport]

// Store reads and writes the hub's reports. It watches those whose runs have not ended. All spokes share one.
type Store struct {
	hub *hub.Cache
	// open is nil while reports are off.
	open atomic.Pointer[openReports]
	// usable is true while reports are on, and the hub has their CRD and lets us watch them.
	usable atomic.Bool
	// decided is false until it is known whether the Store is usable. changes tells of both.
	decided atomic.Bool
	changes informer.Broadcaster[struct{}]
	said    sync.Map

	mu sync.Mutex
	// followed counts, for each run, the spokes of this replica that have yet to give their last word on it.
	followed map[types.UID]int
}

// NewStore makes a Store, which is not usable until Run is called.
func NewStore(h *hub.Cache) *Store { return &Store{hub: h, followed: map[types.UID]int{}} }

// Run watches the open reports, while the settings ask for them, until the context ends.
func (s *Store) Run(ctx context.Context) {
	var on bool
	wanted := func() bool {
		// Until the settings have been read, the defaults stand in for them.
		if s.hub.ReadyToPlan() == nil {
			if on = s.hub.Settings().RunReports; !on {
				s.setUsable(false)
			}
		}
		return on
	}
	routine.While(ctx, wanted, s.watch, func(changed func()) {
		s.hub.Subscribe(ctx, func(change hub.Change) {
			if change.All {
				changed()
			}
		})
	})
}

func (s *Store) watch(ctx context.Context) {
	prune := func(d document.Document) { d.Remove("metadata", "managedFields") }
	var open *openReports
	open = informer.New(informer.Options[*v1alpha1.RunReport, v1alpha1.RunReport]{
		Source: informer.Custom[v1alpha1.RunReport](s.hub.Syncer.SyncerV1alpha1().RESTClient(), "runreports", "", prune).
			Labelled(syncer.LabelOpen),
		Trim: func(stored *v1alpha1.RunReport) *v1alpha1.RunReport {
			if stored.Status.Outcome != "" {
				return nil
			}
			trimmed := *stored
			trimmed.ManagedFields = nil
			return &trimmed
		},
		StateChanged: func() {
			switch err := open.Err(); {
			case err == nil:
				s.setUsable(true)
			case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
				s.sayOnce(ctx, "No RunReports are written: the hub lacks their CRD, or our right to them. "+
					"Apply config/ again, or set run-reports to false.")
				s.setUsable(false)
			case !errors.Is(err, informer.ErrSyncing):
				s.setUsable(s.usable.Load())
			}
		},
	})
	s.open.Store(open)
	open.Run(ctx)
	s.setUsable(false)
	s.open.Store(nil)
}

func (s *Store) setUsable(usable bool) {
	changed := s.usable.Swap(usable) != usable
	if first := !s.decided.Swap(true); first || changed {
		s.changes.Broadcast(struct{}{})
	}
}

// sayOnce logs what will be as true of the next run as of this one.
func (s *Store) sayOnce(ctx context.Context, text string, fields ...any) {
	if _, said := s.said.LoadOrStore(text, true); !said {
		logging.FromContext(ctx).Warnw(text, fields...)
	}
}

func (s *Store) follow(run types.UID, delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.followed[run] += delta; s.followed[run] == 0 {
		delete(s.followed, run)
	}
}

func (s *Store) isFollowed(run types.UID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.followed[run] > 0
}

// cached gives the open report of that run, or nil.
func (s *Store) cached(run report.Run) *v1alpha1.RunReport {
	if open := s.open.Load(); open != nil {
		if stored := open.Get(run.Namespace, run.Name); stored != nil && run.Owns(stored) {
			return stored
		}
	}
	return nil
}

// status is that of the open report, or zero.
func (s *Store) status(run report.Run) report.Status {
	if stored := s.cached(run); stored != nil {
		return stored.Status
	}
	return report.Status{}
}

var errNotOurs = errors.New("a RunReport of that name was not made by this controller")

// edit gives the next status of a report.
type edit func(report.Status) report.Status

// update changes a run's report, or makes it from the zero status. It reports whether it wrote.
// It never changes one whose run has ended.
func (s *Store) update(ctx context.Context, run report.Run, change edit) (wrote bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, hub.RequestTimeout)
	defer cancel()
	const tries = 4
	stored := s.cached(run)
	for range tries {
		wrote, err = s.write(ctx, run, stored, change)
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			break
		}
		var unread error
		if stored, unread = s.read(ctx, run); unread != nil {
			return false, unread
		}
	}
	return wrote, err
}

// read asks the hub itself, and clears away the report of an earlier run of that name.
func (s *Store) read(ctx context.Context, run report.Run) (*v1alpha1.RunReport, error) {
	reports := s.hub.Syncer.SyncerV1alpha1().RunReports(run.Namespace)
	stored, err := reports.Get(ctx, run.Name, metav1.GetOptions{})
	switch {
	case err != nil:
	case run.Owns(stored):
		return stored, nil
	case stored.Labels[syncer.LabelHub] == "":
		return nil, errNotOurs
	default:
		err = reports.Delete(ctx, run.Name, *metav1.NewPreconditionDeleteOptions(string(stored.UID)))
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return nil, err
}

func (s *Store) write(ctx context.Context, run report.Run, stored *v1alpha1.RunReport, change edit) (bool, error) {
	next := &v1alpha1.RunReport{ObjectMeta: run.Child(run.Name)}
	if stored != nil {
		next = stored.DeepCopy()
	}
	before := next.Status
	if next.Status = change(before); before.Outcome != "" || equality.Semantic.DeepEqual(before, next.Status) {
		return false, nil
	}
	metav1.SetMetaDataLabel(&next.ObjectMeta, syncer.LabelHub, s.hub.Name)
	if metav1.SetMetaDataLabel(&next.ObjectMeta, syncer.LabelOpen, "true"); next.Status.Outcome != "" {
		delete(next.Labels, syncer.LabelOpen)
	}
	reports := s.hub.Syncer.SyncerV1alpha1().RunReports(run.Namespace)
	var err error
	if stored == nil {
		next, err = reports.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next, err = reports.Update(ctx, next, metav1.UpdateOptions{})
	}
	if open := s.open.Load(); err == nil && open != nil {
		open.Assume(next)
	}
	return err == nil, err
}

// refused reports whether the hub would answer the same if it were asked again.
func refused(err error) bool {
	rejected := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	return rejected || apierrors.IsForbidden(err) || errors.Is(err, errNotOurs)
}

// readRun gives nil for a run that has been deleted.
func (s *Store) readRun(ctx context.Context, run report.Run) (*pipelinev1.PipelineRun, error) {
	ctx, cancel := context.WithTimeout(ctx, hub.RequestTimeout)
	defer cancel()
	pr, err := s.hub.Tekton.TektonV1().PipelineRuns(run.Namespace).Get(ctx, run.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pr.UID != run.UID {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A record holds on to this, and the two specs are most of it.
	pr.Spec, pr.Status.PipelineSpec = pipelinev1.PipelineRunSpec{}, nil
	return pr, nil
}

func (s *Store) sayRefused(ctx context.Context, err error) {
	if !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		cause := cmp.Or(string(apierrors.ReasonForError(err)), errNotOurs.Error())
		s.sayOnce(ctx, "Some RunReports cannot be written: "+cause+
			". Check the ClusterRole workload-controller, and the hub's quotas.", "error", err)
	}
}
