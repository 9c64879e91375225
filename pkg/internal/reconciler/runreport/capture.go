package runreport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report/redact"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

const (
	// maxRead is the most that the last lines of a log may take.
	maxRead = 32 << 20
	// maxSecrets bounds the reads for one tail, whatever a spoke says that its tasks mount.
	maxSecrets = 512
	// contextLines are read before those that are kept, so that a value which begins there is recognised.
	contextLines = 5
)

// taskKey names a TaskRun of the run with that hub Workload.
type taskKey struct {
	types.NamespacedName
	taskRun string
}

// capture is what was saved of a failure. It holds no value of the run's Secrets.
type capture struct {
	of                    *report.TaskRun
	tail, message, missed string
}

// serves reports whether another try could give no more. One made as soon as a step had failed lacks the task's message.
func (c capture) serves(task *report.TaskRun) bool {
	sameLog := c.of.Pod == task.Pod && c.of.Container == task.Container
	return sameLog && (c.tail != "" || c.of.Report.Outcome == task.Report.Outcome)
}

// capture is a pass of the queue "logs". It is not made again: by then the pod would have gone.
func (r *Reconciler) capture(ctx context.Context, key taskKey) queue.Result {
	r.mu.Lock()
	rec := r.records[key.NamespacedName]
	if rec == nil || rec.tasks[key.taskRun] == nil || !rec.needsCapture(rec.tasks[key.taskRun]) {
		r.mu.Unlock()
		return queue.Result{}
	}
	stored := r.store.status(rec.run)
	rec.noteEarlierVersions(stored)
	task, status := rec.tasks[key.taskRun], report.Merge(stored, rec.seen, true)
	secrets, room := rec.secrets(status, r.taskRuns.Of(rec.run.Namespace, rec.twin)), rec.roomForTail()
	known := !status.ObjectsTruncated && len(secrets) <= maxSecrets && (len(status.Objects) > 0 || rec.planned)
	r.mu.Unlock()

	var c capture
	switch {
	case !room:
		c.missed = report.MissedTooMany
	case !known:
		c.missed = withheld(errors.New("it is not known which Secrets the run had"))
	default:
		c = r.fetch(ctx, key, task, secrets)
	}
	c.of = task

	r.mu.Lock()
	defer r.mu.Unlock()
	rec.captures[key.taskRun] = c
	r.reports.AddAt(rec.key, queue.Urgent)
	return queue.Result{}
}

func (rec *record) roomForTail() bool {
	kept := 0
	for _, c := range rec.captures {
		if c.tail != "" || c.message != "" {
			kept++
		}
	}
	return kept < report.MaxTails
}

func withheld(cause error) string {
	return fmt.Sprintf("Nothing was kept, since the run's values could not be taken out: %v.", cause)
}

// fetch reads the log and the values side by side, since both go with the twin.
func (r *Reconciler) fetch(ctx context.Context, key taskKey, task *report.TaskRun, secrets map[string]secret) (c capture) {
	ctx, cancel := context.WithTimeout(ctx, spoke.RequestTimeout)
	defer cancel()
	lines := r.hub.Settings().LogTailLines
	var log string
	var reading sync.WaitGroup
	switch {
	case lines == 0:
		return capture{missed: "The setting log-tail-lines is 0."}
	case task.Container != "":
		reading.Go(func() { log, c.missed = r.readLog(ctx, key.Namespace, task, lines) })
	}
	values, err := r.readValues(ctx, key, secrets)
	reading.Wait()
	if err == nil {
		err = withRedactor(values, func(redactor *redact.Redactor) {
			if c.tail = report.Tail(log, lines, redactor); c.tail == "" && task.Report.Outcome == v1alpha1.TaskFailed {
				c.message = report.Message(task.RawMessage, redactor)
			}
		})
	}
	switch {
	case err != nil:
		return capture{missed: withheld(err)}
	case c.tail != "", c.missed != "":
	case task.Container == "":
		c.missed = "It has no log, since none of its steps failed."
	default:
		c.missed = "The step printed nothing."
	}
	return c
}

// containerGone starts what a kubelet gives in place of a log, with the status 200, once the container is removed.
const containerGone = "unable to retrieve container logs for "

var errLongLines = errors.New("the last lines are too long")

// readLog gives the end of the failed step's log, or says why it cannot.
func (r *Reconciler) readLog(ctx context.Context, namespace string, task *report.TaskRun, lines int) (log, missed string) {
	options := &corev1.PodLogOptions{Container: task.Container, TailLines: new(int64(lines + contextLines))}
	err := retry.OnError(retry.DefaultBackoff, mayPass, func() error {
		stream, err := r.core.Pods(namespace).GetLogs(task.Pod, options).Stream(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		log, err = readEnd(stream)
		return err
	})
	switch {
	case apierrors.IsNotFound(err), err == nil && strings.HasPrefix(log, containerGone):
		return "", "The pod had gone before its log could be read."
	case apierrors.IsForbidden(err):
		return "", fmt.Sprintf("Spoke %q does not let Kueue's identity get pods/log. "+
			"Bind config/spoke/report-role.yaml to it.", r.spoke.Name)
	case errors.Is(err, errLongLines):
		return "", "The last lines of the log are longer than 32 MiB."
	case err != nil:
		cause := message.Of(spoke.ClassifyError(r.spoke.Name, "get", "pods/log", namespace, err))
		return "", strings.TrimSpace("The log could not be read. " + cause.Text)
	default:
		return log, ""
	}
}

// mayPass is true of an error that another try in a moment could get past.
func mayPass(err error) bool {
	return !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !errors.Is(err, errLongLines)
}

// readEnd keeps at least report.MaxLog of the end of a stream. A progress bar can make one line of megabytes.
func readEnd(stream io.Reader) (string, error) {
	var end bytes.Buffer
	for range maxRead / report.MaxLog {
		end.Next(max(0, end.Len()-report.MaxLog))
		if _, err := io.CopyN(&end, stream, report.MaxLog); errors.Is(err, io.EOF) {
			return end.String(), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", errLongLines
}
