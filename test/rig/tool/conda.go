package tool

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
)

// conda installs packages, each as name=version, from conda-forge.
type conda []string

func (conda) usable(Name) bool { return installed("micromamba") }

func (s conda) path(ctx context.Context, name Name, progress io.Writer) (string, error) {
	key := strings.ReplaceAll(s[0], "=", "-")
	dir, err := cached(ctx, key, "Fetching "+s[0]+" from conda-forge", progress, func(dir string) error {
		args := append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}, s...)
		_, err := output(exec.CommandContext(ctx, "micromamba", args...))
		return err
	})
	return filepath.Join(dir, "bin", string(name)), err
}
