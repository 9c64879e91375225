package dispatch_test

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // Httpoxy was fixed in Go 1.6.3.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/test/catalog"
)

// serveRegistry starts an empty registry, and returns a prefix for the names of bundles.
func (n tenant) serveRegistry() string {
	server := catalog.Serve(func(*http.Request) {})
	n.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/catalog"
}

// serveHTTP returns a reference for the http resolver to what the function gives at each request.
func (n tenant) serveHTTP(content func(*http.Request) string) tektonv1.ResolverRef {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, content(r)) }))
	n.Cleanup(server.Close)
	return catalog.Ref("http", "url", server.URL+"/definition.yaml")
}

func (n tenant) serveFile(content string) tektonv1.ResolverRef {
	return n.serveHTTP(func(*http.Request) string { return content })
}

// serveArtifactHub returns a reference for the hub resolver to a Task. With the param url, that asks no other server.
func (n tenant) serveArtifactHub(name, task string) tektonv1.ResolverRef {
	quoted, err := json.Marshal(task)
	n.Must(err)
	answer := `{"available_versions": [{"version": "0.1.0"}], "data": {"manifestRaw": ` + string(quoted) + `}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }))
	n.Cleanup(server.Close)
	return catalog.Ref("hub", "url", server.URL, "type", "artifact", "kind", "task", "name", name, "version", "0.1")
}

// serveGit serves a repository with those files, to holders of the token alone, and returns its URL.
func (n tenant) serveGit(token string, files map[string]string) string {
	n.Helper()
	git, err := exec.LookPath("git")
	n.Must(err)
	root := n.TempDir()
	repository := filepath.Join(root, "private")
	n.Must(os.Mkdir(repository, 0o700))
	for file, content := range files {
		n.Must(os.WriteFile(filepath.Join(repository, file), []byte(content), 0o600))
	}
	for _, args := range []string{"init --initial-branch=main", "add .", "-c user.name=test -c user.email=test@example.com commit --message=pipeline"} {
		command := exec.CommandContext(n.Context(), git, strings.Fields(args)...)
		command.Dir, command.Env = repository, []string{"HOME=" + root, "GIT_CONFIG_NOSYSTEM=1"}
		if output, err := command.CombinedOutput(); err != nil {
			n.Fatalf("git %s: %v\n%s", args, err, output)
		}
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Tekton's resolver encodes with the URL alphabet, which Request.BasicAuth does not read.
		if r.Header.Get("Authorization") != "Basic "+base64.URLEncoding.EncodeToString([]byte("git:"+token)) {
			http.Error(w, "the repository is private", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	n.Cleanup(server.Close)
	return server.URL + "/private"
}
