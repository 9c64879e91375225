package rig

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// RoundTrip is the delay that a Link starts with.
const RoundTrip = 40 * time.Millisecond

// These tell the two users of a Link apart. They share one kubeconfig, so only a request's client differs.
// Link.Drop(FromKueue) has Kueue lose a spoke that the controller still reaches.
var (
	FromKueue      = proxy.Client("kueue")
	FromController = proxy.Client("tekton-syncer")
)

func (c *Cluster) startLink(context.Context) (err error) {
	if _, placed := c.rig.opts.Addresses[c.Name]; placed || c.isHub() {
		return nil
	}
	if c.Link, err = proxy.Start(c.Config, c.rig.Certificate); err != nil {
		return err
	}
	c.Link.Delay(RoundTrip)
	context.AfterFunc(c.rig.background, c.Link.Close)
	return nil
}

// KueueReaches passes if a hub's Kueue says that it is connected to the spoke, or with false that it is not.
// Kueue tries a lost spoke again after 5 seconds, and doubles that each time.
func (c *Cluster) KueueReaches(spoke string, want bool) Check {
	return func(ctx context.Context) error {
		cluster, err := c.Kueue.KueueV1beta2().MultiKueueClusters().Get(ctx, spoke, metav1.GetOptions{})
		if err == nil && meta.IsStatusConditionTrue(cluster.Status.Conditions, kueue.MultiKueueClusterActive) != want {
			return fmt.Errorf("MultiKueueCluster %s is active: %t, with %v", spoke, !want, cluster.Status.Conditions)
		}
		return err
	}
}
