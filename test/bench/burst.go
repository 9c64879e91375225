package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// farWriters is how many writes the floor has in flight: enough that the delay does not limit it.
const farWriters = 200

// flood is how a burst went.
type flood struct {
	runs int
	// took runs from the first admission to the last copy.
	took time.Duration
	// waits run from sending each admission to its copy, for the runs that got one.
	// A busy hub answers an admission long after its watchers have heard of it.
	waits timings
}

func (f flood) rate() float64 { return float64(len(f.waits)) / f.took.Seconds() }

func (f flood) String() string {
	return fmt.Sprintf("%.1f a second: %d of %d runs in %s", f.rate(), len(f.waits), f.runs, short(f.took))
}

// burst admits many runs at once. The floors go first, on the very runs that the subject then serves.
func burst(ctx context.Context, w *world) error {
	runs, err := w.prepare(ctx, "run", w.burst, w.upToAdmission)
	if err != nil {
		return err
	}
	nothing := func(context.Context, *run) error { return nil }
	var alone, floor, measured flood
	if alone, err = w.floorFlood(ctx, runs, nothing, nothing); err != nil {
		return err
	}
	if floor, err = w.floorFlood(ctx, runs, w.admit, w.unadmit); err != nil {
		return err
	}
	controller, err := w.startWarm(ctx, direct)
	if err != nil {
		return err
	}
	used, err := usageDuring(controller, func() (err error) {
		if measured, err = w.flood(ctx, runs, w.admit, nothing); errors.Is(err, errLimit) && len(measured.waits) > 0 && w.subject.peer {
			return nil
		} else if err != nil {
			return err
		}
		// Events may still be on their way, and they are part of the cost.
		return w.settle(ctx, controller)
	})
	if err != nil {
		return err
	}
	w.report("measured", "%s", measured)
	w.report("floor", "%s", floor)
	w.report("against the floor", "%.1f%%", 100*measured.rate()/floor.rate())
	w.report("writes without admissions", "%s", alone)
	w.report("admission to copy", "%s", measured.waits)
	w.report("the same for the floor", "%s", floor.waits)
	w.report("processor time", "%s for each run", short(used.cpu/time.Duration(len(measured.waits))))
	w.report("memory", "%s", used.memory())
	return w.stop(controller)
}

// flood admits the runs as fast as the hub can take them, and serves each as soon as it is admitted.
func (w *world) flood(ctx context.Context, runs []*run, admit, serve step) (flood, error) {
	if early := len(w.copies.seen(tokens(runs)...)); early > 0 {
		return flood{}, fmt.Errorf("%d runs have their copies before they are admitted", early)
	}
	var admitted sync.Map
	var serving errgroup.Group
	serving.SetLimit(farWriters)
	start := time.Now()
	err := inParallel(ctx, writers, runs, func(admitting context.Context, r *run) error {
		admitted.Store(r.Token, time.Now())
		if err := admit(admitting, r); err != nil {
			return err
		}
		serving.Go(func() error { return serve(ctx, r) })
		return nil
	})
	if err := errors.Join(err, serving.Wait()); err != nil {
		return flood{}, err
	}
	copies, err := w.copies.await(ctx, w.limit, tokens(runs)...)
	f := flood{runs: len(runs)}
	for token, at := range copies {
		began, _ := admitted.Load(token)
		f.took, f.waits = max(f.took, at.Sub(start)), append(f.waits, at.Sub(began.(time.Time)))
	}
	return f, err
}

// floorFlood is a flood that the bare client serves. It leaves the runs as it found them.
func (w *world) floorFlood(ctx context.Context, runs []*run, admit, undo step) (flood, error) {
	if err := sleep(ctx, 2*time.Second); err != nil { // The garbage collectors catch up.
		return flood{}, err
	}
	f, err := w.flood(ctx, runs, admit, w.writeCopy)
	if err != nil {
		return f, err
	}
	err = inParallel(ctx, writers, runs, func(ctx context.Context, r *run) error {
		return errors.Join(undo(ctx, r), w.spoke.Kube.CoreV1().Secrets(tenant).Delete(ctx, r.Secret.Name, metav1.DeleteOptions{}))
	})
	if err != nil {
		return f, err
	}
	return f, w.awaitNoCopies(ctx, runs)
}

func (w *world) awaitNoCopies(ctx context.Context, runs []*run) error {
	return rig.Eventually(ctx, w.limit, func(context.Context) error {
		if left := len(w.copies.seen(tokens(runs)...)); left > 0 {
			return fmt.Errorf("%d copies are still on the spoke", left)
		}
		return nil
	})
}
