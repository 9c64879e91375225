package rig

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

const crdKind = "CustomResourceDefinition"

// CRDResource is for tests that remove or restore a CRD through Cluster.Dynamic.
var CRDResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// crds holds the definitions for every cluster, and those for hubs alone.
type crds struct{ all, hub []*unstructured.Unstructured }

func (r *Rig) readCRDs(ctx context.Context) (crds, error) {
	kueue, kueueErr := r.ModuleCRDs(ctx, tool.KueueModule)
	tekton, tektonErr := r.ModuleCRDs(ctx, tool.TektonModule)
	ours, err := r.Read(manifests)
	set := crds{all: slices.Concat(kueue, tekton), hub: OfKind(ours, crdKind)}
	if err := errors.Join(kueueErr, tektonErr, err); err != nil || r.opts.NoPaC {
		return set, err
	}
	pac, err := r.ModuleCRDs(ctx, tool.PaCModule)
	set.hub = append(set.hub, pac...)
	return set, err
}

var crdFiles = map[string]string{
	tool.KueueModule:  "config/components/crd/bases/*.yaml",
	tool.TektonModule: "config/300-crds/*.yaml",
	tool.PaCModule:    "config/300-repositories.yaml",
}

// ModuleCRDs returns the CRDs of Kueue, Tekton or PaC as the rig installs them: each with
// its storage version alone, so that no conversion webhook is ever called.
func (r *Rig) ModuleCRDs(ctx context.Context, module string) ([]*unstructured.Unstructured, error) {
	objects, err := r.ReadModule(ctx, module, crdFiles[module])
	if err != nil {
		return nil, err
	}
	definitions := OfKind(objects, crdKind)
	for _, crd := range definitions {
		spec, _ := crd.Object["spec"].(map[string]any)
		versions, _ := spec["versions"].([]any)
		spec["versions"] = slices.DeleteFunc(versions, func(version any) bool {
			fields, _ := version.(map[string]any)
			return fields["storage"] != true
		})
		lighten(spec["versions"])
		delete(spec, "conversion")
		if module == tool.KueueModule {
			// Kueue does not start until it has found this stanza to put its CA in.
			spec["conversion"] = map[string]any{"strategy": "Webhook", "webhook": map[string]any{
				"conversionReviewVersions": []any{"v1"},
				"clientConfig":             map[string]any{"url": "https://127.0.0.1:1/never-called"},
			}}
		}
	}
	return definitions, nil
}

// ReadModule is Read for files in the source of Kueue, Tekton or PaC.
func (r *Rig) ReadModule(ctx context.Context, module string, files ...string) ([]*unstructured.Unstructured, error) {
	dir, err := tool.ModuleDir(ctx, module)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(dir, file)
	}
	return r.Read(paths...)
}

// lighten removes most of a schema's bulk, and with it much of an API server's start-up work:
// the descriptions, and the fields of the pod template in a Workload.
func lighten(node any) {
	switch node := node.(type) {
	case map[string]any:
		if _, isText := node["description"].(string); isText {
			delete(node, "description")
		}
		if _, isPod, _ := unstructured.NestedFieldNoCopy(node, "template", "properties", "spec", "properties", "containers"); isPod {
			node["template"] = map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
		}
		for _, child := range node {
			lighten(child)
		}
	case []any:
		for _, child := range node {
			lighten(child)
		}
	}
}

func (c *Cluster) installCRDs(ctx context.Context, set crds) error {
	definitions := set.all
	if c.isHub() {
		definitions = slices.Concat(set.all, set.hub)
	}
	for _, crd := range definitions {
		if _, err := c.Dynamic.Resource(CRDResource).Create(ctx, crd, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating CRD %s: %w", crd.GetName(), err)
		}
	}
	return c.apiServer.Await(ctx, func(context.Context) error {
		c.mapper.Reset()
		for _, crd := range definitions {
			resource := schema.ParseGroupResource(crd.GetName()).WithVersion("")
			if _, err := c.mapper.KindFor(resource); err != nil {
				return err
			}
		}
		return nil
	})
}
