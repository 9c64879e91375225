package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/pkg/cli"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func showFailure(ctx context.Context, r *rig.Rig) error {
	a := newAct(r, "failing")
	a.run.PipelineRun.Labels[rig.LabelFail] = "clone"
	return play(ctx, "3. A failure: a step prints its Secret and fails. The hub keeps the end of its log.",
		a.submit, a.placed, await(a.copied), await(a.taskStarted), a.fail, await(a.forgotten), await(a.reported), a.logs,
	)
}

func (a *act) submit(ctx context.Context) (string, error) {
	return say("hub", "PipelineRun %s and its Secret are created.", a.run.Name), a.run.Submit(ctx)
}

func (a *act) fail(ctx context.Context) (string, error) {
	if err := a.spoke.FinishPods(ctx, namespace, a.run.Name); err != nil {
		return "", err
	}
	run, err := a.run.AwaitDone(ctx, patience)
	if err != nil || run.IsSuccessful() {
		return "", errors.Join(errors.New("the run did not fail"), err)
	}
	return say("hub", "The pod is marked failed, with a log that shows the token, and the run fails."), nil
}

func (a *act) forgotten(ctx context.Context) (string, error) {
	return say(a.spoke.Name, "Kueue has deleted the run, with its pod and its log."), a.run.Forgotten(a.spoke)(ctx)
}

func (a *act) reported(ctx context.Context) (string, error) {
	report, err := a.run.Report(ctx)
	if err != nil || !rig.Closed(report.Status) || len(report.Status.Tasks) == 0 {
		return "", errors.Join(errors.New("the run has no finished report with a task"), err)
	}
	task := report.Status.Tasks[0]
	return say("hub", "RunReport %s names task %s, and exit code %d.", report.Name, task.Task, task.ExitCode), nil
}

func (a *act) logs(ctx context.Context) (string, error) {
	const shown = 4
	viewer, err := a.rig.Hub.Viewer(ctx, namespace)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	args := []string{"logs", "--kubeconfig", viewer, "-n", namespace, a.run.Name}
	code := cli.Run(ctx, args, strings.NewReader(""), &out, &out)
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if code != 0 || len(lines) < shown || strings.Contains(out.String(), a.run.Token) {
		return "", fmt.Errorf("kubectl syncer logs ended with %d, and did not give the tail without the token", code)
	}
	indent := "\n" + strings.Repeat(" ", 21)
	return say("hub", "For a user with only view, `kubectl syncer logs %s` ends:%s%s",
		a.run.Name, indent, strings.Join(lines[len(lines)-shown:], indent)), nil
}
