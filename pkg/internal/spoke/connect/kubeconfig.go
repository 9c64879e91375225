package connect

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	useEmbedded = "embed it, as `kubectl config view --minify --flatten` does"
	useStatic   = "use a ServiceAccount's token or an embedded client certificate"
)

// Parse refuses what Kueue refuses, and paths to a client certificate or key as well: whoever
// writes a kubeconfig must not get to run a command in our pod or send its files to a server.
//
// Parse opens no file and runs nothing. Its errors are safe to show, which is why none wraps
// an error of client-go's: those quote the text that they could not read.
func Parse(data []byte) (*rest.Config, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("the kubeconfig is empty: store the output of `kubectl config view --minify --flatten`")
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, unreadable(err)
	}
	// The checks come first because client-go opens the files that it is told of while it validates.
	if err := checkEveryEntry(file); err != nil {
		return nil, err
	}
	if err := checkCurrentContext(file); err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{},
		nil).ClientConfig()
	if err != nil {
		return nil, errors.New("the kubeconfig's current context is not usable: check its proxy-url, namespace and impersonation settings with kubectl")
	}
	return config, nil
}

var yamlLine = regexp.MustCompile(`yaml: (line \d+):`)

func unreadable(err error) error {
	where := ""
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		where = " at " + match[1]
	}
	return fmt.Errorf("the kubeconfig cannot be read%s: it must be YAML or JSON of kind Config, base64-encoded only in its *-data fields", where)
}

// checkEveryEntry refuses what Kueue refuses even in entries that are not in use.
func checkEveryEntry(file *api.Config) error {
	for _, name := range slices.Sorted(maps.Keys(file.AuthInfos)) {
		if file.AuthInfos[name].TokenFile != "" {
			return fmt.Errorf("the kubeconfig's user %q has a tokenFile, which is not allowed: put the token itself in `token`", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.Clusters)) {
		switch cluster := file.Clusters[name]; {
		case cluster.InsecureSkipTLSVerify:
			return fmt.Errorf("the kubeconfig's cluster %q has insecure-skip-tls-verify, which is not allowed: remove it and set certificate-authority-data", name)
		case cluster.CertificateAuthority != "":
			return fmt.Errorf("the kubeconfig's cluster %q has a certificate-authority file, which is not allowed: %s",
				name, useEmbedded)
		case cluster.Server == "":
			return fmt.Errorf("the kubeconfig's cluster %q has no server: set it to the API server's URL", name)
		}
	}
	return nil
}

func checkCurrentContext(file *api.Config) error {
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return errors.New("the kubeconfig's current-context names none of its contexts: set it with `kubectl config use-context`")
	}
	cluster := file.Clusters[current.Cluster]
	if cluster == nil {
		return fmt.Errorf("the kubeconfig's current context names the cluster %q, which is not there: add it under `clusters`", current.Cluster)
	}
	if err := checkCluster(cluster); err != nil {
		return fmt.Errorf("the kubeconfig's cluster %q %w", current.Cluster, err)
	}
	// With no such user client-go connects anonymously, and so does Kueue.
	if user := file.AuthInfos[current.AuthInfo]; user != nil {
		if err := checkUser(user); err != nil {
			return fmt.Errorf("the kubeconfig's user %q %w", current.AuthInfo, err)
		}
	}
	return nil
}

func checkCluster(cluster *api.Cluster) error {
	server, err := url.Parse(strings.ToLower(cluster.Server))
	if err != nil || !isHost(server.Hostname()) {
		return errors.New("has a server that is not a URL with a DNS name or an IP address: write it as https://host:port")
	}
	if server.User != nil {
		return errors.New("has a user name in its server's URL, and basic auth is not allowed: " + useStatic)
	}
	if len(cluster.CertificateAuthorityData) > 0 {
		if _, err := cert.NewPoolFromBytes(cluster.CertificateAuthorityData); err != nil {
			return errors.New("has certificate-authority-data that holds no readable certificate: give PEM, base64-encoded once")
		}
	}
	return nil
}

func isHost(host string) bool {
	return net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(host)) == 0
}

func checkUser(user *api.AuthInfo) error {
	switch {
	case user.Exec != nil:
		return errors.New("has an exec plugin, which is not allowed: " + useStatic)
	case user.AuthProvider != nil:
		return errors.New("has an auth-provider, which is not allowed: " + useStatic)
	case user.Username != "" || user.Password != "":
		return errors.New("has a username or password, and basic auth is not allowed: " + useStatic)
	case user.ClientCertificate != "":
		return errors.New("has a client-certificate file, which is not allowed: " + useEmbedded)
	case user.ClientKey != "":
		return errors.New("has a client-key file, which is not allowed: " + useEmbedded)
	}
	if len(user.ClientCertificateData) > 0 {
		if _, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err != nil {
			return errors.New("has client-certificate-data and client-key-data that are not a pair: give both as PEM, base64-encoded once")
		}
	}
	return nil
}
