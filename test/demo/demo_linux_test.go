package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// job is the demo in a terminal's foreground, with a temporary directory of its own.
type job struct {
	cmd    *exec.Cmd
	dir    string
	output *bufio.Scanner
}

func start(t *testing.T, args ...string) *job {
	t.Helper()
	executable, err := rig.Build(t.Context(), "./test/demo", os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	s := &job{cmd: exec.CommandContext(t.Context(), executable, args...), dir: t.TempDir()}
	s.cmd.Env = append(os.Environ(), "TMPDIR="+s.dir)
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	pipe, err := s.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	s.cmd.Stderr, s.output = s.cmd.Stdout, bufio.NewScanner(pipe)
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return s
}

// expect reads on until it has seen a line with each text, in order.
func (s *job) expect(t *testing.T, texts ...string) {
	t.Helper()
	for len(texts) > 0 && s.output.Scan() {
		t.Log(s.output.Text())
		if strings.Contains(s.output.Text(), texts[0]) {
			texts = texts[1:]
		}
	}
	if len(texts) > 0 {
		t.Fatalf("the demo ended before it said %q", texts[0])
	}
}

// children lists the commands that the demo's rig is running. Their HOME is its directory.
func (s *job) children() (commands []string) {
	own, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range own {
		if environment, _ := os.ReadFile(file); strings.Contains(string(environment), "HOME="+s.dir) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "comm"))
			commands = append(commands, strings.TrimSpace(string(command)))
		}
	}
	return commands
}

// interrupt presses Ctrl-C twice, and checks that nothing is left.
func (s *job) interrupt(t *testing.T, lastWords string, exitCode int) {
	t.Helper()
	if len(s.children()) == 0 {
		t.Fatal("the demo seems to be running nothing")
	}
	for range 2 {
		if err := syscall.Kill(-s.cmd.Process.Pid, syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	s.expect(t, lastWords)
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != exitCode {
		t.Errorf("the demo ended with %v, want exit code %d", err, exitCode)
	}
	if left := s.children(); len(left) > 0 {
		t.Errorf("still running: %v", left)
	}
	if left, err := os.ReadDir(s.dir); err != nil || len(left) > 0 {
		t.Errorf("files left: %v, %v", left, err)
	}
}

func TestDemoShowsEachActAndStaysUpUntilInterrupted(t *testing.T) {
	s := start(t, "-keep")
	s.expect(t,
		"Kueue has sent the run", "The pre-step waits", "The copy arrives", "The pre-step passes", "TaskRun with-pre-step-clone", "The copy has gone",
		"The hold waits", "The copy arrives", "created after the copy", "TaskRun unedited-clone", "The copy has gone",
		"Kueue has deleted the run", "RunReport failing names task clone", "git-provider-token is [redacted]", "2 tests failed",
		"hub-admin.kubeconfig", "spoke-1-admin.kubeconfig", "spoke-2-admin.kubeconfig", "Ctrl-C stops everything",
	)
	s.interrupt(t, "Everything has stopped", 0)
}

func TestDemoInterruptedWhileStartingLeavesNothing(t *testing.T) {
	s := start(t)
	// The wait allows for tools that have yet to be built.
	err := rig.Eventually(t.Context(), 25*time.Minute, func(context.Context) error {
		if len(s.children()) < 3 {
			return os.ErrNotExist
		}
		return nil
	})
	if err != nil {
		t.Fatal("the demo started no API servers:", err)
	}
	s.interrupt(t, "interrupted", 1)
}
