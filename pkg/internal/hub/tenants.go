package hub

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
)

// Tenants is what provisioning needs of the hub beyond what delivery does. Every
// spoke shares it. Its caches are apart from the Hub's, so that one which is
// forbidden stops no delivery, and none is filled until someone reads it.
type Tenants struct {
	hub *Hub

	fixtures map[provision.Kind]*informer.Informer[informer.Object, provision.Fixture]
	// These three lead from a ClusterQueue to its checks, from a check to its config, and from that to its spokes.
	clusterQueues *informer.Informer[*kueue.ClusterQueue, []string]
	checks        *informer.Informer[*kueue.AdmissionCheck, string]
	configs       *informer.Informer[*kueue.MultiKueueConfig, []string]
	pacCRD        *informer.Informer[*metav1.PartialObjectMetadata, types.UID]

	// bindings, of which a hub has very many, are read only if a setting names a role.
	common, bindings lazyWatches
	changes          broadcaster

	mu   sync.Mutex
	told map[string][]Notice
}

// lazyWatches are mirrors that start when their state is first asked for.
type lazyWatches struct {
	watches
	needed chan struct{}
	once   sync.Once
}

func (l *lazyWatches) run(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-l.needed:
		l.watches.run(ctx)
	}
}

func (l *lazyWatches) err() error {
	l.once.Do(func() { close(l.needed) })
	return l.watches.err()
}

func watchLazily[O informer.Object, T any](ctx context.Context, group *lazyWatches, resource string, source informer.Source, trim func(O) *T) *informer.Informer[O, T] {
	return watch(ctx, &group.watches, resource, informer.Options[O, T]{
		Source: source,
		Trim:   trim,
		Changed: onDifference(func(key types.NamespacedName, _, _ *T) {
			if resource == provision.Namespace.Resource() {
				key.Namespace = key.Name
			}
			group.changes.broadcast(Change{Namespace: key.Namespace, All: key.Namespace == ""})
		}),
	})
}

// NewTenants makes Tenants, which know nothing until Run is called.
func NewTenants(ctx context.Context, h *Hub) *Tenants {
	t := &Tenants{hub: h, fixtures: map[provision.Kind]*informer.Informer[informer.Object, provision.Fixture]{}, told: map[string][]Notice{}}
	for _, group := range []*lazyWatches{&t.common, &t.bindings} {
		group.changes, group.needed = &t.changes, make(chan struct{})
	}
	kube, queues := h.Clients.Kube, h.Clients.Kueue.KueueV1beta2()
	sources := map[provision.Kind]informer.Source{
		provision.Namespace:     informer.From(kube.CoreV1().Namespaces()),
		provision.ResourceQuota: informer.From(kube.CoreV1().ResourceQuotas("")),
		provision.LimitRange:    informer.From(kube.CoreV1().LimitRanges("")),
		provision.NetworkPolicy: informer.From(kube.NetworkingV1().NetworkPolicies("")),
		provision.RoleBinding:   informer.From(kube.RbacV1().RoleBindings("")),
		provision.LocalQueue:    informer.From(queues.LocalQueues("")),
	}
	for _, kind := range append([]provision.Kind{provision.Namespace}, provision.Contents...) {
		group := &t.common
		if kind == provision.RoleBinding {
			group = &t.bindings
		}
		t.fixtures[kind] = watchLazily(ctx, group, kind.Resource(), sources[kind], sourceFixture)
	}
	t.clusterQueues = watchLazily(ctx, &t.common, "clusterqueues", informer.From(queues.ClusterQueues()), checksOf)
	t.checks = watchLazily(ctx, &t.common, "admissionchecks", informer.From(queues.AdmissionChecks()), configOf)
	t.configs = watchLazily(ctx, &t.common, "multikueueconfigs", informer.From(queues.MultiKueueConfigs()),
		func(config *kueue.MultiKueueConfig) *[]string { return new(config.Spec.Clusters) })
	t.pacCRD = watchLazily(ctx, &t.common, crds.Resource, informer.From(h.Clients.Metadata.Resource(crds)).Named(repositoryCRD), standing)
	return t
}

// sourceFixture leaves out the resourceVersion too, so that a change of status is no news.
func sourceFixture(o informer.Object) *provision.Fixture {
	f := provision.FixtureOf(o)
	switch {
	case f.Kind == provision.RoleBinding && f.Spec.Role.Kind != "ClusterRole":
		return nil
	case f.Kind == provision.Namespace:
		f.ObjectMeta = metav1.ObjectMeta{Name: f.Name, UID: f.UID, Labels: f.Labels, DeletionTimestamp: f.DeletionTimestamp}
	default:
		f.ObjectMeta = metav1.ObjectMeta{Name: f.Name}
	}
	return f
}

func checksOf(queue *kueue.ClusterQueue) *[]string {
	if queue.Spec.AdmissionChecksStrategy == nil {
		return nil
	}
	var names []string
	for _, rule := range queue.Spec.AdmissionChecksStrategy.AdmissionChecks {
		names = append(names, string(rule.Name))
	}
	return &names
}

func configOf(check *kueue.AdmissionCheck) *string {
	parameters := check.Spec.Parameters
	if check.Spec.ControllerName != kueue.MultiKueueControllerName || parameters == nil || parameters.Kind != "MultiKueueConfig" {
		return nil
	}
	return new(parameters.Name)
}

// Run watches the hub, once that is needed, until the context ends.
func (t *Tenants) Run(ctx context.Context) { routine.All(ctx, t.common.run, t.bindings.run) }

// Subscribe calls listen for the Hub's changes and our own until the context ends. It must not block.
func (t *Tenants) Subscribe(ctx context.Context, listen func(Change)) {
	t.hub.Subscribe(ctx, listen)
	t.changes.Subscribe(ctx, listen)
}

// News keeps, of the notices about a namespace that hold for every spoke, those that
// were not among the last. Each spoke's worker finds the same, and only one should tell.
func (t *Tenants) News(namespace string, notices []Notice) []Notice {
	t.mu.Lock()
	defer t.mu.Unlock()
	told := t.told[namespace]
	if t.told[namespace] = notices; len(notices) == 0 {
		delete(t.told, namespace)
	}
	return slices.DeleteFunc(slices.Clone(notices), func(n Notice) bool { return slices.Contains(told, n) })
}
