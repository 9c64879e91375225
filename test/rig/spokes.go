package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The ClusterRoles on every spoke.
const (
	// KueueRole is what Kueue itself needs.
	KueueRole = "multikueue-spoke"
	// SpokeRole, ProvisionRole and ReportRole are from config/spoke.
	SpokeRole     = "tekton-syncer-spoke"
	ProvisionRole = "tekton-syncer-provision"
	ReportRole    = "tekton-syncer-report"
)

// SpokeAccount is the ServiceAccount, in KueueNamespace, that Start registers each spoke with.
// It has all these roles.
const SpokeAccount = "multikueue"

// maxDispatchSpokes is the most clusters that a MultiKueueConfig may list.
const maxDispatchSpokes = 20

var applyAsRig = metav1.ApplyOptions{FieldManager: fieldManager, Force: true}

// Identity makes a ServiceAccount in KueueNamespace on a spoke, binds it to KueueRole and
// the ClusterRoles named, and returns its kubeconfig. A binding is named account-role.
func (c *Cluster) Identity(ctx context.Context, account string, roles ...string) ([]byte, error) {
	if _, err := c.Kube.CoreV1().ServiceAccounts(KueueNamespace).Apply(ctx, corev1apply.ServiceAccount(account, KueueNamespace), applyAsRig); err != nil {
		return nil, err
	}
	for _, role := range append([]string{KueueRole}, roles...) {
		binding := rbacv1apply.ClusterRoleBinding(account + "-" + role).
			WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup("rbac.authorization.k8s.io").WithKind("ClusterRole").WithName(role)).
			WithSubjects(rbacv1apply.Subject().WithKind("ServiceAccount").WithNamespace(KueueNamespace).WithName(account))
		if _, err := c.Kube.RbacV1().ClusterRoleBindings().Apply(ctx, binding, applyAsRig); err != nil {
			return nil, err
		}
	}
	return c.KubeconfigFor(ctx, KueueNamespace, account)
}

func (c *Cluster) registerSpokes(ctx context.Context) error {
	for _, spoke := range c.rig.Spokes {
		kubeconfig, err := spoke.Identity(ctx, SpokeAccount, SpokeRole, ProvisionRole, ReportRole)
		if err != nil {
			return err
		}
		if spoke.Link != nil {
			if kubeconfig, err = spoke.Link.Kubeconfig(kubeconfig); err != nil {
				return err
			}
		}
		if err := c.RegisterSpoke(ctx, spoke.Name, kubeconfig); err != nil {
			return err
		}
	}
	if !c.rig.opts.Dispatch || len(c.rig.Spokes) == 0 {
		return nil
	}
	return Eventually(ctx, startTimeout, c.canDispatch)
}

func (c *Cluster) canDispatch(ctx context.Context) error {
	for _, spoke := range c.rig.Spokes {
		if err := c.KueueReaches(spoke.Name, true)(ctx); err != nil {
			return err
		}
	}
	queue, err := c.Kueue.KueueV1beta2().ClusterQueues().Get(ctx, Queue, metav1.GetOptions{})
	if err == nil && !meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive) {
		return fmt.Errorf("ClusterQueue %s is not active: %v", Queue, queue.Status.Conditions)
	}
	return err
}

// RegisterSpoke gives a hub a MultiKueueCluster and a kubeconfig Secret, both of that name, or
// replaces the kubeconfig. With a nil kubeconfig it makes no Secret. Several names may lead to
// one API server; Kueue dispatches to the first 20.
func (c *Cluster) RegisterSpoke(ctx context.Context, name string, kubeconfig []byte) error {
	if kubeconfig != nil {
		secret := corev1apply.Secret(name, KueueNamespace).WithData(map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig})
		if _, err := c.Kube.CoreV1().Secrets(KueueNamespace).Apply(ctx, secret, applyAsRig); err != nil {
			return err
		}
	}
	cluster, err := c.clustersExample("MultiKueueCluster")
	if err != nil {
		return err
	}
	cluster.SetName(name)
	if err := unstructured.SetNestedField(cluster.Object, name, "spec", "clusterSource", "kubeConfig", "location"); err != nil {
		return err
	}
	if err := c.ApplyObjects(ctx, "", cluster); err != nil {
		return err
	}
	if !c.rig.opts.Dispatch {
		const active = `{"status": {"conditions": [{"type": "Active", "status": "True", "reason": "Active", "message": "Connected", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`
		if _, err := c.Kueue.KueueV1beta2().MultiKueueClusters().Patch(ctx, name, types.MergePatchType, []byte(active), metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
	}
	return c.ListSpoke(ctx, name, true)
}

// RemoveSpoke undoes RegisterSpoke.
func (c *Cluster) RemoveSpoke(ctx context.Context, name string) error {
	return errors.Join(
		c.ListSpoke(ctx, name, false),
		ignoreNotFound(c.Kueue.KueueV1beta2().MultiKueueClusters().Delete(ctx, name, metav1.DeleteOptions{})),
		ignoreNotFound(c.Kube.CoreV1().Secrets(KueueNamespace).Delete(ctx, name, metav1.DeleteOptions{})),
	)
}

// ListSpoke puts a name in the hub's MultiKueueConfig, or takes it out. Its MultiKueueCluster stays.
func (c *Cluster) ListSpoke(ctx context.Context, name string, listed bool) error {
	config, err := c.clustersExample("MultiKueueConfig")
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !listed {
		c.spokes = slices.DeleteFunc(c.spokes, func(spoke string) bool { return spoke == name })
	} else if !slices.Contains(c.spokes, name) {
		c.spokes = append(c.spokes, name)
	}
	if len(c.spokes) == 0 {
		return ignoreNotFound(c.Kueue.KueueV1beta2().MultiKueueConfigs().Delete(ctx, config.GetName(), metav1.DeleteOptions{}))
	}
	if err := unstructured.SetNestedStringSlice(config.Object, c.spokes[:min(len(c.spokes), maxDispatchSpokes)], "spec", "clusters"); err != nil {
		return err
	}
	return c.ApplyObjects(ctx, "", config)
}

func (c *Cluster) clustersExample(kind string) (*unstructured.Unstructured, error) {
	return c.rig.readOne("examples/multikueue-clusters.yaml", kind)
}
