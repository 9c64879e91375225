package cluster

import (
	"bytes"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/connect"
)

// access is the way to one spoke: a kubeconfig, or why there is none.
type access struct {
	cluster    hub.Cluster
	kubeconfig []byte
	problem    message.Message
	// version is that of the kubeconfig's Secret, which is read only when that changes.
	version string
}

func (a access) sameAs(other access) bool {
	return a.cluster == other.cluster && a.problem == other.problem && bytes.Equal(a.kubeconfig, other.kubeconfig)
}

func (r *Reconciler) access(cluster *hub.Cluster, current *crew) access {
	a := access{cluster: *cluster}
	if source := r.hub.Source(r.hub.KubeconfigKey(cluster)); source != nil {
		a.version = source.Version
	}
	if current != nil && current.cluster == a.cluster && a.version != "" && current.version == a.version && current.problem.Reason != syncer.ReasonHubUnreadable {
		return current.access
	}
	var err error
	a.kubeconfig, err = r.hub.Kubeconfig(r.life, cluster)
	a.problem = message.Of(err)
	return a
}

// connect gives a client and when its credentials end, or else what stands in the way. It makes no request.
func (a access) connect() (*spoke.Client, time.Time, message.Message) {
	if a.problem.Reason != "" {
		return nil, time.Time{}, a.problem
	}
	config, err := connect.Parse(a.kubeconfig)
	var client *spoke.Client
	if err == nil {
		client, err = spoke.NewClient(a.cluster.Name, config)
	}
	if err != nil {
		return nil, time.Time{}, message.New(syncer.ReasonKubeconfigInvalid,
			"The kubeconfig of spoke %q cannot be used: %v.", a.cluster.Name, err).
			WithFix("Replace it.")
	}
	end, _ := expiry.OfConfig(config)
	return client, end, message.Message{}
}
