package spoke

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
)

// Tenants watches and writes what provisioning keeps on a spoke, apart from copies.
// It needs the optional role and seven watches, so a spoke gets one only when it must.
type Tenants struct {
	spoke         *Spoke
	clients       map[provision.Kind]rest.Interface
	fixtures      map[provision.Kind]*informer.Informer[informer.Object, provision.Fixture]
	clusterQueues *informer.Informer[*kueue.ClusterQueue, string]
}

var fixtureKinds = append([]provision.Kind{provision.Namespace}, provision.Contents...)

func (s *Spoke) provisioned() string {
	return syncer.LabelHub + "=" + s.Hub + "," + syncer.LabelProvisioned
}

// NewTenants makes Tenants, which know nothing until Run is called. Changed is told
// the namespace of each change, or "" if it concerns all. It must not block.
func (s *Spoke) NewTenants(changed func(namespace string)) (*Tenants, error) {
	networking, networkingErr := networkingclient.NewForConfigAndClient(s.Config, s.HTTP)
	rbac, rbacErr := rbacclient.NewForConfigAndClient(s.Config, s.HTTP)
	if err := errors.Join(networkingErr, rbacErr); err != nil {
		return nil, err
	}
	t := &Tenants{spoke: s, clients: map[provision.Kind]rest.Interface{}, fixtures: map[provision.Kind]*informer.Informer[informer.Object, provision.Fixture]{}}
	watch := func(kind provision.Kind, client rest.Interface, source informer.Source) {
		t.clients[kind] = client
		t.fixtures[kind] = informer.New(informer.Options[informer.Object, provision.Fixture]{
			Source: source,
			Trim:   t.trim,
			Changed: func(key types.NamespacedName, before, after *provision.Fixture) {
				if !sameButForStatus(before, after) {
					changed(cmp.Or(key.Namespace, key.Name))
				}
			},
			StateChanged: func() { changed("") },
		})
	}
	watch(provision.Namespace, s.core.RESTClient(), informer.From(s.core.Namespaces()))
	watch(provision.LocalQueue, s.kueue.RESTClient(), informer.From(s.kueue.LocalQueues("")))
	watch(provision.ResourceQuota, s.core.RESTClient(), informer.From(s.core.ResourceQuotas("")).Labelled(s.provisioned()))
	watch(provision.LimitRange, s.core.RESTClient(), informer.From(s.core.LimitRanges("")).Labelled(s.provisioned()))
	watch(provision.NetworkPolicy, networking.RESTClient(), informer.From(networking.NetworkPolicies("")).Labelled(s.provisioned()))
	watch(provision.RoleBinding, rbac.RESTClient(), informer.From(rbac.RoleBindings("")).Labelled(s.provisioned()))
	t.clusterQueues = informer.New(informer.Options[*kueue.ClusterQueue, string]{
		Source: informer.From(s.kueue.ClusterQueues()),
		Trim:   selectorOf,
		Changed: func(_ types.NamespacedName, before, after *string) {
			if before == nil || after == nil || *before != *after {
				changed("")
			}
		},
		StateChanged: func() { changed("") },
	})
	return t, nil
}

func (t *Tenants) trim(o informer.Object) *provision.Fixture {
	f := provision.FixtureOf(o)
	if !f.MadeBy(t.spoke.Hub) {
		f.Annotations, f.OwnerReferences = nil, nil
	}
	return f
}

// sameButForStatus spares a pass for each run, since each changes the status of its LocalQueue and quota.
func sameButForStatus(before, after *provision.Fixture) bool {
	return before != nil && after != nil && before.SameAs(after)
}

// selectorOf gives a ClusterQueue's namespaceSelector as text. An absent one selects nothing.
func selectorOf(queue *kueue.ClusterQueue) *string {
	selector, err := metav1.LabelSelectorAsSelector(queue.Spec.NamespaceSelector)
	if err != nil || queue.Spec.NamespaceSelector == nil {
		return new("!" + corev1.LabelMetadataName)
	}
	return new(selector.String())
}

// Run watches the spoke until the context ends.
func (t *Tenants) Run(ctx context.Context) {
	parts := []func(context.Context){t.clusterQueues.Run}
	for _, fixtures := range t.fixtures {
		parts = append(parts, fixtures.Run)
	}
	routine.All(ctx, parts...)
}

// Site gives a namespace as the caches have it, or a message.Message if that is not known.
func (t *Tenants) Site(namespace string) (provision.Site, error) {
	site := provision.Site{Hub: t.spoke.Hub, Name: namespace}
	for _, kind := range fixtureKinds {
		if err := t.fixtures[kind].Err(); err != nil {
			return site, t.spoke.explainTenant("watch", kind.Resource(), "", err)
		}
		fixtures := t.fixtures[kind].List(namespace)
		slices.SortFunc(fixtures, func(a, b *provision.Fixture) int { return cmp.Compare(a.Name, b.Name) })
		site.Fixtures = append(site.Fixtures, fixtures...)
	}
	site.Namespace = t.fixtures[provision.Namespace].Get("", namespace)
	return site, t.spoke.explainTenant("watch", "clusterqueues", "", t.clusterQueues.Err())
}

// Has reports whether the caches hold anything of ours in a namespace, whether or not they can be trusted.
func (t *Tenants) Has(namespace string) bool {
	ours := func(f *provision.Fixture) bool { return f.MadeBy(t.spoke.Hub) }
	return ours(t.fixtures[provision.Namespace].Get("", namespace)) || slices.ContainsFunc(t.fixtures[provision.LocalQueue].List(namespace), ours)
}

// Admits reports whether the spoke has a ClusterQueue, and whether that takes runs from a namespace.
func (t *Tenants) Admits(clusterQueue string, namespace *provision.Fixture) (exists, selects bool) {
	text := t.clusterQueues.Get("", clusterQueue)
	if text == nil {
		return false, false
	}
	selector, err := labels.Parse(*text)
	return true, err == nil && selector.Matches(labels.Set(namespace.Labels))
}

// ProvisionedCopies names the provisioned copies in a namespace, or gives a message.Message if they are not all known.
func (s *Spoke) ProvisionedCopies(namespace string) (ids []object.ID, err error) {
	for _, kind := range []object.Kind{object.Secret, object.ConfigMap} {
		err = cmp.Or(err, ClassifyError(s.Name, "watch", kind.Resource(), "", s.copies[kind].Err()))
		for _, o := range s.copies[kind].List(namespace) {
			if o.Labels[syncer.LabelProvisioned] != "" {
				ids = append(ids, o.Key().ID)
			}
		}
	}
	return ids, err
}

// HasTenants asks the spoke once whether it has a namespace or a LocalQueue that we made.
func (s *Spoke) HasTenants(ctx context.Context) (found bool, err error) {
	for _, resource := range []resource{namespaces, localQueues} {
		if err = s.eachObject(ctx, resource, "", s.provisioned(), func(metav1.Object) bool { found = true; return false }); found || err != nil {
			break
		}
	}
	return found, err
}
