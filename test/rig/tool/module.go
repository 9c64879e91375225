package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Module is the source of one version of a module.
type Module struct{ Dir, Version string }

// modules holds what FindModule has found. Asking Go takes long enough to slow a rig's start.
var modules = struct {
	sync.Mutex
	found map[string]Module
}{found: map[string]Module{}}

// FindModule downloads a module that test/tools requires. For Kueue, KUEUE_VERSION overrides the version.
func FindModule(ctx context.Context, path string) (Module, error) {
	root, err := Root()
	if err != nil {
		return Module{}, err
	}
	if path == KueueModule {
		version, err := chosenKueue()
		if err != nil {
			return Module{}, err
		}
		if version != "" {
			path += "@" + version
		}
	}
	modules.Lock()
	defer modules.Unlock()
	module, known := modules.found[path]
	if known {
		return module, nil
	}
	out, err := output(goCommand(ctx, filepath.Join(root, "test/tools"), "mod", "download", "-json", path))
	if err != nil {
		return Module{}, err
	}
	if err := json.Unmarshal(out, &module); err != nil {
		return Module{}, fmt.Errorf("locating %s: %w", path, err)
	}
	modules.found[path] = module
	return module, nil
}

// ModuleDir returns the directory of FindModule's module.
func ModuleDir(ctx context.Context, path string) (string, error) {
	module, err := FindModule(ctx, path)
	return module.Dir, err
}

var release = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[\w.]+)?$`)

// chosenKueue returns the version in KUEUE_VERSION, or nothing if that is not set.
func chosenKueue() (string, error) {
	typed := strings.TrimSpace(os.Getenv("KUEUE_VERSION"))
	if typed == "" {
		return "", nil
	}
	version := "v" + strings.TrimPrefix(typed, "v")
	if !release.MatchString(version) {
		return "", fmt.Errorf("KUEUE_VERSION is %q, and must name a release in full, such as v0.19.2", typed)
	}
	return version, nil
}

// kueue builds the Kueue that KUEUE_VERSION names, with its own dependencies, or else the pinned one.
// It is one source, so that a version which does not build never gives way to the other.
type kueue struct{}

func (kueue) usable(Name) bool { return true }

func (kueue) path(ctx context.Context, name Name, progress io.Writer) (string, error) {
	const program = KueueModule + "/cmd/kueue"
	version, err := chosenKueue()
	if err != nil {
		return "", err
	}
	if version != "" {
		return goInstall(program+"@"+version).path(ctx, name, progress)
	}
	return toolModule{dir: "test/tools", pkg: program}.path(ctx, name, progress)
}
