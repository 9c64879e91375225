package doctor

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// api is a resource that a cluster has to serve.
type api struct {
	groupVersion, resource string
	// older is the version that releases too old for us serve.
	older   string
	project string
}

var sharedAPIs = []api{
	{"tekton.dev/v1", "pipelineruns", "tekton.dev/v1beta1", "Tekton Pipelines"},
	{"tekton.dev/v1beta1", "customruns", "", "Tekton Pipelines"},
	{"kueue.x-k8s.io/v1beta2", "workloads", "kueue.x-k8s.io/v1beta1", "Kueue (0.15 or later)"},
}

// These two do the work of client-go's discovery client, whose methods take no context and
// so could not be called off when a spoke hangs.

func serverVersion(ctx context.Context, client rest.Interface) (string, error) {
	var info version.Info
	err := getJSON(ctx, client, "/version", &info)
	return info.GitVersion, err
}

func serves(ctx context.Context, client rest.Interface, groupVersion, resource string) (bool, error) {
	var list metav1.APIResourceList
	if err := getJSON(ctx, client, "/apis/"+groupVersion, &list); !apierrors.IsNotFound(err) && err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }), nil
}

func getJSON(ctx context.Context, client rest.Interface, path string, into any) error {
	result := client.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

func checkAPIs(ctx context.Context, c *check, client rest.Interface) error {
	for _, api := range sharedAPIs {
		served, err := serves(ctx, client, api.groupVersion, api.resource)
		old := false
		if err == nil && !served && api.older != "" {
			old, err = serves(ctx, client, api.older, api.resource)
		}
		switch {
		case err != nil:
			return err
		case old:
			c.add(finding.Problem, finding.ReasonVersionTooOld, "The cluster serves "+api.resource+" in "+api.older+", but not in "+api.groupVersion+".", "Upgrade "+api.project+".")
		case !served:
			c.add(finding.Problem, syncer.ReasonCRDMissing, "The cluster does not serve "+api.resource+" in "+api.groupVersion+".", "Install "+api.project+" there.")
		}
	}
	return nil
}
