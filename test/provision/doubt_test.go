package provision_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// revoke takes a resource out of a ClusterRole, until restore is called or the test ends.
func revoke(t *testing.T, c *rig.Cluster, role, resource string) (restore func()) {
	t.Helper()
	roles := c.Kube.RbacV1().ClusterRoles()
	whole, err := roles.Get(t.Context(), role, metav1.GetOptions{})
	fixture.Must(t, err)
	whole.ResourceVersion = ""
	less := whole.DeepCopy()
	for i, rule := range less.Rules {
		less.Rules[i].Resources = slices.DeleteFunc(rule.Resources, func(r string) bool { return r == resource })
	}
	less.Rules = slices.DeleteFunc(less.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) == 0 })
	update := func(role *rbacv1.ClusterRole) {
		_, err := roles.Update(context.Background(), role, metav1.UpdateOptions{})
		fixture.Must(t, err)
	}
	update(less)
	t.Cleanup(func() { update(whole) })
	return func() { update(whole) }
}

func TestRemovingPaCRemovesNothing(t *testing.T) {
	ctx := t.Context()
	n, stuck := onboard(t), newTenant(t)
	// Here the Namespace asks too, and the Repository's Secret must outlive the CRD all the same.
	both := onboard(t)
	both.annotate(namespace, map[string]string{"provision": "true"})
	plain := newTenant(t)
	plain.annotate(namespace, asking)
	plain.await(east, everything...)
	stuck.createRepository(nil)
	stuck.patch(hub, repository, `{"metadata": {"finalizers": ["test.invalid/stuck"]}}`)
	crds, err := fleet.ModuleCRDs(ctx, tool.PaCModule)
	fixture.Must(t, err)
	definitions := hub.Dynamic.Resource(rig.CRDResource)
	install := func() { fixture.Must(t, hub.ApplyObjects(context.Background(), "", crds...)) }
	intact := func() {
		t.Helper()
		n.keeps(east, everything...)
		both.has(east, everything...)
	}

	// While the CRD is being deleted, the hub lists no Repository and reports no error.
	fixture.Must(t, definitions.Delete(ctx, crds[0].GetName(), metav1.DeleteOptions{}))
	t.Cleanup(install)
	n.awaitEvent(syncer.ReasonRemovalWithheld, "The Repository CRD")
	n.lacks(hub, repository)
	intact()

	controller.WhileDown(t, func() {
		stuck.patch(hub, repository, `{"metadata": {"finalizers": null}}`)
		fixture.Eventually(t, func(ctx context.Context) error {
			if _, err := definitions.Get(ctx, crds[0].GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("the CRD is still there"), err)
			}
			return nil
		})
		plain.annotate(namespace, map[string]string{"provision": ""})
	})
	// What only a Namespace asked for does not depend on PaC.
	plain.awaitGone(east, namespace)
	n.has(east, everything...)

	// Installed anew, it is healthy and empty. A tenant that comes up shows that we have seen that.
	install()
	fresh := newTenant(t)
	fixture.Eventually(t, func(ctx context.Context) error {
		_, err := hub.CreateRepository(ctx, fresh.Namespace, map[string]string{syncer.AnnotationProvision: "true"})
		return err
	})
	fresh.await(east, queue)
	intact()

	n.createRepository(nil)
	n.awaitGone(east, namespace)
}

func TestAnUnreadableHubRemovesNothing(t *testing.T) {
	n := onboard(t)
	var restore func()
	controller.WhileDown(t, func() {
		restore = revoke(t, hub, rig.ControllerAccount, "repositories")
		n.remove(hub, repository)
	})
	fixture.Must(t, controller.Await(t.Context(), controller.Logged("Cannot watch the hub")))
	n.keeps(east, everything...)
	restore()
	n.awaitGone(east, namespace)
}

// The cache has seen the Repository go, and has not seen it come back.
func TestAStaleCacheRemovesNothing(t *testing.T) {
	configure(t, map[string]string{"provision-grace": "1h"})
	between, err := proxy.Start(hub.Config, fleet.Certificate)
	fixture.Must(t, err)
	direct, err := hub.KubeconfigFor(t.Context(), rig.SystemNamespace, rig.ControllerAccount)
	fixture.Must(t, err)
	kubeconfig, err := between.Kubeconfig(direct)
	fixture.Must(t, err)
	defer between.Close()
	controller.WhileDown(t, func() {
		behind, err := fixture.StartController(t.Context(), fleet, rig.ControllerOptions{Kubeconfig: kubeconfig})
		fixture.Must(t, err)
		defer func() { fixture.Must(t, behind.Stop()) }()
		n, witness := onboard(t), onboard(t)
		for _, each := range []tenant{n, witness} {
			each.remove(hub, repository)
			each.awaitEvent(syncer.ReasonRemovalScheduled, east.Name)
		}
		fixture.Eventually(t, func(context.Context) error {
			if between.Freeze(proxy.Resource("repositories")) == 0 {
				return errors.New("no watch is open")
			}
			return nil
		})
		n.createRepository(asking)
		queueUID := n.get(east, queue).GetUID()
		configure(t, map[string]string{"provision-grace": grace.String()})
		witness.awaitGone(east, namespace)
		n.has(east, everything...)
		if n.get(east, queue).GetUID() != queueUID {
			t.Error("the LocalQueue was deleted and made again")
		}
	})
}

func TestForbiddenTenantCachesStopNoDelivery(t *testing.T) {
	n, leaving := onboard(t), onboard(t)
	var restore func()
	controller.WhileDown(t, func() {
		restore = revoke(t, hub, rig.ControllerAccount, "networkpolicies")
		leaving.remove(hub, repository)
	})
	n.toldOnce(syncer.ReasonHubUnreadable, "networkpolicies")
	n.patch(hub, trustedCA, `{"data": {"bundle": "two"}}`)
	n.awaitField(east, trustedCA, "two", "data", "bundle")
	n.succeeds("delivered")
	n.has(east, everything...)
	leaving.has(east, everything...)
	restore()
	leaving.awaitGone(east, namespace)
}

func TestWhatCannotBeListedKeepsTheNamespace(t *testing.T) {
	n := onboard(t)
	restore := revoke(t, east, rig.ProvisionRole, "persistentvolumeclaims")
	n.remove(hub, repository)
	n.awaitEvent(syncer.ReasonNamespaceKept, "list persistentvolumeclaims")
	n.has(east, namespace)
	restore()
	n.awaitGone(east, namespace)
}

func TestABadSettingsEditRemovesNothing(t *testing.T) {
	n := onboard(t)
	configure(t, map[string]string{"provision-delete-namespaces": "flase"})
	fixture.Must(t, controller.Await(t.Context(), controller.Logged("flase")))
	n.remove(hub, repository)
	n.awaitEvent(syncer.ReasonRemovalWithheld, "flase")
	n.has(east, everything...)
	configure(t, map[string]string{"provision-delete-namespaces": "true"})
	n.awaitGone(east, namespace)
}
