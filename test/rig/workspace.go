package rig

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

const (
	workspacePattern = "tekton-syncer-rig-*"
	// inUseFile is locked for as long as the rig's process lives.
	inUseFile = "in-use"
)

// workspace is a rig's temporary directory.
type workspace struct {
	dir  string
	lock *os.File
}

func newWorkspace() (*workspace, error) {
	removeAbandoned()
	dir, err := os.MkdirTemp("", workspacePattern)
	if err != nil {
		return nil, err
	}
	// The file gets its name only once it is locked, or another rig could take it for abandoned.
	lock, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	w := &workspace{dir: dir, lock: lock}
	if err := errors.Join(tryLock(lock), os.Rename(lock.Name(), filepath.Join(dir, inUseFile))); err != nil {
		return nil, errors.Join(err, w.remove())
	}
	return w, nil
}

func (w *workspace) remove() error {
	defer w.lock.Close()
	return os.RemoveAll(w.dir)
}

// keep leaves the directory where no later rig removes it.
func (w *workspace) keep() error {
	defer w.lock.Close()
	return os.RemoveAll(filepath.Join(w.dir, inUseFile))
}

// removeAbandoned clears up after rigs whose process was killed, as an interrupted go test is.
func removeAbandoned() {
	locks, _ := filepath.Glob(filepath.Join(os.TempDir(), workspacePattern, inUseFile))
	for _, name := range locks {
		lock, err := os.Open(name)
		if err != nil {
			continue
		}
		if tryLock(lock) == nil {
			_ = os.RemoveAll(filepath.Dir(name))
		}
		_ = lock.Close()
	}
}

func tryLock(f *os.File) error {
	return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}
