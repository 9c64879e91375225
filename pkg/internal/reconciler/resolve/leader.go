package resolve

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/apis"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
)

const workers = 8

// leader does what one replica does for all: it resolves runs while they are queued, and tells
// those that failed because a definition came too late.
type leader struct {
	*Hub
	recorder *events.Recorder
	queue    *queue.Queue[types.NamespacedName]

	mu sync.Mutex
	// byName has the runs that name definitions which are on the hub.
	byName map[types.NamespacedName]namedDefinitions
}

type namedDefinitions struct {
	run *plan.Run
	ids []object.ID
}

// Lead does the leader's work until the context ends.
func (h *Hub) Lead(ctx context.Context, recorder *events.Recorder) {
	l := &leader{
		Hub: h, recorder: recorder, queue: queue.New[types.NamespacedName]("resolve", ""),
		byName: map[types.NamespacedName]namedDefinitions{},
	}
	h.Subscribe(ctx, l.queue.Add)
	h.cache.Subscribe(ctx, l.hubChanged)
	l.queue.Add(keyAll)
	l.queue.Run(ctx, workers, l.reconcile)
}

func (l *leader) hubChanged(change hub.Change) {
	switch key := (types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}); {
	case change.All:
		l.queue.Add(keyAll)
	case change.Workload != "":
		if l.runOf(key) != nil || l.named(key).run != nil {
			l.queue.Add(key)
		}
	case change.Source.Kind == object.Secret:
		// A resolver may need git-auth, which comes after its run.
		for _, key := range l.tracked(change.Namespace, func(run *plan.Run) bool { return run.GitAuth == change.Source.Name }) {
			l.queue.Add(key)
		}
	}
}

func (l *leader) named(key types.NamespacedName) namedDefinitions {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byName[key]
}

func (l *leader) setNamed(key types.NamespacedName, named namedDefinitions) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[key] = named; len(named.ids) == 0 {
		delete(l.byName, key)
	}
}

func (l *leader) enqueueAll() {
	l.mu.Lock()
	keys := slices.Collect(maps.Keys(l.byName))
	l.mu.Unlock()
	for _, key := range l.cache.Workloads.Keys() {
		if l.runOf(key) != nil {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		l.queue.Add(key)
	}
}

func (l *leader) reconcile(ctx context.Context, key types.NamespacedName) queue.Result {
	run := l.runOf(key)
	switch {
	case key == keyAll:
		l.enqueueAll()
	case run == nil:
		l.tellIfLate(ctx, l.named(key))
		l.setNamed(key, namedDefinitions{})
	case run.Dispatchable:
		return l.resolve(key, run)
	}
	return queue.Result{}
}

func (l *leader) resolve(key types.NamespacedName, run *plan.Run) queue.Result {
	snapshot, err := l.cache.Snapshot(key.Namespace)
	if err != nil {
		// The Spokes' status says why.
		return queue.Result{Backoff: true}
	}
	// Without the Repository, what it keeps from the run is not known. A spoke's pass asks the hub whether there is one.
	isOwn := func(repo *plan.Repository) bool { return repo.Name == run.Repository }
	if run.Repository != "" && !slices.ContainsFunc(snapshot.Repositories, isOwn) {
		byNameOnly := *snapshot.Settings
		byNameOnly.ResolveOnHub, snapshot.Settings = false, &byNameOnly
	}
	found, _ := l.follow(l.stateOf(key, run), snapshot, run, false)
	l.setNamed(key, namedDefinitions{run, deliverable(snapshot, found)})
	// It may have ended before it was there to be told.
	if l.runOf(key) == nil {
		return queue.After(0)
	}
	return queue.Result{}
}

func deliverable(snapshot plan.Snapshot, found *refs.Found) (ids []object.ID) {
	for _, ref := range found.Refs {
		if source := snapshot.Sources.Get(ref.ID); source != nil && source.Definition != nil && !source.Denied {
			ids = append(ids, ref.ID)
		}
	}
	return ids
}

// tellIfLate reads a run that has ended. Tekton fails it at once if a definition is not there, so no pass need
// ever see it wait.
func (l *leader) tellIfLate(ctx context.Context, named namedDefinitions) {
	run := named.run
	if run == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, hub.RequestTimeout)
	defer cancel()
	ended, err := l.cache.Tekton.TektonV1().PipelineRuns(run.Namespace).Get(ctx, run.Name, metav1.GetOptions{})
	if err != nil {
		if !apierrors.IsNotFound(err) {
			logging.FromContext(ctx).Infow("Cannot read how a run ended", "namespace", run.Namespace, "run", run.Name,
				"error", err)
		}
		return
	}
	missed := definitions.Missed(ended.Status.GetCondition(apis.ConditionSucceeded))
	if ended.UID == run.UID && slices.Contains(named.ids, missed) {
		event := events.Event{About: events.AboutRun(run), Warning: true, Message: cameLate(missed)}
		l.recorder.RecordCommon(events.Occurrence{Event: event})
	}
}

func cameLate(id object.ID) message.Message {
	return message.New(syncer.ReasonDefinitionLate, "The spoke's Tekton looked for %s before its copy was there.", id).
		WithFix("Send the run through a queue with the hold, or set %s on its Repository or Namespace.",
			syncer.AnnotationProvision)
}
