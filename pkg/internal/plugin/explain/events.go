package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/install"
)

// maxEvents is how many of the latest are shown.
const maxEvents = 10

// Event is something that the controller said about a run. It alone knows why a write failed.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

func (l *liveRun) readEvents(ctx context.Context) {
	selector := fields.Set{"involvedObject.uid": string(l.pr.UID), "source": install.Agent}
	list, err := l.Kube.CoreV1().Events(l.pr.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if l.unread(err, "list Events in its namespace", "what the controller said is not shown") {
		return
	}
	// Times have only whole seconds. An event is never changed, so its version tells when it was written.
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		written, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), written)
	})
	for _, event := range list.Items[max(0, len(list.Items)-maxEvents):] {
		l.out.Events = append(l.out.Events, Event{Time: event.LastTimestamp.UTC(), Type: event.Type, Reason: event.Reason,
			Message: event.Message})
	}
}
