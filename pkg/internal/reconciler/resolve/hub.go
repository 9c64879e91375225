package resolve

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub/resolution"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
)

// keyAll stands for every run.
var keyAll = types.NamespacedName{}

// Hub is the part of the stage that all spokes share.
type Hub struct {
	*resolver
	cache *hub.Cache
	// bindings tell which roles a run's account has on the hub, at no request for each run. Nothing waits for them.
	bindings *informer.Informer[*rbacv1.RoleBinding, definitions.Binding]
	// ended has the runs that may no longer need their state.
	ended *queue.Queue[types.NamespacedName]
}

// NewHub makes a Hub, whose requests end with the context. The caller calls Run.
func NewHub(ctx context.Context, h *hub.Cache) *Hub {
	return &Hub{
		resolver: newResolver(ctx, resolution.Client{Requests: h.Resolution}.Ask),
		cache:    h, ended: queue.New[types.NamespacedName]("resolved", ""),
		bindings: informer.New(informer.Options[*rbacv1.RoleBinding, definitions.Binding]{
			Source: h.Objects.Source(object.RoleBinding, ""), Trim: definitions.BindingOf,
		}),
	}
}

// runOf gives the run of a hub Workload, if it is still going and refers to a definition.
func (h *Hub) runOf(key types.NamespacedName) *plan.Run {
	if run := h.cache.RunOf(h.cache.Workloads.Get(key.Namespace, key.Name)); run != nil && run.Outline != "" {
		return run
	}
	return nil
}

func (h *Hub) stateOf(key types.NamespacedName, run *plan.Run) *runState {
	state, fresh := h.track(key, run)
	if fresh {
		h.ended.Add(key) // It may have ended since the caller read it.
	}
	return state
}

// Run watches the hub's RoleBindings, and forgets runs as they end, until the context does.
func (h *Hub) Run(ctx context.Context) {
	h.cache.Subscribe(ctx, func(change hub.Change) {
		switch key := (types.NamespacedName{Namespace: change.Namespace, Name: change.Workload}); {
		case change.All:
			h.ended.Add(keyAll)
		case change.Workload != "" && h.runOf(key) == nil:
			h.forget(key)
		}
	})
	routine.All(ctx, h.bindings.Run, func(ctx context.Context) { h.ended.Run(ctx, 1, h.forgetIfEnded) })
}

func (h *Hub) forgetIfEnded(_ context.Context, key types.NamespacedName) queue.Result {
	keys := []types.NamespacedName{key}
	if key == keyAll {
		keys = h.tracked("", func(*plan.Run) bool { return true })
	}
	for _, key := range keys {
		if h.runOf(key) == nil {
			h.forget(key)
		}
	}
	return queue.Result{}
}
