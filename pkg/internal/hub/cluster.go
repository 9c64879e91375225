package hub

import (
	"context"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Cluster is what we keep of a MultiKueueCluster. With neither Secret nor Path, it has a ClusterProfile.
type Cluster struct {
	Name string
	UID  types.UID
	// Secret names the kubeconfig's Secret in Kueue's namespace.
	Secret string
	Path   string
}

// ClusterOf reads a MultiKueueCluster.
func ClusterOf(mkc *kueue.MultiKueueCluster) *Cluster {
	cluster := &Cluster{Name: mkc.Name, UID: mkc.UID}
	switch source := mkc.Spec.ClusterSource.KubeConfig; {
	case source == nil:
	case source.LocationType == kueue.PathLocationType:
		cluster.Path = source.Location
	default:
		cluster.Secret = source.Location
	}
	return cluster
}

// KubeconfigKey names the cluster's kubeconfig Secret.
func (h *Hub) KubeconfigKey(cluster *Cluster) object.Key {
	return object.Key{Namespace: h.KueueNamespace, ID: object.ID{Kind: object.Secret, Name: cluster.Secret}}
}

// Kubeconfig fetches a spoke's kubeconfig. Its errors are object.Notes.
func (h *Hub) Kubeconfig(ctx context.Context, cluster *Cluster) ([]byte, error) {
	switch {
	case cluster.Path != "":
		data, err := readFile(cluster.Path)
		if err != nil {
			return nil, message.New(syncer.ReasonKubeconfigMissing,
				"The kubeconfig of spoke %q cannot be read: %v.", cluster.Name, err).
				WithFix("Mount it in the controller's pod at the path where Kueue has it.")
		}
		return data, nil
	case cluster.Secret == "":
		return nil, message.New(syncer.ReasonNotSupported,
			"Spoke %q is reached through a ClusterProfile, which is not supported.", cluster.Name).
			WithFix("Give its MultiKueueCluster a kubeconfig.")
	}
	key := h.KubeconfigKey(cluster)
	secret, err := h.Read(ctx, key)
	switch {
	case err != nil:
		return nil, err
	case secret == nil:
		return nil, message.New(syncer.ReasonKubeconfigMissing,
			"%s, the kubeconfig of spoke %q, is not in namespace %q.", key.ID, cluster.Name, key.Namespace).
			WithFix("Create it, or set KUEUE_NAMESPACE to Kueue's namespace.")
	case len(secret.Data[kueue.MultiKueueConfigSecretKey]) == 0:
		return nil, message.New(syncer.ReasonKubeconfigInvalid,
			"%s, the kubeconfig of spoke %q, has no key %q.", key.ID, cluster.Name, kueue.MultiKueueConfigSecretKey).
			WithFix("Put the kubeconfig under that key.")
	}
	return secret.Data[kueue.MultiKueueConfigSecretKey], nil
}

// readFile reads no more than a Secret could hold, and never waits on a pipe or a device.
func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, &os.PathError{Op: "read", Path: path, Err: os.ErrInvalid}
	}
	file, err := os.Open(path) //nolint:gosec // The hub's administrator names the file.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, 1<<20))
}
