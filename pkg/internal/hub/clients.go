package hub

import (
	"errors"

	pacclient "github.com/openshift-pipelines/pipelines-as-code/pkg/generated/clientset/versioned"
	tektonclient "github.com/tektoncd/pipeline/pkg/client/clientset/versioned"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned"

	syncerclient "github.com/tekton-syncer/tekton-syncer/pkg/client/clientset/versioned"
)

// Clients reach the hub.
type Clients struct {
	Kube     kubernetes.Interface
	Metadata metadata.Interface
	Tekton   tektonclient.Interface
	Kueue    kueueclient.Interface
	PaC      pacclient.Interface
	Syncer   syncerclient.Interface
}

// NewClients makes the clients.
func NewClients(config *rest.Config) (Clients, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return Clients{}, err
	}
	var c Clients
	var errs [6]error
	c.Kube, errs[0] = kubernetes.NewForConfigAndClient(config, httpClient)
	c.Metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	c.Tekton, errs[2] = tektonclient.NewForConfigAndClient(config, httpClient)
	c.Kueue, errs[3] = kueueclient.NewForConfigAndClient(config, httpClient)
	c.PaC, errs[4] = pacclient.NewForConfig(config)
	c.Syncer, errs[5] = syncerclient.NewForConfigAndClient(config, httpClient)
	return c, errors.Join(errs[:]...)
}
