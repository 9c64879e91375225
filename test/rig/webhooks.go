package rig

import (
	"context"
	"fmt"
	"net/netip"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// editWebhooks returns the webhook configurations among the manifests, with each webhook's address edited.
func editWebhooks(
	manifests []*unstructured.Unstructured, edit func(*admissionregistrationv1.WebhookClientConfig),
) ([]*unstructured.Unstructured, error) {
	configurations := OfKind(manifests, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
	for _, object := range configurations {
		// The mutating kind has every field of the validating one.
		var typed admissionregistrationv1.MutatingWebhookConfiguration
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
		if err != nil {
			return nil, err
		}
		for i := range typed.Webhooks {
			edit(&typed.Webhooks[i].ClientConfig)
		}
		if object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&typed); err != nil {
			return nil, err
		}
	}
	return configurations, nil
}

// registerWebhooks applies webhook configurations, with a server that presents the rig's certificate
// in place of their Service.
func (c *Cluster) registerWebhooks(ctx context.Context, manifests []*unstructured.Unstructured, server netip.AddrPort) error {
	configurations, err := editWebhooks(manifests, func(client *admissionregistrationv1.WebhookClientConfig) {
		url := fmt.Sprint("https://", server, *client.Service.Path)
		*client = admissionregistrationv1.WebhookClientConfig{URL: &url, CABundle: c.rig.keys.certPEM}
	})
	if err != nil {
		return err
	}
	return c.ApplyObjects(ctx, "", configurations...)
}

// dryRun shows what the webhooks make of a new object. An API server takes a moment to notice a new webhook.
var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (c *Cluster) tryRun(ctx context.Context, spec tektonv1.PipelineRunSpec) (*tektonv1.PipelineRun, error) {
	run := &tektonv1.PipelineRun{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: spec}
	return c.Tekton.TektonV1().PipelineRuns(metav1.NamespaceDefault).Create(ctx, run, dryRun)
}
