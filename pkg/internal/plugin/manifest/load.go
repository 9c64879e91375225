package manifest

import (
	"context"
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

// Stdin is the name of standard input.
const Stdin = "stdin"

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
			err = l.read(Stdin, stdin)
		} else {
			err = l.walk(paths[i])
		}
	}
	return l.files, err
}

// Include reads one more file, once and within the same limits, and keeps its documents apart. A document names the
// path, so it may not lead out of root. The error is an *fs.PathError if the file could not be read at all.
func (s *Set) Include(ctx context.Context, root, path string, values map[string]string) ([]*Document, error) {
	r := &reader{Set: s, file: filepath.Join(root, path), values: values}
	if documents, done := s.included[r.file]; done {
		return documents, nil
	}
	file, err := os.OpenInRoot(root, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	l := &loader{size: s.bytes}
	if err = l.read(r.file, file); err == nil {
		err = r.read(ctx, l.files[0].Data)
	}
	s.included[r.file] = r.documents
	return r.documents, err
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
