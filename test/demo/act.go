package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	// patience bounds each step.
	patience = 2 * time.Minute
	// lateness is how long a waiting run is watched before its Secret is made.
	lateness = 2 * time.Second
)

// An act follows one run. Each step does or awaits something, and says what it saw.
type act struct {
	rig *rig.Rig
	run *rig.Run
	// spoke is nil until it is known where the run goes.
	spoke *rig.Cluster
}

type step func(context.Context) (string, error)

func newAct(r *rig.Rig, name string) *act {
	a := &act{rig: r, run: r.Hub.NewRun(namespace, name)}
	// Otherwise the run could end, and take its copy along, between two looks.
	a.run.PipelineRun.Labels[rig.LabelKeepRunning] = "true"
	return a
}

func play(ctx context.Context, title string, steps ...step) error {
	fmt.Printf("\n%s\n", title)
	start := time.Now()
	for _, step := range steps {
		line, err := step(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("  %5.2fs  %s\n", time.Since(start).Seconds(), line)
	}
	return nil
}

// await repeats a step until it succeeds.
func await(look step) step {
	return func(ctx context.Context) (line string, err error) {
		err = rig.Eventually(ctx, patience, func(ctx context.Context) (err error) {
			line, err = look(ctx)
			return err
		})
		return line, err
	}
}

// throughout requires a step to keep succeeding while the Secret is late.
func throughout(look step) step {
	return func(ctx context.Context) (line string, err error) {
		err = rig.Consistently(ctx, lateness, func(ctx context.Context) (err error) {
			line, err = look(ctx)
			return err
		})
		return line, err
	}
}

func say(who, format string, args ...any) string {
	return fmt.Sprintf("%-8s ", who) + fmt.Sprintf(format, args...)
}

func (a *act) createRun(ctx context.Context) (string, error) {
	return say("hub", "PipelineRun %s is created, as Pipelines-as-Code would, but its Secret is late.", a.run.Name), a.run.Create(ctx)
}

func (a *act) createSecret(ctx context.Context) (string, error) {
	return say("hub", "Secret %s is created.", a.run.Secret.Name), errors.Join(a.run.CreateSecret(ctx), a.run.OwnSecret(ctx))
}

func (a *act) placed(ctx context.Context) (string, error) {
	var err error
	if a.spoke, err = a.run.AwaitSpoke(ctx, patience); err != nil {
		return "", err
	}
	return say("hub", "Kueue has sent the run to %s.", a.spoke.Name), nil
}

func (a *act) copied(ctx context.Context) (string, error) {
	for _, spoke := range a.rig.Spokes {
		secret, err := a.run.SecretOn(ctx, spoke)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		if string(secret.Data["git-provider-token"]) != a.run.Token || len(secret.OwnerReferences) == 0 {
			return "", fmt.Errorf("the Secret on %s is not an owned copy", spoke.Name)
		}
		owner := secret.OwnerReferences[0]
		return say(spoke.Name, "The copy arrives, owned by %s %s.", owner.Kind, owner.Name), nil
	}
	return "", errors.New("no spoke has the copy")
}

func (a *act) taskStarted(ctx context.Context) (string, error) {
	tasks, err := a.run.TaskRunsOn(ctx, a.spoke)
	if err != nil {
		return "", err
	}
	if len(tasks) == 0 {
		return "", errors.New("the twin has no TaskRun")
	}
	return say(a.spoke.Name, "TaskRun %s starts, with the Secret mounted.", tasks[0].Name), nil
}

func (a *act) finish(ctx context.Context) (string, error) {
	if err := a.spoke.FinishPods(ctx, namespace, a.run.Name); err != nil {
		return "", err
	}
	run, err := a.run.AwaitDone(ctx, patience)
	if err != nil {
		return "", err
	}
	outcome := run.Status.GetCondition(apis.ConditionSucceeded)
	if !outcome.IsTrue() {
		return "", fmt.Errorf("the run failed: %s", outcome.Message)
	}
	return say("hub", "The pod is marked finished, and the run ends: %s.", outcome.Reason), nil
}

func (a *act) copyGone(ctx context.Context) (string, error) {
	if _, err := a.run.SecretOn(ctx, a.spoke); !apierrors.IsNotFound(err) {
		return "", errors.Join(errors.New("the copy has not gone"), err)
	}
	return say(a.spoke.Name, "The copy has gone with the run."), nil
}
