package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var extensions = []string{".yaml", ".yml", ".json"}

// Load reads files, the YAML and JSON files under directories, and for "-" standard input.
// It stops reading at MaxBytes.
func Load(paths []string, stdin io.Reader) ([]File, error) {
	l := &loader{left: MaxBytes, seen: map[string]bool{}}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = l.read("stdin", stdin)
		} else {
			err = l.walk(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return l.files, nil
}

type loader struct {
	files []File
	left  int
	seen  map[string]bool
}

// walk descends, as Pipelines-as-Code does in .tekton.
func (l *loader) walk(root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return l.open(root)
	}
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
			return err
		}
		return l.open(filepath.Join(root, path))
	})
}

func (l *loader) open(path string) error {
	if path = filepath.Clean(path); l.seen[path] {
		return nil
	}
	l.seen[path] = true
	file, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return l.read(path, file)
}

func (l *loader) read(name string, from io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(from, int64(l.left)+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if l.left -= len(data); l.left < 0 {
		return fmt.Errorf("%s: the input passes the limit of %d MiB: give fewer or smaller files", name, MaxBytes>>20)
	}
	l.files = append(l.files, File{Name: name, Data: data})
	return nil
}
