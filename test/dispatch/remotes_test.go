package dispatch_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/cgi" //nolint:gosec // Httpoxy was fixed in Go 1.6.3.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// serveCatalog starts a registry with a bundle for each task, and returns the prefix of their names.
func (n tenant) serveCatalog(tasks []tektonv1.PipelineTask) string {
	n.Helper()
	server := httptest.NewUnstartedServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	// Clients try TLS first.
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	n.Cleanup(server.Close)
	catalog := server.Listener.Addr().String() + "/catalog"
	for _, task := range tasks {
		manifest, err := json.Marshal(catalogTask(task))
		n.Must(err)
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		n.Must(archive.WriteHeader(&tar.Header{Name: task.Name, Size: int64(len(manifest))}))
		_, err = archive.Write(manifest)
		n.Must(errors.Join(err, archive.Close()))
		image, err := mutate.Append(empty.Image, mutate.Addendum{
			Layer:       static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer),
			Annotations: map[string]string{"dev.tekton.image.apiVersion": "v1", "dev.tekton.image.kind": "task", "dev.tekton.image.name": task.Name},
		})
		n.Must(err)
		tag, err := name.NewTag(catalog + "/task-" + task.Name + ":0.1")
		n.Must(err)
		n.Must(remote.Write(tag, image, remote.WithContext(n.Context())))
	}
	return catalog
}

// catalogTask mounts what a Konflux task would: the CA bundle and a scanner's Secret, both optional.
func catalogTask(use tektonv1.PipelineTask) *tektonv1.Task {
	task := &tektonv1.Task{
		TypeMeta:   metav1.TypeMeta{APIVersion: "tekton.dev/v1", Kind: "Task"},
		ObjectMeta: metav1.ObjectMeta{Name: use.Name},
		Spec:       rig.Task(use.Name).TaskSpec.TaskSpec,
	}
	for _, workspace := range use.Workspaces {
		task.Spec.Workspaces = append(task.Spec.Workspaces, tektonv1.WorkspaceDeclaration{Name: workspace.Name})
	}
	ca := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "trusted-ca"}, Optional: new(true)}
	task.Spec.Volumes = append(task.Spec.Volumes, corev1.Volume{Name: "ca", VolumeSource: corev1.VolumeSource{ConfigMap: ca}})
	if scanner, scans := strings.CutPrefix(strings.TrimSuffix(use.Name, "-check"), "sast-"); scans {
		secret := &corev1.SecretVolumeSource{SecretName: "scanner-" + scanner, Optional: new(true)}
		task.Spec.Volumes = append(task.Spec.Volumes, corev1.Volume{Name: "scanner", VolumeSource: corev1.VolumeSource{Secret: secret}})
	}
	return task
}

// serveGit serves a repository with one file, to holders of the token alone, and returns its URL.
func (n tenant) serveGit(token, file, content string) string {
	n.Helper()
	git, err := exec.LookPath("git")
	n.Must(err)
	root := n.TempDir()
	repository := filepath.Join(root, "private")
	n.Must(os.Mkdir(repository, 0o700))
	n.Must(os.WriteFile(filepath.Join(repository, file), []byte(content), 0o600))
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
