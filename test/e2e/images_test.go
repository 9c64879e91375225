//go:build e2e && linux

package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

const (
	baseImage  = registryAddress + "/base"
	pauseImage = "localhost/pause"
	// nonRoot is the user of the distroless images, which ours and Tekton's are built on.
	nonRoot = "65532"
)

// image is assembled from this machine's files.
type image struct {
	// files maps a path in the image to one on the machine, and links maps one to its target.
	files, links map[string]string
	entrypoint   []string
}

// programImage is what ko would make of a tool.
func programImage(program string, path string) image {
	return image{files: map[string]string{"/ko-app/" + program: path}, entrypoint: []string{"/ko-app/" + program}}
}

// toolImage names the image of a tool that stands in for a ko:// reference.
func toolImage(name tool.Name) string { return "localhost/" + string(name) }

// startRegistry serves until the process ends.
func startRegistry() error {
	listener, err := net.Listen("tcp", registryAddress)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0))), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return nil
}

func (e *environment) pushImages(ctx context.Context) error {
	shell, shellErr := busyboxImage()
	git, gitErr := gitImage(shell)
	steps, stepsErr := e.stepImages()
	if err := errors.Join(shellErr, gitErr, stepsErr); err != nil {
		return err
	}
	images := map[string]image{
		baseImage:  {},
		pauseImage: {files: shell.files, entrypoint: []string{"/bin/busybox", "sleep", "2147483647"}},
		// The rig gives Tekton's controller these three names.
		"localhost/shell":      shell,
		"localhost/entrypoint": programImage("entrypoint", e.tools[tool.TektonEntrypoint]),
		"localhost/nop":        programImage("nop", e.tools[tool.TektonNop]),
	}
	for _, name := range koTools {
		images[toolImage(name)] = programImage(string(name), e.tools[name])
	}
	for _, reference := range steps {
		images[reference] = git
	}
	for reference, image := range images {
		if err := image.push(ctx, reference); err != nil {
			return err
		}
	}
	return nil
}

// stepImages returns the images that the shipped pipelines name, so that those run unedited.
func (e *environment) stepImages() ([]string, error) {
	var references []string
	for _, file := range []string{pushExample, clonePipeline} {
		content, err := os.ReadFile(filepath.Join(e.Root, file))
		if err != nil {
			return nil, err
		}
		references = append(references, regexp.MustCompile(`docker\.io/\S+`).FindAllString(string(content), -1)...)
	}
	return references, nil
}

func busyboxImage() (image, error) {
	busybox, err := staticBusybox()
	if err != nil {
		return image{}, err
	}
	applets, err := output(exec.Command(busybox, "--list"))
	links := map[string]string{"/usr/bin/env": "/bin/busybox"}
	for applet := range strings.FieldsSeq(applets) {
		links["/bin/"+applet] = "busybox"
	}
	delete(links, "/bin/busybox")
	return image{files: map[string]string{"/bin/busybox": busybox}, links: links}, err
}

// gitImage adds what git needs to clone over HTTP.
func gitImage(shell image) (image, error) {
	dir, err := output(exec.Command("git", "--exec-path"))
	if err != nil {
		return image{}, err
	}
	git, helper := filepath.Join(dir, "git"), filepath.Join(dir, "git-remote-http")
	libraries, err := output(exec.Command("ldd", git, helper))
	files := map[string]string{"/usr/bin/git": git, git: git, helper: helper}
	for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(libraries, -1) {
		files[match[1]] = match[1]
	}
	maps.Copy(files, shell.files)
	return image{files: files, links: shell.links}, err
}

// push stores the image under the reference's repository and tag, and makes this registry
// the nodes' only source for the reference's host.
func (i image) push(ctx context.Context, reference string) error {
	// name would take "localhost" for a user of Docker Hub. containerd takes it for a host.
	host, path, _ := strings.Cut(reference, "/")
	tag, err := name.NewTag(registryAddress + "/" + path)
	if err != nil {
		return err
	}
	// containerd 1.6 ignores a file that has no host table.
	hosts := fmt.Sprintf("server = %[1]q\n[host.%[1]q]\n", "http://"+registryAddress)
	if err := writeFile(filepath.Join(registryHosts, host, "hosts.toml"), hosts); err != nil {
		return err
	}
	archive, err := i.archive()
	if err != nil {
		return err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	configured, err := mutate.ConfigFile(base, &ociv1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: ociv1.RootFS{Type: "layers"},
		Config: ociv1.Config{User: nonRoot, Entrypoint: i.entrypoint, Env: []string{"PATH=/usr/bin:/bin"}},
	})
	if err != nil {
		return err
	}
	whole, err := mutate.AppendLayers(configured, static.NewLayer(archive, types.OCIUncompressedLayer))
	if err != nil {
		return err
	}
	return remote.Write(tag, whole, remote.WithContext(ctx))
}

func (i image) archive() ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(header tar.Header, content []byte) error {
		header.Name, header.Size = strings.TrimPrefix(header.Name, "/"), int64(len(content))
		if err := w.WriteHeader(&header); err != nil {
			return err
		}
		_, err := w.Write(content)
		return err
	}
	errs := []error{
		add(tar.Header{Name: "/tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}, nil),
		add(tar.Header{Name: "/home/nonroot/", Typeflag: tar.TypeDir, Mode: 0o777}, nil),
		add(tar.Header{Name: "/etc/passwd", Mode: 0o644}, []byte("nonroot:x:"+nonRoot+":"+nonRoot+"::/home/nonroot:/bin/sh\n")),
	}
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		content, err := os.ReadFile(i.files[path])
		errs = append(errs, err, add(tar.Header{Name: path, Mode: 0o755}, content))
	}
	for _, path := range slices.Sorted(maps.Keys(i.links)) {
		errs = append(errs, add(tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: i.links[path]}, nil))
	}
	errs = append(errs, w.Close())
	return archive.Bytes(), errors.Join(errs...)
}
