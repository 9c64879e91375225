package rig

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Names from examples/multikueue-*.yaml.
const (
	// Queue names the ClusterQueue on every cluster, and the LocalQueue that Tenant makes.
	Queue = "pipelines"
	// HeldQueue names a spoke's ClusterQueue that has the hold, and the LocalQueue that HoldQueue makes.
	HeldQueue = "pipelines-held"
	// HoldCheck names the hold's AdmissionCheck.
	HoldCheck = "syncer-hold"

	multiKueueCheck = "multikueue"
	flavor          = "default-flavor"
)

func (c *Cluster) createQueues(ctx context.Context) error {
	if c.bare {
		return nil
	}
	if c.isHub() {
		return c.Apply(ctx, "", "examples/multikueue-hub.yaml")
	}
	return c.Apply(ctx, "", "config/spoke/*role*.yaml", "examples/multikueue-spoke.yaml", "examples/multikueue-spoke-access.yaml")
}

// Tenant makes a namespace with the LocalQueue named Queue on every cluster.
func (r *Rig) Tenant(ctx context.Context, namespace string) error {
	return each(ctx, r.Clusters(), func(ctx context.Context, c *Cluster) error { return c.Tenant(ctx, namespace) })
}

// Tenant is Rig.Tenant for this cluster alone.
func (c *Cluster) Tenant(ctx context.Context, namespace string) error {
	if err := c.CreateNamespace(ctx, namespace); err != nil {
		return err
	}
	return c.Apply(ctx, namespace, "examples/multikueue-tenant.yaml")
}

// CreateNamespace makes a namespace, unless it is there, and waits for its default ServiceAccount.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	_, err := c.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return Eventually(ctx, startTimeout, c.hasDefaultAccount(name))
}

func (c *Cluster) hasDefaultAccount(namespace string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.Kube.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
		return err
	}
}

// HoldQueue gives a tenant a second LocalQueue, named HeldQueue, that has the hold on every
// spoke. Runs in Queue stay unheld. See Run.SetQueue.
func (r *Rig) HoldQueue(ctx context.Context, namespace string) error {
	const localQueue = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: %s}, spec: {clusterQueue: %s}}"
	return each(ctx, r.Clusters(), func(ctx context.Context, c *Cluster) error {
		clusterQueue := Queue
		if !c.isHub() {
			clusterQueue = HeldQueue
			if err := c.Apply(ctx, "", "examples/multikueue-hold.yaml"); err != nil {
				return err
			}
		}
		return c.ApplyYAML(ctx, namespace, "---\n"+fmt.Sprintf(localQueue, HeldQueue, clusterQueue))
	})
}

// SetHold turns the hold on or off for one of a spoke's ClusterQueues.
func (c *Cluster) SetHold(ctx context.Context, clusterQueue string, on bool) error {
	strategy := "null"
	if on {
		objects, err := c.rig.Read("examples/multikueue-hold.yaml")
		if err != nil {
			return err
		}
		if err := c.ApplyObjects(ctx, "", OfKind(objects, "AdmissionCheck")...); err != nil {
			return err
		}
		strategy = fmt.Sprintf(`{"admissionChecks": [{"name": %q}]}`, HoldCheck)
	}
	patch := fmt.Appendf(nil, `{"spec": {"admissionChecksStrategy": %s}}`, strategy)
	_, err := c.Kueue.KueueV1beta2().ClusterQueues().Patch(ctx, clusterQueue, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
