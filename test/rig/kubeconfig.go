package rig

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// KubeconfigFor returns a kubeconfig for an existing ServiceAccount. Deleting the account revokes it.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, account string) ([]byte, error) {
	const month = 30 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month))}}
	granted, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, account, err)
	}
	return c.kubeconfigWith(granted.Status.Token)
}

func (c *Cluster) kubeconfigWith(token string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	})
}

// Redirect returns the kubeconfig with another server URL: that of a proxy on loopback,
// which either passes TLS through or presents Rig.Certificate.
func Redirect(kubeconfig []byte, server string) ([]byte, error) {
	return proxy.Redirect(kubeconfig, server)
}
