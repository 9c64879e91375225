package join

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/connect"
)

// endpoint is all that goes from the user's kubeconfig to the hub. It has no room for credentials, or a proxy's.
type endpoint struct {
	server, serverName string
	ca                 []byte
}

func endpointOf(config *rest.Config) endpoint {
	return endpoint{server: config.Host, serverName: config.ServerName, ca: config.CAData}
}

func (e endpoint) equal(other endpoint) bool {
	return e.server == other.server && e.serverName == other.serverName && bytes.Equal(e.ca, other.ca)
}

// chooseEndpoint takes what the options say, else what the hub has, else the user's own. Stored may be nil.
func chooseEndpoint(o Options, own, stored *rest.Config) (e endpoint, err error) {
	server := strings.TrimSpace(o.Server)
	sameServer := stored != nil && (server == "" || server == stored.Host)
	// A rotation also takes up a new CA, where the user's context can vouch for it.
	renew := sameServer && o.Rotate && own.Host == stored.Host && !own.Insecure
	switch {
	case sameServer && !renew:
		e = endpointOf(stored)
	case own.Insecure && len(o.CA) == 0:
		return e, errors.New("the spoke's context skips TLS verification, which Kueue refuses: give its CA with --spoke-ca")
	default:
		if e = endpointOf(own); len(e.ca) == 0 && own.CAFile != "" {
			if e.ca, err = os.ReadFile(own.CAFile); err != nil {
				return e, err
			}
		}
		if server != "" && server != own.Host {
			e.server, e.serverName = server, ""
		}
	}
	if len(o.CA) > 0 {
		e.ca = o.CA
	}
	if !strings.HasPrefix(e.server, "https://") {
		return e, errors.New("the spoke's address must begin with https://: give it with --server")
	}
	trial, err := e.kubeconfig("spoke", "token")
	if err == nil {
		_, err = connect.Parse(trial)
	}
	if err != nil {
		return e, fmt.Errorf("check --server and --spoke-ca: %w", err)
	}
	return e, nil
}

func (e endpoint) kubeconfig(name, token string) ([]byte, error) {
	return clientcmd.Write(api.Config{
		Clusters: map[string]*api.Cluster{name: {Server: e.server, TLSServerName: e.serverName,
			CertificateAuthorityData: e.ca}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
