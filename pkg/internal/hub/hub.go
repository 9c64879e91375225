// Package hub watches and reads the hub, and writes what little we write there.
package hub

import (
	"context"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// Identity says who and where this hub's controller is.
type Identity struct {
	// Name is the value of the hub label on all that we create on spokes.
	Name            string
	SystemNamespace string
	KueueNamespace  string
}

// Hub is this replica's picture of the hub. Every spoke's workers share it.
type Hub struct {
	Identity
	Clients Clients

	// Runs keeps no finished run.
	Runs         *informer.Informer[*pipelinev1.PipelineRun, plan.Run]
	Workloads    *informer.Informer[*kueue.Workload, Workload]
	Clusters     *informer.Informer[*kueue.MultiKueueCluster, Cluster]
	Repositories *informer.Informer[*pacv1alpha1.Repository, plan.Repository]
	Namespaces   *informer.Informer[*metav1.PartialObjectMetadata, policy.Layer]
	Choices      *informer.Informer[*coordinationv1.Lease, Choice]

	sources map[object.Kind]*informer.Informer[informer.Object, plan.Source]
	config  *informer.Informer[*corev1.ConfigMap, corev1.ConfigMap]
	tuning  tuning
	placed  census
	// watches are the mirrors without which nothing can be decided.
	watches watches

	broadcaster
}

// New makes a Hub, which knows nothing until Run is called.
func New(ctx context.Context, identity Identity, clients Clients) *Hub {
	h := &Hub{Identity: identity, Clients: clients, sources: map[object.Kind]*informer.Informer[informer.Object, plan.Source]{}}
	h.watches.changes = &h.broadcaster
	h.placed.runs = map[string]int{}
	h.tuning.logger = logging.FromContext(ctx)
	h.watchRuns(ctx)
	h.watchPolicy(ctx)
	h.watchSources(ctx)
	return h
}

func (h *Hub) watchRuns(ctx context.Context) {
	h.Workloads = watch(ctx, &h.watches, "workloads", informer.Options[*kueue.Workload, Workload]{
		Source: informer.From(h.Clients.Kueue.KueueV1beta2().Workloads("")).Paged(100),
		Trim:   WorkloadOf,
		Index:  func(w *Workload) []string { return []string{w.Run} },
		Changed: onDifference(func(key types.NamespacedName, before, after *Workload) {
			h.placed.count(before, -1)
			h.placed.count(after, 1)
			h.broadcast(Change{Namespace: key.Namespace, Workload: key.Name})
		}),
	})
	h.Runs = watch(ctx, &h.watches, "pipelineruns", informer.Options[*pipelinev1.PipelineRun, plan.Run]{
		Source: informer.From(h.Clients.Tekton.TektonV1().PipelineRuns("")).Paged(25),
		Trim: func(pr *pipelinev1.PipelineRun) *plan.Run {
			if pr.IsDone() {
				return nil
			}
			return plan.RunOf(pr)
		},
		Changed: onDifference(func(key types.NamespacedName, _, _ *plan.Run) {
			for _, w := range h.Workloads.ByIndex(key.Namespace, key.Name) {
				h.broadcast(Change{Namespace: key.Namespace, Workload: w.Name})
			}
		}),
	})
	h.Clusters = watch(ctx, &h.watches, "multikueueclusters", informer.Options[*kueue.MultiKueueCluster, Cluster]{
		Source:  informer.From(h.Clients.Kueue.KueueV1beta2().MultiKueueClusters()),
		Trim:    ClusterOf,
		Changed: onDifference(func(types.NamespacedName, *Cluster, *Cluster) { h.broadcast(Change{All: true}) }),
	})
	h.Choices = watch(ctx, &h.watches, "leases", informer.Options[*coordinationv1.Lease, Choice]{
		Source: informer.From(h.Clients.Kube.CoordinationV1().Leases(h.SystemNamespace)).Labelled(labelChoice),
		Trim:   choiceOf,
		Changed: func(_ types.NamespacedName, before, after *Choice) {
			if after == nil {
				after = before
			}
			h.broadcast(Change{Namespace: after.Workload.Namespace, Workload: after.Workload.Name})
		},
	})
}

func (h *Hub) watchPolicy(ctx context.Context) {
	h.Repositories = watch(ctx, &h.watches, resourceRepositories, informer.Options[*pacv1alpha1.Repository, plan.Repository]{
		Source: informer.From(h.Clients.PaC.PipelinesascodeV1alpha1().Repositories("")),
		Trim:   plan.RepositoryOf,
		Changed: onDifference(func(key types.NamespacedName, _, _ *plan.Repository) {
			h.broadcast(Change{Namespace: key.Namespace})
		}),
	})
	h.Namespaces = watch(ctx, &h.watches, "namespaces", informer.Options[*metav1.PartialObjectMetadata, policy.Layer]{
		Source:  informer.From(h.Clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))),
		Trim:    func(ns *metav1.PartialObjectMetadata) *policy.Layer { return new(plan.NamespaceOf(ns)) },
		Changed: onDifference(func(key types.NamespacedName, _, _ *policy.Layer) { h.broadcast(Change{Namespace: key.Name}) }),
	})
	// Knative's watcher shows a default before the real ConfigMap, which would leave
	// the fleet's narrowing lists out for a moment after each start.
	h.config = watch(ctx, &h.watches, "configmaps", informer.Options[*corev1.ConfigMap, corev1.ConfigMap]{
		Source: informer.From(h.Clients.Kube.CoreV1().ConfigMaps(h.SystemNamespace)).Named(syncer.SettingsConfigMap),
		Trim:   func(config *corev1.ConfigMap) *corev1.ConfigMap { return config },
		Changed: func(_ types.NamespacedName, _, config *corev1.ConfigMap) {
			h.tuning.apply(config)
			h.broadcast(Change{All: true})
		},
	})
}

func (h *Hub) watchSources(ctx context.Context) {
	for _, kind := range object.Kinds {
		source := informer.From(h.Clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(kind.Resource())))
		if kind == object.ServiceAccount {
			source = informer.From(h.Clients.Kube.CoreV1().ServiceAccounts(""))
		}
		h.sources[kind] = watch(ctx, &h.watches, kind.Resource(), informer.Options[informer.Object, plan.Source]{
			Source: source,
			Trim:   func(o informer.Object) *plan.Source { return plan.SourceOf(kind, o) },
			Changed: func(key types.NamespacedName, _, _ *plan.Source) {
				h.broadcast(Change{Namespace: key.Namespace, Source: object.ID{Kind: kind, Name: key.Name}})
			},
		})
	}
}

// Run watches the hub until the context ends.
func (h *Hub) Run(ctx context.Context) { h.watches.run(ctx) }

// Err is nil while every cache can be trusted. It is informer.ErrSyncing while one
// is merely being filled, and otherwise a message.Message.
func (h *Hub) Err() error { return h.watches.err() }
