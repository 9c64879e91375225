package rig

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// anyKubernetes lifts Knative's minimum version, for an older kube-apiserver found on PATH.
const anyKubernetes = "v1.28.0"

// deploymentEnv returns the variables that the one Deployment among the manifests gives its
// first container, as far as they can be known without a pod.
func deploymentEnv(manifests []*unstructured.Unstructured) ([]string, error) {
	found := OfKind(manifests, "Deployment")
	if len(found) != 1 {
		return nil, fmt.Errorf("the manifests hold %d Deployments, want 1", len(found))
	}
	var deployment appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(found[0].Object, &deployment); err != nil {
		return nil, err
	}
	var env []string
	for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env = append(env, variable.Name+"="+variable.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			env = append(env, variable.Name+"="+deployment.Namespace)
		}
	}
	return env, nil
}
