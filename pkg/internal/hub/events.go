package hub

import (
	"context"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/install"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

const (
	maxEventMessage = 2048
	// eventLife is how long we try to write an event. The hub keeps one no longer.
	eventLife = time.Hour
)

type event struct {
	about     corev1.ObjectReference
	eventType string
	note      message.Message
	at        time.Time
	// id tells the event from the object's others.
	id int64
}

// Recorder writes events on the hub, one at a time, so that in a burst they give
// way to deliveries. client-go's recorder drops what is past 1,000 queued or 25 for
// an object, and goes on writing after we have lost the lead.
type Recorder struct {
	hub   *Hub
	queue *queue.Queue[event]
}

// NewRecorder makes a Recorder, which writes nothing until Run is called.
func (h *Hub) NewRecorder() *Recorder { return &Recorder{hub: h, queue: queue.New[event]()} }

// Record queues a Normal or Warning event.
func (r *Recorder) Record(about corev1.ObjectReference, eventType string, note message.Message) {
	now := time.Now()
	r.queue.Add(event{about: about, eventType: eventType, note: note, at: now, id: now.UnixNano()})
}

// RecordOnce is Record for an event that a restart or a new leader must not repeat.
// Its name follows from the note and the occasion, so the hub refuses a second.
func (r *Recorder) RecordOnce(about corev1.ObjectReference, eventType string, note message.Message, occasion string) {
	digest := fnv.New64a()
	_, _ = fmt.Fprintln(digest, about.UID, note.Reason, note.String(), occasion)
	r.queue.Add(event{about: about, eventType: eventType, note: note, at: time.Now(), id: int64(digest.Sum64() >> 1)})
}

// AboutRun refers to a hub run.
func AboutRun(run *plan.Run) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: pipelinev1.SchemeGroupVersion.String(), Kind: pipeline.PipelineRunControllerName, Namespace: run.Namespace, Name: run.Name, UID: run.UID,
	}
}

// Run writes events until the context ends.
func (r *Recorder) Run(ctx context.Context) { r.queue.Run(ctx, 1, r.write) }

func (r *Recorder) write(ctx context.Context, e event) queue.Result {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := e.about.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	at := metav1.NewTime(e.at)
	_, err := r.hub.Clients.Kube.CoreV1().Events(namespace).Create(request, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: util.GenerateEventName(e.about.Name, e.id)},
		InvolvedObject: e.about,
		Type:           e.eventType,
		Reason:         string(e.note.Reason),
		Message:        message.Shorten(e.note.String(), maxEventMessage),
		Source:         corev1.EventSource{Component: install.Agent},
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}, metav1.CreateOptions{})
	switch {
	case err == nil, apierrors.IsAlreadyExists(err), ctx.Err() != nil:
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsInvalid(err), time.Since(e.at) > eventLife:
		logging.FromContext(ctx).Warnw("Cannot record an event", "namespace", namespace, "name", e.about.Name, "reason", e.note.Reason, "error", err)
	default:
		return queue.Result{Backoff: true}
	}
	return queue.Result{}
}
