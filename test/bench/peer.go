package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// serveV1beta1 makes a Kueue CRD serve its objects, unconverted, as v1beta1 too. Of the fields
// that syncer-service reads, only a MultiKueueCluster's kubeConfig differs, and the spec now keeps both.
const serveV1beta1 = `[
	{"op": "replace", "path": "/spec/conversion", "value": {"strategy": "None"}},
	{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields", "value": true},
	{"op": "add", "path": "/spec/versions/-", "value": {"name": "v1beta1", "served": true, "storage": false,
		"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}}]`

// readClusters is the one right that syncer-service needs and our ClusterRole lacks.
const readClusters = `[{"op": "add", "path": "/rules/-", "value": {"apiGroups": ["kueue.x-k8s.io"], "resources": ["multikueueclusters"], "verbs": ["get"]}}]`

// suitPeer gives the hub what syncer-service needs.
func (w *world) suitPeer(ctx context.Context) error {
	for _, crd := range []string{"workloads.kueue.x-k8s.io", "multikueueclusters.kueue.x-k8s.io"} {
		if _, err := w.hub.Dynamic.Resource(rig.CRDResource).Patch(ctx, crd, types.JSONPatchType, []byte(serveV1beta1), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	if _, err := w.hub.Kube.RbacV1().ClusterRoles().Patch(ctx, rig.ControllerAccount, types.JSONPatchType, []byte(readClusters), metav1.PatchOptions{}); err != nil {
		return err
	}
	clusters := w.hub.Dynamic.Resource(schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta1", Resource: "multikueueclusters"})
	patch := fmt.Appendf(nil, `{"spec": {"kubeConfig": {"locationType": "Secret", "location": %q}}}`, w.spoke.Name)
	return rig.Eventually(ctx, w.limit, func(ctx context.Context) error {
		_, err := clusters.Patch(ctx, w.spoke.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}
