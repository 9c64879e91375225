package main

import (
	"context"
	"errors"
	"fmt"

	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func showPreStep(ctx context.Context, r *rig.Rig) error {
	a := newAct(r, "with-pre-step")
	a.run.AddPreStep()
	return play(ctx, "1. The pre-step: the pipeline's first task waits for the Secret.",
		a.createRun, a.placed, await(a.preStepWaits), throughout(a.noTask),
		a.createSecret, await(a.copied), await(a.preStepPasses), await(a.taskStarted),
		a.finish, await(a.copyGone),
	)
}

func (a *act) preStepWaits(ctx context.Context) (string, error) {
	preStep, err := a.run.PreStepOn(ctx, a.spoke)
	if err != nil {
		return "", err
	}
	state := preStep.Status.GetCondition(apis.ConditionSucceeded)
	if preStep.IsDone() || state.GetReason() != string(syncer.ReasonSourceMissing) {
		return "", fmt.Errorf("the pre-step is not waiting for the Secret: %v", state)
	}
	return say(a.spoke.Name, "The pre-step waits: %s", state.Message), nil
}

func (a *act) noTask(ctx context.Context) (string, error) {
	tasks, err := a.run.TaskRunsOn(ctx, a.spoke)
	if len(tasks) > 0 {
		return "", errors.New("a task started before the pre-step passed")
	}
	return say(a.spoke.Name, "No task has started."), err
}

func (a *act) preStepPasses(ctx context.Context) (string, error) {
	preStep, err := a.run.PreStepOn(ctx, a.spoke)
	if err != nil {
		return "", err
	}
	state := preStep.Status.GetCondition(apis.ConditionSucceeded)
	if !state.IsTrue() {
		return "", fmt.Errorf("the pre-step has not passed: %v", state)
	}
	return say(a.spoke.Name, "The pre-step passes: %s", state.Message), nil
}
