package connect_test

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/connect"
)

const execVersion = "client.authentication.k8s.io/v1"

var profiled = &hub.Cluster{Name: "east", Profile: "east"}

func providersIn(t *testing.T, text string) ([]connect.Provider, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "providers")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return connect.Providers(path, profiled)
}

func shell(script string) []connect.Provider {
	return []connect.Provider{{Name: "p", ExecConfig: api.ExecConfig{APIVersion: execVersion, Command: "sh", Args: []string{"-c", script}}}}
}

func profileWith(name string, cluster clientcmdv1.Cluster) *hub.Profile {
	status := inventory.ClusterProfileStatus{AccessProviders: []inventory.AccessProvider{{Name: name, Cluster: cluster}}}
	return hub.ProfileOf(&inventory.ClusterProfile{Status: status})
}

func TestProvidersAsPeopleWriteThem(t *testing.T) {
	const list = ":\n- name: p\n  execConfig:\n    apiVersion: " + execVersion + "\n    command: sh\n    args: [-c, x]\n"
	for name, text := range map[string]string{
		"Kueue's":        "credentialsProviders" + list,
		"from 0.19":      "accessProviders" + list,
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll("---\n# comment\nproviders"+list, "\n", "\r\n"),
		"indented":       "    " + strings.ReplaceAll("providers"+list, "\n", "\n    "),
		"the library's":  `{"providers": [{"name": "p", "execConfig": {"apiVersion": "` + execVersion + `", "command": "sh", "args": ["-c", "x"]}}]}`,
	} {
		if got, err := providersIn(t, text); err != nil || !reflect.DeepEqual(got, shell("x")) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                       "there is none",
		"providers: [":           "line 1",
		"providers: [{name: p}]": "provider 1 needs",
		"multiKueue: {}":         `unknown field "multiKueue"`,
		"providers" + list + "  profileSourcedCLIArgsPolicy: Append": "profileSourcedCLIArgsPolicy",
	} {
		if _, err := providersIn(t, text); message.Of(err).Reason != syncer.ReasonKubeconfigInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := providersIn(t, "providers"+list+"    interactiveMode: Never\n    installHint: x\n"); err != nil {
		t.Error(err)
	}
	if _, err := connect.Providers("../../../../examples/gitops/clusterprofile/providers.yaml", profiled); err != nil {
		t.Error(err)
	}
}

func TestAProfileAddsNothingToTheCommand(t *testing.T) {
	extension := func(name, value string) clientcmdv1.NamedExtension {
		return clientcmdv1.NamedExtension{Name: "clusterprofiles.multicluster.x-k8s.io/exec/" + name, Extension: runtime.RawExtension{Raw: []byte(value)}}
	}
	client, err := connect.OpenProfile(profiled, profileWith("p", clientcmdv1.Cluster{
		Server: "https://spoke.example", InsecureSkipTLSVerify: true, CertificateAuthority: "/absent",
		Extensions: []clientcmdv1.NamedExtension{extension("additional-args", `["more"]`), extension("additional-envs", `{"MORE": "1"}`)},
	}), shell("x"))
	if err != nil {
		t.Fatal(err)
	}
	if c := client.Config; len(c.ExecProvider.Args) != 2 || len(c.ExecProvider.Env) > 0 || c.Insecure || c.CAFile != "" {
		t.Errorf("got %+v with %+v", c.TLSClientConfig, c.ExecProvider)
	}
}

func TestUnusableProfilesAreRefused(t *testing.T) {
	for want, profile := range map[string]*hub.Profile{
		"with the providers p": profileWith("other", clientcmdv1.Cluster{Server: "https://spoke.example"}),
		"https://host:port":    profileWith("p", clientcmdv1.Cluster{}),
		"basic auth":           profileWith("p", clientcmdv1.Cluster{Server: "https://me:" + credential + "@spoke.example"}),
	} {
		_, err := connect.OpenProfile(profiled, profile, shell("x"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), credential) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPluginThatFailsOrHangs(t *testing.T) {
	spoke := httptest.NewTLSServer(http.NotFoundHandler())
	defer spoke.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: spoke.Certificate().Raw})
	get := func(ctx context.Context, script string) error {
		client, err := connect.OpenProfile(profiled, profileWith("p", clientcmdv1.Cluster{Server: spoke.URL, CertificateAuthorityData: ca}), shell(script))
		if err != nil {
			t.Fatal(err)
		}
		return client.Kueue.RESTClient().Get().Do(ctx).Error()
	}
	for _, script := range []string{"exit 1", "echo '{\"kind\": \"" + credential + "\"}'"} {
		if err := get(t.Context(), script); message.Of(err).Reason != syncer.ReasonSpokeUnauthorized || strings.Contains(err.Error(), credential) {
			t.Errorf("%s: got %v", script, err)
		}
	}

	// This plugin ends only when the test's directory goes.
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := get(ctx, "exec 2>&-; while [ -d '"+t.TempDir()+"' ]; do sleep 0.1; done"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
