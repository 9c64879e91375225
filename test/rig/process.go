package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// startTimeout is long because a loaded machine may be starting several rigs at once.
const startTimeout = 4 * time.Minute

// lazyGC spends memory to save the processor, which is what a rig runs short of.
const lazyGC = "GOGC=200"

// Process is a program that a rig started. It does not outlive the rig.
type Process struct {
	name    string
	logFile string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// StartProcess runs a program with its output appended to name.log in the rig's directory.
// Beside env it sees only PATH, so no proxy setting or credential of the caller's reaches it.
func (r *Rig) StartProcess(name string, env []string, executable string, args ...string) (*Process, error) {
	p := &Process{name: name, logFile: filepath.Join(r.Dir, name+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd = exec.Command(executable, args...)
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "TMPDIR=" + r.Dir, lazyGC}, env...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = dieWithParent()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.background.Err() != nil {
		return nil, fmt.Errorf("starting %s: the rig has stopped", name)
	}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that forked it ends, so keep this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	r.processes = append(r.processes, p)
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Log returns all that the process has printed. It is there until the rig stops.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logFile)
	if err != nil {
		return fmt.Sprintf("the log cannot be read: %v", err)
	}
	return string(log)
}

// Await polls until ready succeeds. It gives up at once if the process ends, and quotes its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := Eventually(ctx, startTimeout, func(ctx context.Context) error {
		if p.hasExited() {
			cancel()
			return errors.New("not running")
		}
		return ready(ctx)
	})
	switch {
	case err == nil:
		return nil
	case p.hasExited():
		return p.exitError()
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for %s: %w", p.name, err)
	}
	return fmt.Errorf("%s is not ready: %w\n%s", p.name, err, p.logTail())
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *Process) exitError() error {
	return fmt.Errorf("%s ended with %s:\n%s", p.name, p.cmd.ProcessState, p.logTail())
}

func (p *Process) logTail() string {
	lines := strings.Split(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// Answers returns a check that passes when a GET of url gives 200.
func Answers(url string) func(context.Context) error {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, response.Status)
		}
		return nil
	}
}

// Logged returns a check that passes once the process has printed text. It serves for
// programs whose probes pass before they are ready.
func (p *Process) Logged(text string) func(context.Context) error {
	return func(context.Context) error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("%q is not in the log", text)
		}
		return nil
	}
}
