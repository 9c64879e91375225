package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

type mebibytes float64

func (m mebibytes) String() string { return fmt.Sprintf("%.1f MiB", float64(m)) }

// usage is what the kernel says that a process has used.
type usage struct {
	cpu time.Duration
	// resident and peak include the pages of the executable, which anonymous leaves out.
	resident, peak, anonymous mebibytes
}

func (u usage) memory() string {
	return fmt.Sprintf("peak %s; now %s, of which %s is anonymous", u.peak, u.resident, u.anonymous)
}

func usageOf(controller *rig.Controller) (usage, error) {
	select {
	case <-controller.Exited():
		return usage{}, errors.Join(errors.New("the measured program has ended"), controller.Stop())
	default:
	}
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", controller.PID()))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", controller.PID()))
	if err := errors.Join(statErr, statusErr); err != nil {
		return usage{}, err
	}
	return parseUsage(string(stat), string(status))
}

// parseUsage reads the two files as proc(5) describes them.
func parseUsage(stat, status string) (usage, error) {
	const tick, userTimeField = 10 * time.Millisecond, 11
	// The program's name, in parentheses, may hold anything.
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	var user, system int64
	_, err := fmt.Sscan(strings.Join(fields[min(userTimeField, len(fields)):], " "), &user, &system)
	u := usage{cpu: time.Duration(user+system) * tick}
	for label, size := range map[string]*mebibytes{"VmRSS:": &u.resident, "VmHWM:": &u.peak, "RssAnon:": &u.anonymous} {
		_, rest, _ := strings.Cut(status, label)
		var kibibytes int64
		_, sizeErr := fmt.Sscan(rest, &kibibytes)
		*size, err = mebibytes(kibibytes)/1024, errors.Join(err, sizeErr)
	}
	return u, err
}

// usageDuring gives the processor time spent during do, and the memory after it.
func usageDuring(controller *rig.Controller, do func() error) (usage, error) {
	before, err := usageOf(controller)
	if err != nil {
		return usage{}, err
	}
	if err := do(); err != nil {
		return usage{}, err
	}
	after, err := usageOf(controller)
	after.cpu -= before.cpu
	return after, err
}
