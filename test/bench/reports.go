package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// reports is the burst with RunReports and without. One burst's rate varies by more than the difference
// that is looked for, so each round has one of each, and they take turns to go first.
func reports(ctx context.Context, w *world) error {
	controller, err := w.startWarm(ctx, direct)
	if err != nil {
		return err
	}
	took, rates := map[bool]time.Duration{}, map[bool][]string{}
	var lags timings
	// The first burst warms the API servers, and is not counted.
	for i := -1; i < 2*w.rounds; i++ {
		on := i%4 == 1 || i%4 == 2
		measured, lag, err := w.burstWithReports(ctx, controller, fmt.Sprint("burst", i+1), on)
		if err != nil {
			return err
		}
		if i >= 0 {
			took[on], rates[on] = took[on]+measured.took, append(rates[on], fmt.Sprintf("%.0f", measured.rate()))
		}
		if on {
			lags = append(lags, lag)
		}
	}
	for _, on := range []bool{false, true} {
		rate := float64(w.rounds*w.burst) / took[on].Seconds()
		w.report("run-reports: "+strconv.FormatBool(on), "%.1f a second (%s)", rate, strings.Join(rates[on], ", "))
	}
	w.report("with against without", "%.1f%%", 100*took[false].Seconds()/took[true].Seconds())
	w.report("last copy to last report", "%s", lags)
	return w.stop(controller)
}

// burstWithReports also gives how long after the last copy every run had its report.
func (w *world) burstWithReports(ctx context.Context, controller *rig.Controller, prefix string, on bool) (flood, time.Duration, error) {
	runs, err := w.prepare(ctx, prefix, w.burst, w.upToAdmission)
	if err != nil {
		return flood{}, 0, err
	}
	err = errors.Join(w.hub.Configure(ctx, map[string]string{"run-reports": strconv.FormatBool(on)}), w.settle(ctx, controller))
	if err != nil {
		return flood{}, 0, err
	}
	measured, err := w.flood(ctx, runs, w.admit, func(context.Context, *run) error { return nil })
	if err != nil {
		return flood{}, 0, err
	}
	delivered := time.Now()
	for i := 0; on && err == nil && i < len(runs); i++ {
		err = rig.Eventually(ctx, w.limit, func(ctx context.Context) error {
			_, err := runs[i].Report(ctx)
			return err
		})
	}
	lag := time.Since(delivered)
	if err != nil {
		return flood{}, 0, err
	}
	// The next burst finds the clusters as this one did.
	err = inParallel(ctx, writers, runs, func(ctx context.Context, r *run) error {
		return errors.Join(w.hub.Tekton.TektonV1().PipelineRuns(tenant).Delete(ctx, r.Name, metav1.DeleteOptions{}), r.Recall(ctx, w.spoke))
	})
	return measured, lag, errors.Join(err, w.awaitNoCopies(ctx, runs))
}
