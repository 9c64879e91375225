package cluster

import (
	"context"
	"errors"

	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/customrun"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/hold"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/pipelinerun"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/tenant"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// runSpoke serves one spoke until the context ends. Nothing here is shared with another spoke but the hub's caches.
func (r *Reconciler) runSpoke(ctx context.Context, a access) {
	logger := logging.FromContext(ctx).With("spoke", a.cluster.Name)
	ctx = logging.WithLogger(ctx, logger)
	logger.Info("Leading a spoke")
	defer logger.Info("No longer leading a spoke")

	events := r.hub.NewRecorder()
	status := &monitor{hub: r.hub, cluster: a.cluster, clock: r.clock}
	var client *spoke.Client
	if client, status.credentialsEnd, status.problem = a.connect(); client == nil {
		routine.All(ctx, events.Run, status.run, func(ctx context.Context) {
			pipelinerun.RunStranded(ctx, r.hub, a.cluster.Name, events, status.problem)
		})
		return
	}
	defer client.Close()

	s := spoke.New(client, r.hub.Name)
	courier, preSteps, gate := delivery.New(r.hub, s, r.clock), customrun.OnSpoke(r.hub, s, r.clock), hold.New(r.hub, s, r.clock)
	runs := pipelinerun.New(pipelinerun.Parts{Hub: r.hub, Spoke: s, Courier: courier, PreSteps: preSteps, Hold: gate, Events: events, Clock: r.clock})
	tenants := tenant.New(r.tenants, s, courier, events, r.clock)
	status.spoke, status.courier, status.runs = s, courier, runs

	// Caches change state in bunches, and each time concerns everything, so one queue gathers them.
	upsets := queue.New[struct{}]()
	upset := func() { upsets.Add(struct{}{}) }
	reviewAll := func(context.Context, struct{}) queue.Result {
		runs.EnqueueAll()
		preSteps.EnqueueAll()
		courier.RecheckAll()
		return queue.Result{}
	}
	s.Listen = spoke.Listener{
		Twin: func(twin *spoke.Twin) {
			runs.Enqueue(twin.Namespace, twin.Workload)
			for _, run := range s.PreSteps.OwnedBy(twin.Namespace, twin.Name) {
				preSteps.Enqueue(run)
			}
		},
		Workload: func(w *spoke.Workload) { runs.Enqueue(w.Namespace, w.Name) },
		Check:    func(name string) { gate.Enqueue(name); upset() },
		Object:   courier.Recheck,
		State:    upset,
	}
	s.PreSteps.Listen = func(run *pipelinev1beta1.CustomRun) {
		if twin := preSteps.TwinOf(run); twin != nil {
			runs.Enqueue(twin.Namespace, twin.Workload)
		} else {
			preSteps.Enqueue(run)
		}
	}
	courier.Notify = func(claimant types.NamespacedName) {
		if runs.Enqueue(claimant.Namespace, claimant.Name); claimant.Name == "" {
			tenants.Enqueue(claimant.Namespace)
		}
	}
	r.hub.Subscribe(ctx, func(change hub.Change) {
		if change.All {
			upset()
		} else {
			runs.HubChanged(change)
		}
	})
	routine.All(ctx, s.Run, courier.Run, preSteps.Run, gate.Run, runs.Run, tenants.Run, events.Run, status.run,
		func(ctx context.Context) { upsets.Run(ctx, 1, reviewAll) })
}

// runHub does the work that belongs to no spoke.
func (r *Reconciler) runHub(ctx context.Context) {
	events := r.hub.NewRecorder()
	routine.All(ctx, events.Run, r.dropSpentChoices,
		func(ctx context.Context) { customrun.RunOnHub(ctx, r.hub, r.clock) },
		func(ctx context.Context) { r.reportSettings(ctx, events) })
}

func (r *Reconciler) dropSpentChoices(ctx context.Context) {
	for routine.Sleep(ctx, hub.ChoiceTerm) {
		if err := r.hub.DropSpentChoices(ctx, r.clock.Now()); err != nil && ctx.Err() == nil {
			logging.FromContext(ctx).Infow("Cannot delete the hold's spent Leases", "error", err)
		}
	}
}

// reportSettings answers each edit of config-syncer with an event on it.
func (r *Reconciler) reportSettings(ctx context.Context, events *hub.Recorder) {
	edits := queue.New[struct{}]()
	edits.Add(struct{}{})
	r.hub.Subscribe(ctx, func(change hub.Change) {
		if change.All {
			edits.Add(struct{}{})
		}
	})
	var told string
	edits.Run(ctx, 1, func(context.Context, struct{}) queue.Result {
		config, err := r.hub.SettingsProblem()
		if config == nil || config.ResourceVersion == told {
			return queue.Result{}
		}
		told = config.ResourceVersion
		about := corev1.ObjectReference{APIVersion: "v1", Kind: string(object.ConfigMap), Namespace: config.Namespace, Name: config.Name, UID: config.UID}
		if problem, bad := errors.AsType[message.Message](err); bad {
			events.RecordOnce(about, corev1.EventTypeWarning, problem, told)
		} else {
			events.RecordOnce(about, corev1.EventTypeNormal, message.New(syncer.ReasonSettingsApplied, "These settings are in force."), told)
		}
		return queue.Result{}
	})
}
