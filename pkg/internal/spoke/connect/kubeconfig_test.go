package connect_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/connect"
)

const (
	credential = "hunter2"
	server     = `server: "https://spoke.example:6443"`
	token      = "token: " + credential
)

// file has the given fields on the cluster and user in use, and on a second pair that is not.
func file(cluster, user, otherCluster, otherUser string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: main
contexts:
- {name: main, context: {cluster: main, user: main}}
clusters:
- {name: main, cluster: {%s}}
- {name: other, cluster: {%s}}
users:
- {name: main, user: {%s}}
- {name: other, user: {%s}}
`, cluster, otherCluster, user, otherUser)
}

func withCluster(fields string) string { return file(fields, token, server, token) }
func withUser(fields string) string    { return file(server, fields, server, token) }

func TestParseAccepts(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("spoke.example", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	for name, text := range map[string]string{
		"a token":                       withUser(token),
		"an embedded CA":                withCluster(server + ", certificate-authority-data: " + encode(certificate)),
		"an embedded certificate":       withUser(token + ", client-certificate-data: " + encode(certificate) + ", client-key-data: " + encode(key)),
		"capitals in the host":          withCluster(`server: "https://Spoke.Example"`),
		"an IPv6 address":               withCluster(`server: "https://[::1]:6443"`),
		"a plugin that is not in use":   file(server, token, server, "exec: {command: login}"),
		"a key file that is not in use": file(server, token, server, "client-key: /absent"),
		"CRLF and a BOM":                "\ufeff" + strings.ReplaceAll(withUser(token), "\n", "\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			config, err := connect.Parse([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if config.BearerToken != credential || config.ExecProvider != nil || config.KeyFile != "" {
				t.Errorf("got the wrong user: %v", config)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	junk := base64.StdEncoding.EncodeToString([]byte(credential))
	for name, test := range map[string]struct{ text, want string }{
		"nothing":                   {" \n", "is empty"},
		"broken YAML":               {"kind: Config\nusers: [\n  " + token + "\n}", "cannot be read at line 3"},
		"an alias in a token":       {withUser("token: *" + credential), "cannot be read"},
		"another kind":              {"apiVersion: v1\nkind: " + credential, "cannot be read"},
		"a user twice":              {withUser(token) + "- {name: main, user: {" + token + "}}", "cannot be read"},
		"encoded twice":             {base64.StdEncoding.EncodeToString([]byte(withUser(token))), "cannot be read"},
		"no current context":        {strings.Replace(withUser(token), "current-context: main", "", 1), "use-context"},
		"no such cluster":           {strings.Replace(withUser(token), "cluster: main", "cluster: gone", 1), `"gone"`},
		"a token file":              {withUser("tokenFile: /absent"), "tokenFile"},
		"a token file not in use":   {file(server, token, server, "tokenFile: /absent"), `"other" has a tokenFile`},
		"an exec plugin":            {withUser("exec: {command: login, args: [" + credential + "]}"), "exec plugin"},
		"an auth provider":          {withUser("auth-provider: {name: oidc}"), "auth-provider"},
		"a password":                {withUser("password: " + credential), "basic auth"},
		"a password in the URL":     {withCluster(`server: "https://me:` + credential + `@spoke.example"`), "basic auth"},
		"a certificate file":        {withUser("client-certificate: /absent"), "client-certificate file"},
		"a key file":                {withUser("client-key: /absent"), "client-key file"},
		"a certificate with no key": {withUser("client-certificate-data: " + junk), "not a pair"},
		"insecure TLS":              {withCluster(server + ", insecure-skip-tls-verify: true"), "insecure-skip-tls-verify"},
		"insecure TLS not in use":   {file(server, token, server+", insecure-skip-tls-verify: true", token), `"other" has insecure`},
		"a CA file":                 {withCluster(server + ", certificate-authority: /absent"), "certificate-authority file"},
		"a CA that is not PEM":      {withCluster(server + ", certificate-authority-data: " + junk), "no readable certificate"},
		"no server":                 {withCluster(""), "has no server"},
		"no scheme":                 {withCluster(`server: "spoke.example:6443"`), "https://host:port"},
		"a bad host":                {withCluster(`server: "https://my_spoke"`), "https://host:port"},
		"a bad proxy":               {withCluster(server + `, proxy-url: "ftp://me:` + credential + `@proxy.example"`), "proxy-url"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := connect.Parse([]byte(test.text))
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got %v, want an error with %q", err, test.want)
			}
			if strings.Contains(err.Error(), credential) || strings.Contains(err.Error(), junk) {
				t.Errorf("the error shows the credential: %v", err)
			}
		})
	}
}
