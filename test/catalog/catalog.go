// Package catalog publishes Tekton bundles, for the tests and the benchmark.
package catalog

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// Serve starts a registry on loopback, which calls before at each request.
func Serve(before func(*http.Request)) *httptest.Server {
	quiet := log.New(io.Discard, "", 0)
	handler := registry.New(registry.Logger(quiet))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		handler.ServeHTTP(w, r)
	}))
	// Clients try TLS first.
	server.Config.ErrorLog = quiet
	server.Start()
	return server
}

// Definition is a Pipeline, Task or StepAction that has its apiVersion and kind.
type Definition interface {
	runtime.Object
	metav1.Object
}

// Push publishes a definition as PREFIX/KIND-NAME:0.1, and gives a reference to it that is pinned by digest.
func Push(ctx context.Context, prefix string, definition Definition) (tektonv1.ResolverRef, error) {
	gvk := definition.GetObjectKind().GroupVersionKind()
	kind := strings.ToLower(gvk.Kind)
	manifest, err := json.Marshal(definition)
	if err != nil {
		return tektonv1.ResolverRef{}, err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	headerErr := archive.WriteHeader(&tar.Header{Name: definition.GetName(), Size: int64(len(manifest))})
	_, writeErr := archive.Write(manifest)
	closeErr := archive.Close()
	image, imageErr := mutate.Append(empty.Image, mutate.Addendum{
		Layer: static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer),
		Annotations: map[string]string{
			"dev.tekton.image.apiVersion": gvk.Version, "dev.tekton.image.kind": kind, "dev.tekton.image.name": definition.GetName(),
		},
	})
	tag, tagErr := name.NewTag(prefix + "/" + kind + "-" + definition.GetName() + ":0.1")
	if err := errors.Join(headerErr, writeErr, closeErr, imageErr, tagErr); err != nil {
		return tektonv1.ResolverRef{}, err
	}
	digest, err := image.Digest()
	ref := Ref("bundles", "bundle", tag.String()+"@"+digest.String(), "name", definition.GetName(), "kind", kind)
	return ref, errors.Join(err, remote.Write(tag, image, remote.WithContext(ctx)))
}

// Ref makes a reference from the names and values of its params.
func Ref(resolver tektonv1.ResolverName, pairs ...string) tektonv1.ResolverRef {
	ref := tektonv1.ResolverRef{Resolver: resolver}
	for i := 1; i < len(pairs); i += 2 {
		ref.Params = append(ref.Params, tektonv1.Param{Name: pairs[i-1], Value: *tektonv1.NewStructuredValues(pairs[i])})
	}
	return ref
}

// Task makes a Task with that spec.
func Task(name string, spec tektonv1.TaskSpec) *tektonv1.Task {
	return &tektonv1.Task{
		TypeMeta:   metav1.TypeMeta{APIVersion: tektonv1.SchemeGroupVersion.String(), Kind: "Task"},
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec,
	}
}

// The params by which Konflux's tasks name what they mount.
const (
	ParamCA          = "caTrustConfigMapName"
	ParamSnyk        = "SNYK_SECRET"
	ParamEntitlement = "ENTITLEMENT_SECRET"
)

var konfluxSecrets = map[string][][2]string{
	"sast-snyk-check": {{ParamSnyk, "snyk-secret"}},
	"buildah": {
		{ParamEntitlement, "etc-pki-entitlement"}, {"ACTIVATION_KEY", "activation-key"}, {"ADDITIONAL_SECRET", "does-not-exist"},
	},
}

// KonfluxTask does nothing, and mounts what Konflux's task of that name does: optionally, and by the defaults of params.
func KonfluxTask(use tektonv1.PipelineTask) *tektonv1.Task {
	spec := rig.Task(use.Name).TaskSpec.TaskSpec
	for _, workspace := range use.Workspaces {
		spec.Workspaces = append(spec.Workspaces, tektonv1.WorkspaceDeclaration{Name: workspace.Name})
	}
	declare := func(param, value string) string {
		spec.Params = append(spec.Params, tektonv1.ParamSpec{Name: param, Default: tektonv1.NewStructuredValues(value)})
		return "$(params." + param + ")"
	}
	ca := &corev1.ConfigMapVolumeSource{Optional: new(true)}
	ca.Name = declare(ParamCA, "trusted-ca")
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "trusted-ca", VolumeSource: corev1.VolumeSource{ConfigMap: ca}})
	for _, pair := range konfluxSecrets[use.Name] {
		secret := &corev1.SecretVolumeSource{SecretName: declare(pair[0], pair[1]), Optional: new(true)}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: pair[1], VolumeSource: corev1.VolumeSource{Secret: secret}})
	}
	return Task(use.Name, spec)
}
