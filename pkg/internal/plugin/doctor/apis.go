package doctor

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// sharedAPIs are what every cluster has to serve. older is the version that releases too old for us serve.
var sharedAPIs = []struct{ groupVersion, resource, older, project string }{
	{"tekton.dev/v1", "pipelineruns", "tekton.dev/v1beta1", "Tekton Pipelines"},
	{"tekton.dev/v1beta1", "customruns", "", "Tekton Pipelines"},
	{"kueue.x-k8s.io/v1beta2", "workloads", "kueue.x-k8s.io/v1beta1", "Kueue"},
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

// each calls a function with every object of a typed client's List, a page at a time.
func each[L, T runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), f func(T)) error {
	page := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
	return pager.New(page).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		f(item.(T))
		return nil
	})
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
			c.problem(finding.ReasonVersionTooOld,
				"The cluster serves "+api.resource+" in "+api.older+", but not in "+api.groupVersion+".",
				"Upgrade "+api.project+".")
		case !served:
			c.problem(syncer.ReasonCRDMissing, "The cluster does not serve "+api.resource+" in "+api.groupVersion+".",
				"Install "+api.project+" there.")
		}
	}
	return nil
}
