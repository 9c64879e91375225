package pipelinerun

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/events"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// RunStranded stands in for the Reconciler of a spoke for which there is no client.
// Until the context ends, it tells each run that is placed there why.
func RunStranded(ctx context.Context, h *hub.Cache, spoke string, recorder *events.Recorder, why message.Message) {
	runs := queue.New[types.NamespacedName]("runs", spoke)
	changed := func(change hub.Change) {
		if change.Workload != "" {
			runs.Add(types.NamespacedName{Namespace: change.Namespace, Name: change.Workload})
		} else if change.All {
			for _, key := range h.Workloads.Keys() {
				runs.Add(key)
			}
		}
	}
	h.Subscribe(ctx, changed)
	changed(hub.Change{All: true})

	var trackers events.Trackers[types.NamespacedName]
	runs.Run(ctx, 1, func(ctx context.Context, key types.NamespacedName) queue.Result {
		var current []events.Event
		w := h.Workloads.Get(key.Namespace, key.Name)
		if run := h.RunOf(w); run != nil && w.PlacedOn(spoke) {
			current = append(current, events.Event{About: events.AboutRun(run), Warning: true, Message: why})
		}
		if fresh, _ := trackers.Update(key, current, true, time.Now()); len(fresh) > 0 {
			recorder.Record("", fresh...)
			metrics.Spoke(spoke).Reached(ctx, why.Reason)
		}
		return queue.Result{}
	})
}
