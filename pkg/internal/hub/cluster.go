package hub

import (
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Cluster is what we keep of a MultiKueueCluster. It has one of Secret, Path and Profile.
type Cluster struct {
	Name string
	UID  types.UID
	// Secret names the kubeconfig's Secret in Kueue's namespace.
	Secret string
	Path   string
	// Profile names a ClusterProfile in Kueue's namespace.
	Profile string
}

// ClusterOf reads a MultiKueueCluster.
func ClusterOf(mkc *kueue.MultiKueueCluster) *Cluster {
	cluster := &Cluster{Name: mkc.Name, UID: mkc.UID}
	switch source := mkc.Spec.ClusterSource.KubeConfig; {
	case mkc.Spec.ClusterSource.ClusterProfileRef != nil:
		cluster.Profile = mkc.Spec.ClusterSource.ClusterProfileRef.Name
	case source == nil:
	case source.LocationType == kueue.PathLocationType:
		cluster.Path = source.Location
	default:
		cluster.Secret = source.Location
	}
	return cluster
}

// KubeconfigKey names the cluster's kubeconfig Secret.
func (h *Client) KubeconfigKey(cluster *Cluster) object.Key {
	return object.Key{Namespace: h.KueueNamespace, ID: object.ID{Kind: object.Secret, Name: cluster.Secret}}
}
