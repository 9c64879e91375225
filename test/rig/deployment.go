package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1apply "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
)

// anyKubernetes lifts Knative's minimum version, for an older kube-apiserver found on PATH.
const anyKubernetes = "v1.28.0"

// showHubName puts the HUB_NAME that a controller gets on the Deployment, where the plugin looks for it.
func (c *Cluster) showHubName(ctx context.Context, env []string) error {
	const variable = "HUB_NAME"
	container := corev1apply.Container().WithName("controller")
	for _, pair := range slices.Backward(env) {
		if name, found := strings.CutPrefix(pair, variable+"="); found {
			if name != "" {
				container.WithEnv(corev1apply.EnvVar().WithName(variable).WithValue(name))
			}
			break
		}
	}
	pod := corev1apply.PodTemplateSpec().WithSpec(corev1apply.PodSpec().WithContainers(container))
	deployment := appsv1apply.Deployment(controllerDeployment, SystemNamespace).WithSpec(appsv1apply.DeploymentSpec().WithTemplate(pod))
	options := metav1.ApplyOptions{FieldManager: fieldManager + "-hub-name", Force: true}
	_, err := c.Kube.AppsV1().Deployments(SystemNamespace).Apply(ctx, deployment, options)
	return err
}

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
