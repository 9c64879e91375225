package main

import (
	"context"
	"time"
)

// trial times one thing that happens to one run at a time.
type trial struct {
	prepare step
	// trigger starts the clock as it returns.
	trigger step
	// floor is what a bare client does then, in the subject's place.
	floor step
	// stop gives the time from start to the outcome.
	stop func(ctx context.Context, r *run, start time.Time) (time.Duration, error)
}

// compare runs a trial with the subject, and then with the subject stopped and the floor in its place.
func (w *world) compare(ctx context.Context, t trial) error {
	runs, err := w.prepare(ctx, "run", 2*w.samples, t.prepare)
	if err != nil {
		return err
	}
	controller, err := w.startWarm(ctx, direct)
	if err != nil {
		return err
	}
	measured, err := w.time(ctx, t, runs[:w.samples], func(context.Context, *run) error { return nil })
	if err != nil {
		return err
	}
	if err := w.stop(controller); err != nil {
		return err
	}
	floor, err := w.time(ctx, t, runs[w.samples:], t.floor)
	if err != nil {
		return err
	}
	w.report("measured", "%s, of %d runs", measured, w.samples)
	w.report("floor", "%s", floor)
	w.report("against the floor", "%.2f ×, or %s more", float64(measured.median())/float64(floor.median()), short(measured.median()-floor.median()))
	return nil
}

func (w *world) time(ctx context.Context, t trial, runs []*run, serve step) (timings, error) {
	var times timings
	for _, r := range runs {
		if err := sleep(ctx, w.pause); err != nil {
			return nil, err
		}
		if err := t.trigger(ctx, r); err != nil {
			return nil, err
		}
		start := time.Now()
		if err := serve(ctx, r); err != nil {
			return nil, err
		}
		took, err := t.stop(ctx, r, start)
		if err != nil {
			return nil, err
		}
		times = append(times, took)
	}
	return times, nil
}

// latency times a run from its admission until the copy shows at the hub's end of the line.
func latency(ctx context.Context, w *world) error {
	return w.compare(ctx, trial{
		prepare: w.upToAdmission, trigger: w.admit, floor: w.writeCopy,
		stop: func(ctx context.Context, r *run, start time.Time) (time.Duration, error) {
			return w.copies.since(ctx, w.limit, start, r.Token)
		},
	})
}
