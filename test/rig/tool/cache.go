package tool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// cached returns the cache directory for key, after calling fill if no process has yet done so.
func cached(ctx context.Context, key, activity string, progress io.Writer, fill func(dir string) error) (string, error) {
	defer report(progress, activity)()
	dir, unlock, err := lockEntry(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()

	// A conda prefix cannot be renamed into place, so a marker tells a whole entry from an interrupted one.
	marker := filepath.Join(dir, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}

// lockEntry waits for sole use of a cache entry. The lock goes with the process that holds it.
func lockEntry(ctx context.Context, key string) (dir string, unlock func(), err error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(base, "tekton-syncer", key)
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return "", nil, err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", nil, err
	}
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return dir, func() { _ = lock.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			_ = lock.Close()
			return "", nil, fmt.Errorf("locking %s: %w", dir, errors.Join(err, ctx.Err()))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// report names an activity once it has lasted a second, and then every 20 seconds until done is called.
func report(progress io.Writer, activity string) (done func()) {
	start, stop, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := time.Second; ; wait = 20 * time.Second {
			select {
			case <-stop:
				return
			case <-time.After(wait):
				fmt.Fprintf(progress, "%s ... %s\n", activity, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
