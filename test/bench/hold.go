package main

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// hold times a spoke's Workload from getting quota until its check is Ready, as the spoke sees it.
func hold(ctx context.Context, w *world) error {
	t, err := w.holdTrial(ctx, w.writeCopy)
	if err != nil {
		return err
	}
	return w.compare(ctx, t)
}

// holdTrial has a floor that takes the step before it passes the check.
func (w *world) holdTrial(ctx context.Context, serve step) (trial, error) {
	if err := w.rig.HoldQueue(ctx, tenant); err != nil {
		return trial{}, err
	}
	released, err := observe(ctx, w.spoke.Kueue.KueueV1beta2().Workloads(tenant), func(wl *kueue.Workload) string {
		if !checkIs(wl, kueue.CheckStateReady) {
			return ""
		}
		return wl.Name
	})
	if err != nil {
		return trial{}, err
	}
	// The floor too has to hear of the Workload from afar.
	held := make(chan *kueue.Workload, 4*w.samples)
	err = follow(ctx, w.far.kueue.Workloads(tenant), func(wl *kueue.Workload, _ bool) {
		if checkIs(wl, kueue.CheckStatePending) {
			held <- wl
		}
	})
	return trial{
		prepare: func(ctx context.Context, r *run) error {
			r.SetQueue(rig.HeldQueue)
			if err := enqueue(ctx, r); err != nil {
				return err
			}
			return r.Nominate(ctx, w.spoke.Name)
		},
		trigger: func(ctx context.Context, r *run) error { return r.Reserve(ctx, w.spoke, rig.HoldCheck) },
		floor:   func(ctx context.Context, r *run) error { return w.release(ctx, r, held, serve) },
		stop: func(ctx context.Context, r *run, start time.Time) (time.Duration, error) {
			return released.since(ctx, w.limit, start, r.WorkloadName())
		},
	}, err
}

func checkIs(wl *kueue.Workload, state kueue.CheckState) bool {
	return len(wl.Status.AdmissionChecks) == 1 && wl.Status.AdmissionChecks[0].State == state
}

// release waits for the run's Workload, serves it and passes the check.
func (w *world) release(ctx context.Context, r *run, held <-chan *kueue.Workload, serve step) error {
	for limit := time.After(w.limit); r.owner.Name != r.WorkloadName(); {
		select {
		case wl := <-held:
			r.owner = metav1.OwnerReference{APIVersion: kueue.GroupVersion.String(), Kind: "Workload", Name: wl.Name, UID: wl.UID}
		case <-limit:
			return errLimit
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := serve(ctx, r); err != nil {
		return err
	}
	const ready = `[{"op": "replace", "path": "/status/admissionChecks/0/state", "value": "Ready"}]`
	_, err := w.far.kueue.Workloads(tenant).Patch(ctx, r.WorkloadName(), types.JSONPatchType, []byte(ready), metav1.PatchOptions{}, "status")
	return err
}
