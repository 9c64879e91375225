package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// upkeep goes on whether or not there are runs: watches, the leader's Lease, and the Spoke's status.
var upkeep proxy.Match = func(r proxy.Request) bool {
	return r.Verb == "watch" || r.Resource == "leases" || strings.HasPrefix(r.Resource, "spokes")
}

// tally gives the number of requests, divided by per, and then that of each kind.
func tally(requests []proxy.Request, per int) string {
	if len(requests) == 0 {
		return "0"
	}
	counts := map[string]int{}
	for _, r := range requests {
		kind := r.Verb + " " + r.Resource
		if r.Code >= http.StatusBadRequest {
			kind += fmt.Sprint(" refused with ", r.Code)
		}
		counts[kind]++
	}
	share := func(count int) float64 { return math.Round(100*float64(count)/float64(per)) / 100 }
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprintf("%g %s", share(counts[kind]), kind))
	}
	return fmt.Sprintf("%g (%s)", share(len(requests)), strings.Join(kinds, ", "))
}

// requests counts what runs cost over their whole life, with every write of PaC's and Kueue's in its order.
func requests(ctx context.Context, w *world) error {
	controller, err := w.startWarm(ctx, logged)
	if err != nil {
		return err
	}
	// A spoke's rights are reviewed once, soon after the start.
	if err := sleep(ctx, 7*time.Second); err != nil {
		return err
	}
	runs, err := w.prepare(ctx, "run", w.samples, func(context.Context, *run) error { return nil })
	if err != nil {
		return err
	}
	count := func(phase string, step step) error {
		since := proxy.Since(time.Now())
		for _, r := range runs {
			if err := errors.Join(step(ctx, r), sleep(ctx, w.pause)); err != nil {
				return err
			}
		}
		if err := w.settle(ctx, controller); err != nil {
			return err
		}
		w.report(phase+": spoke", "%s", tally(w.toSpoke.Requests(since.And(proxy.Not(upkeep))), len(runs)))
		w.report(phase+": hub", "%s", tally(w.toHub.Requests(since.And(proxy.Not(upkeep))), len(runs)))
		return nil
	}
	began := time.Now()
	err = count("a run starts", func(ctx context.Context, r *run) error {
		if err := errors.Join(r.Submit(ctx), r.Dispatch(ctx, w.spoke)); err != nil {
			return err
		}
		_, err := w.copies.await(ctx, w.limit, r.Token)
		return err
	})
	if err != nil {
		return err
	}
	if err := count("a run ends", func(ctx context.Context, r *run) error { return r.Finish(ctx, w.spoke) }); err != nil {
		return err
	}
	since := proxy.Since(began).And(upkeep)
	w.report("upkeep: spoke", "%s in %s", tally(w.toSpoke.Requests(since), 1), short(time.Since(began)))
	w.report("upkeep: hub", "%s", tally(w.toHub.Requests(since), 1))
	return w.stop(controller)
}
