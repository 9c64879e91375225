package rig

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// Where tekton-kueue's settings are. The stand-in for its webhook reads them for every new run.
const (
	TektonKueueNamespace = "tekton-kueue"
	TektonKueueConfigMap = "tekton-kueue-config"
)

const tektonKueueWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tekton-kueue-stand-in}
webhooks:
  - name: tekton-kueue.rig.example.com
    rules: [{apiGroups: [tekton.dev], apiVersions: [v1], resources: [pipelineruns], operations: [CREATE]}]
    clientConfig: {service: {path: /}}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
`

// startTektonKueue starts a controller and a webhook. The real webhook has a fixed port, so it
// cannot serve several clusters on one machine.
func (c *Cluster) startTektonKueue(ctx context.Context) error {
	config, err := c.exampleConfig(TektonKueueConfigMap)
	if err != nil {
		return err
	}
	if err := c.CreateNamespace(ctx, TektonKueueNamespace); err != nil {
		return err
	}
	if err := c.ApplyObjects(ctx, "", config); err != nil {
		return err
	}
	return inOrder(ctx, c.startTektonKueueController, c.startTektonKueueWebhook)
}

// startTektonKueueController runs the program that TEKTON_KUEUE names, or else the adapter.
func (c *Cluster) startTektonKueueController(ctx context.Context) error {
	name, executable, args := "adapter", c.rig.tools[tool.Adapter], []string(nil)
	if path := os.Getenv("TEKTON_KUEUE"); path != "" {
		// A test runs in its package's directory, and make at the top.
		if !filepath.IsAbs(path) {
			path = filepath.Join(c.rig.Root, path)
		}
		name, executable = "tekton-kueue", path
		args = []string{"controller", "--health-probe-bind-address=0", "--metrics-bind-address=0", "--qps=500", "--burst=1000"}
	}
	process, err := c.rig.StartProcess(c.Name+"-"+name, []string{"KUBECONFIG=" + c.Kubeconfig}, executable, args...)
	if err != nil {
		return err
	}
	return process.Await(ctx, process.Logged("Starting workers"))
}

func (c *Cluster) startTektonKueueWebhook(ctx context.Context) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback.AsSlice()})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(c.admitRun),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{c.rig.Certificate}},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	context.AfterFunc(c.rig.background, func() { _ = server.Close() })

	manifests, err := decode([]byte(tektonKueueWebhook))
	if err != nil {
		return err
	}
	if err := c.registerWebhooks(ctx, manifests, listener.Addr().(*net.TCPAddr).AddrPort()); err != nil {
		return err
	}
	return Eventually(ctx, startTimeout, func(ctx context.Context) error {
		run, err := c.tryRun(ctx, tektonv1.PipelineRunSpec{PipelineRef: &tektonv1.PipelineRef{Name: "none"}})
		if err == nil && !run.IsPending() {
			return errors.New("a new run is not made pending")
		}
		return err
	})
}

func (c *Cluster) admitRun(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview", http.StatusBadRequest)
		return
	}
	patch, err := c.queueRun(r.Context(), review.Request.Object.Raw)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch),
	}
	_ = json.NewEncoder(w).Encode(review)
}

// queueRun returns the JSON patch that tekton-kueue gives every new run, twins included. It
// overwrites spec.status, so no run is created cancelled or stopped.
func (c *Cluster) queueRun(ctx context.Context, object []byte) ([]byte, error) {
	configMap, err := c.Kube.CoreV1().ConfigMaps(TektonKueueNamespace).Get(ctx, TektonKueueConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var config struct {
		QueueName          string `json:"queueName"`
		MultiKueueOverride bool   `json:"multiKueueOverride"`
	}
	if err := yaml.UnmarshalStrict([]byte(configMap.Data["config.yaml"]), &config); err != nil {
		return nil, fmt.Errorf("reading %s: %w", TektonKueueConfigMap, err)
	}
	var run metav1.PartialObjectMetadata
	if err := json.Unmarshal(object, &run); err != nil {
		return nil, err
	}

	labels := map[string]string{labelQueueName: config.QueueName}
	maps.Copy(labels, run.Labels)
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"add", "/metadata/labels", labels}, {"add", "/spec/status", tektonv1.PipelineRunSpecStatusPending}}
	if config.MultiKueueOverride {
		patch = append(patch, operation{"add", "/spec/managedBy", kueue.MultiKueueControllerName})
	}
	return json.Marshal(patch)
}
