package rig

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// TektonNamespace holds Tekton's ConfigMaps, such as feature-flags.
const TektonNamespace = "tekton-pipelines"

func (c *Cluster) startTekton(ctx context.Context) error {
	manifests, err := c.rig.ReadModule(ctx, tool.TektonModule, "config/100-namespace/*.yaml", "config/config-*.yaml", "config/controller.yaml")
	if err != nil {
		return err
	}
	args := []string{"-disable-ha", "-threads-per-controller=8", "-kube-api-qps=500", "-kube-api-burst=1000"}
	for _, image := range []string{"entrypoint", "nop", "shell", "sidecarlogresults", "workingdirinit"} {
		args = append(args, "-"+image+"-image=localhost/"+image)
	}
	args = append(args, "-shell-image-win=localhost/shell")
	_, err = c.StartKnative(ctx, "tekton", manifests, []string{"PROBES_PORT=0"}, c.rig.tools[tool.TektonController], args...)
	return err
}

func (c *Cluster) startResolvers(ctx context.Context) error {
	manifests, err := c.rig.ReadModule(ctx, tool.TektonModule, "config/resolvers/*.yaml")
	if err != nil {
		return err
	}
	_, err = c.StartKnative(ctx, "resolvers", manifests, nil, c.rig.tools[tool.TektonResolvers], "-kube-api-qps=100", "-kube-api-burst=200")
	return err
}

// StartKnative runs a Knative program against this cluster in place of the Deployment among
// its manifests, after applying their Namespace and ConfigMaps. It serves no metrics, since
// several copies would want the same port.
func (c *Cluster) StartKnative(ctx context.Context, name string, manifests []*unstructured.Unstructured, env []string, executable string, args ...string) (*Process, error) {
	objects := OfKind(manifests, "Namespace", "ConfigMap")
	for _, object := range objects {
		unstructured.RemoveNestedField(object.Object, "data", "metrics-protocol")
	}
	if err := c.ApplyObjects(ctx, "", objects...); err != nil {
		return nil, err
	}
	shipped, err := deploymentEnv(manifests)
	if err != nil {
		return nil, err
	}
	shipped = append(shipped, "KUBECONFIG="+c.Kubeconfig, "KUBERNETES_MIN_VERSION="+anyKubernetes, "PROFILING_PORT=0", lazyGC)
	p, err := c.rig.StartProcess(c.Name+"-"+name, append(shipped, env...), executable, args...)
	if err != nil {
		return nil, err
	}
	return p, p.Await(ctx, p.Logged("Starting controllers"))
}
