// Package definitions reads and writes what a spoke's Tekton needs for a run, apart from copies.
package definitions

import (
	"context"
	"encoding/json"
	"errors"

	resolutionv1beta1 "github.com/tektoncd/pipeline/pkg/apis/resolution/v1beta1"
	tektonv1 "github.com/tektoncd/pipeline/pkg/client/clientset/versioned/typed/pipeline/v1"
	resolutionclient "github.com/tektoncd/pipeline/pkg/client/resolution/clientset/versioned/typed/resolution/v1beta1"
	"github.com/tektoncd/pipeline/pkg/resolution/common"
	"github.com/tektoncd/pipeline/pkg/resolution/resource"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/metadata"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// noResolver is the type of a request that we answer. Tekton's webhook demands one, and with
// "cluster" the spoke's resolver would race us to say that there is no such namespace.
const noResolver = "tekton-syncer"

// Client reaches one spoke, on the connection of its spoke.Client.
type Client struct {
	spoke    string
	requests resolutionclient.ResolutionRequestsGetter
	tekton   tektonv1.TektonV1Interface
	bindings rbacclient.RoleBindingsGetter
	metadata metadata.Interface
}

// NewClient makes a Client.
func NewClient(s *spoke.Client) (*Client, error) {
	c := &Client{spoke: s.Name}
	var errs [4]error
	c.requests, errs[0] = resolutionclient.NewForConfigAndClient(s.Config, s.HTTP)
	c.tekton, errs[1] = tektonv1.NewForConfigAndClient(s.Config, s.HTTP)
	c.bindings, errs[2] = rbacclient.NewForConfigAndClient(s.Config, s.HTTP)
	c.metadata, errs[3] = metadata.NewForConfigAndClient(s.Config, s.HTTP)
	return c, errors.Join(errs[:]...)
}

// Supply is the hub's answer to something that the spoke's Tekton will ask the cluster resolver.
type Supply struct {
	refs.Foreign
	Status *resolutionv1beta1.ResolutionRequestStatus
	// Namespace and Owner are the run's. HubName is the value of the hub label.
	Namespace, HubName string
	Owner              metav1.OwnerReference
}

// Supply makes a finished ResolutionRequest under the name that Tekton will look for. It gives that name
// if it wrote anything. A request that is not ours is left as it is. Its errors come from spoke.ClassifyError.
func (c *Client) Supply(ctx context.Context, s Supply) (written string, err error) {
	ctx, cancel := context.WithTimeout(ctx, spoke.RequestTimeout)
	defer cancel()
	spec := resolutionv1beta1.ResolutionRequestSpec{Params: s.Params, URL: s.Name}
	name, err := resource.GenerateDeterministicNameFromSpec(string(s.Resolver), s.Namespace+"/"+s.Asker, &spec)
	if err != nil {
		return "", err
	}
	requests := c.requests.ResolutionRequests(s.Namespace)
	found, err := requests.Create(ctx, &resolutionv1beta1.ResolutionRequest{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, OwnerReferences: []metav1.OwnerReference{s.Owner},
		Labels: map[string]string{syncer.LabelHub: s.HubName, common.LabelKeyResolverType: noResolver},
	}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		found, err = requests.Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case err != nil:
		return "", spoke.ClassifyError(c.spoke, "create", "resolutionrequests", s.Namespace, err)
	case found.Labels[syncer.LabelHub] != s.HubName:
		return "", nil
	case !delivery.HasOwner(found.OwnerReferences, s.Owner.UID):
		// It is from an earlier stay of the run, and the garbage collector is about to take it.
		return "", spoke.ErrExists
	case found.IsResolved():
		return "", nil
	}

	status := s.Status.DeepCopy()
	status.ObservedGeneration = found.Generation
	status.MarkSucceeded()
	patch, err := json.Marshal(map[string]*resolutionv1beta1.ResolutionRequestStatus{"status": status})
	if err != nil {
		return "", err
	}
	if _, err = requests.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return "", spoke.ClassifyError(c.spoke, "patch", "resolutionrequests/status", s.Namespace, err)
	}
	return name, nil
}
