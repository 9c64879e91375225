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

const (
	// MaxBytes is the most that all the files together may hold. A cluster stores no object over 1.5 MiB.
	MaxBytes = 4 << 20
	// maxExpanded is the most with aliases written out, when each value counts nodeSize more than its text.
	maxExpanded, nodeSize = 4 * MaxBytes, 16
	maxDepth              = 100
)

// File is one input.
type File struct {
	Name string
	Data []byte
}

// Load reads files, the YAML and JSON files under directories, and for "-" standard input. It stops at MaxBytes.
func Load(paths []string, stdin io.Reader) (_ []File, err error) {
	l := &loader{seen: map[string]bool{}}
	for i := 0; err == nil && i < len(paths); i++ {
		if paths[i] == "-" {
			err = l.read("stdin", stdin)
		} else {
			err = l.walk(paths[i])
		}
	}
	return l.files, err
}

type loader struct {
	files []File
	size  int
	seen  map[string]bool
}

// walk descends, as Pipelines-as-Code does in .tekton.
func (l *loader) walk(root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return l.open(filepath.Clean(root))
	}
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		extension := strings.ToLower(filepath.Ext(path))
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			return err
		}
		return l.open(filepath.Join(root, path))
	})
}

func (l *loader) open(path string) error {
	if l.seen[path] {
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
	data, err := io.ReadAll(io.LimitReader(from, int64(MaxBytes-l.size)+1))
	l.files, l.size = append(l.files, File{Name: name, Data: data}), l.size+len(data)
	if l.size > MaxBytes {
		return fmt.Errorf("%s: the input passes the limit of %d MiB: give fewer or smaller files", name, MaxBytes>>20)
	}
	return err
}
