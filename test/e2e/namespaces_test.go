//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
)

const (
	stageVariable = "E2E_STAGE"
	stageInit     = "init"
	stageTests    = "tests"

	// scratch is a tmpfs that only the namespaces see, so nothing there needs removing.
	scratch = "/run"
	// runcRoot is where both nodes' runc keeps its containers.
	runcRoot = "/run/containerd/runc/k8s.io"
)

// kubeletSysctls are the machine-wide settings that a kubelet writes unless they have these values.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// enterNamespaces runs this program again in new network, mount and PID namespaces. They have
// no name, so when that process ends the kernel takes every process, mount and link with it.
func enterNamespaces() error {
	// The kernel sends Pdeathsig when the thread that forked ends.
	runtime.LockOSThread()
	cmd, err := startStage(stageInit, &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGTERM,
	})
	if err != nil {
		return fmt.Errorf("making the namespaces: %w", err)
	}
	if cmd.Wait() != nil {
		return errReported
	}
	return nil
}

// superviseNamespaces is their first process. It outlives the tests, however those end.
func superviseNamespaces() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is the test's own variable: unset it", stageVariable)
	}
	if err := errors.Join(shieldMachine(), configureNetwork()); err != nil {
		return err
	}
	tests, err := startStage(stageTests, nil)
	if err != nil {
		return err
	}
	for {
		// containerd's shims leave their parents, and so become this process's to reap.
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		if pid != tests.Process.Pid {
			continue
		}
		if err := removeContainers(); err != nil || status.ExitStatus() == 0 {
			return err
		}
		return errReported
	}
}

// startStage passes on the signals that ask for an end, so that a parent never goes first.
func startStage(stage string, attributes *syscall.SysProcAttr) (*exec.Cmd, error) {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage, "GOPROXY=off")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = attributes
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received)
		}
	}()
	return cmd, nil
}

// shieldMachine covers the paths that containerd, CNI and the kubelet write whatever they are told.
func shieldMachine() error {
	// Without this, the mounts below would show outside.
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := errors.Join(mount("proc", "/proc", "proc", 0, ""), mount("tmpfs", scratch, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	for _, dir := range []string{"/var/lib", "/var/log"} {
		upper, work := filepath.Join(scratch, "upper", dir), filepath.Join(scratch, "work", dir)
		//nolint:gosec // The upper directory's mode becomes that of the one it covers.
		err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o700),
			mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work)))
		if err != nil {
			return err
		}
	}
	for name, value := range kubeletSysctls {
		file := filepath.Join(scratch, "sysctl", name)
		if err := errors.Join(writeFile(file, value), mount(file, "/proc/sys/"+name, "", syscall.MS_BIND, "")); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

// removeContainers is for their cgroups, the one thing that would outlast the namespaces.
func removeContainers() error {
	containers, err := os.ReadDir(runcRoot)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, container := range containers {
		_, deleteErr := output(exec.Command("runc", "--root", runcRoot, "delete", "--force", container.Name()))
		err = errors.Join(err, deleteErr)
	}
	return err
}
