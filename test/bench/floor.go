package main

import (
	"context"
	"errors"

	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/client/clientset/versioned/typed/pipeline/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"
)

// clients are the floor's bare client: unthrottled, on one connection that stays open.
type clients struct {
	core   corev1client.CoreV1Interface
	tekton tektonv1beta1.TektonV1beta1Interface
	kueue  kueueclient.KueueV1beta2Interface
}

func newClients(kubeconfig []byte, server string) (*clients, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Host, config.QPS = server, -1
	var c clients
	var errs [3]error
	c.core, errs[0] = corev1client.NewForConfig(config)
	c.tekton, errs[1] = tektonv1beta1.NewForConfig(config)
	c.kueue, errs[2] = kueueclient.NewForConfig(config)
	return &c, errors.Join(errs[:]...)
}

// writeCopy is the one write that no controller can do without. It reads nothing first.
func (w *world) writeCopy(ctx context.Context, r *run) error {
	secret := *r.Secret
	secret.OwnerReferences = []metav1.OwnerReference{r.owner}
	_, err := w.far.core.Secrets(r.Namespace).Create(ctx, &secret, metav1.CreateOptions{})
	return err
}
