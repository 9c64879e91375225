package pipelinerun

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// RunStranded stands in for the Reconciler of a spoke for which there is no client.
// Until the context ends, it tells each run that is placed there why.
func RunStranded(ctx context.Context, h *hub.Hub, spoke string, events *hub.Recorder, why message.Message) {
	runs := queue.New[types.NamespacedName]()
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

	told := map[types.NamespacedName]bool{}
	runs.Run(ctx, 1, func(ctx context.Context, key types.NamespacedName) queue.Result {
		w := h.Workloads.Get(key.Namespace, key.Name)
		switch run := h.RunOf(w); {
		case run == nil || !w.PlacedOn(spoke):
			delete(told, key)
		case !told[key]:
			told[key] = true
			events.RecordOnce(hub.AboutRun(run), corev1.EventTypeWarning, why, spoke)
			metrics.Spoke(spoke).Reached(ctx, why.Reason)
		}
		return queue.Result{}
	})
}
