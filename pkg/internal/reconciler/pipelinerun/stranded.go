package pipelinerun

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/work"
)

// RunStranded stands in for the Reconciler of a spoke for which there is no client.
// Until the context ends, it tells each run that is placed there why.
func RunStranded(ctx context.Context, h *hub.Hub, spoke string, events *hub.Recorder, why object.Note) {
	queue := work.NewQueue[types.NamespacedName]()
	changed := func(change hub.Change) {
		if change.Workload != "" {
			queue.Add(types.NamespacedName{Namespace: change.Namespace, Name: change.Workload})
		} else if change.All {
			for _, key := range h.Workloads.Keys() {
				queue.Add(key)
			}
		}
	}
	h.Subscribe(ctx, changed)
	changed(hub.Change{All: true})

	told := map[types.NamespacedName]bool{}
	queue.Run(ctx, 1, func(ctx context.Context, key types.NamespacedName) work.Next {
		w := h.Workloads.Get(key.Namespace, key.Name)
		switch run := h.RunOf(w); {
		case run == nil || !w.PlacedOn(spoke):
			delete(told, key)
		case !told[key]:
			told[key] = true
			events.RecordOnce(hub.AboutRun(run), corev1.EventTypeWarning, why, spoke)
			metrics.Spoke(spoke).Reached(ctx, why.Reason)
		}
		return work.Next{}
	})
}
