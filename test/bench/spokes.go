package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	syncerclient "github.com/tekton-syncer/tekton-syncer/pkg/client/clientset/versioned"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// spokes compares a start with one spoke to a start with many. They all lead to one
// API server, each by its own connection.
func spokes(ctx context.Context, w *world) error {
	one, err := w.idleWith(ctx, 1)
	if err != nil {
		return err
	}
	for _, name := range numbered("idle", w.spokes) {
		if err := w.hub.RegisterSpoke(ctx, name, w.spokeKubeconfig); err != nil {
			return err
		}
	}
	many, err := w.idleWith(ctx, 1+w.spokes)
	if err != nil {
		return err
	}
	n := mebibytes(w.spokes)
	w.report("for each idle spoke", "%.2f MiB at the peak, %.2f MiB now, %.3f%% of a core",
		(many.peak-one.peak)/n, (many.resident-one.resident)/n, 100*(many.cpu-one.cpu).Seconds()/w.idle.Seconds()/float64(n))
	return nil
}

func (w *world) idleWith(ctx context.Context, count int) (usage, error) {
	controller, err := w.start(ctx, direct)
	if err != nil {
		return usage{}, err
	}
	if err := rig.Eventually(ctx, w.limit, func(ctx context.Context) error { return w.available(ctx, count) }); err != nil {
		return usage{}, err
	}
	used, err := usageDuring(controller, func() error { return sleep(ctx, w.idle) })
	if err != nil {
		return usage{}, err
	}
	w.report(fmt.Sprint("spokes: ", count), "%s", used.memory())
	if err := w.available(ctx, count); err != nil {
		return usage{}, err
	}
	return used, w.stop(controller)
}

// available passes if that many spokes are being served.
func (w *world) available(ctx context.Context, count int) error {
	client, err := syncerclient.NewForConfig(w.hub.Config)
	if err != nil {
		return err
	}
	list, err := client.SyncerV1alpha1().Spokes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, spoke := range list.Items {
		if meta.IsStatusConditionTrue(spoke.Status.Conditions, "Available") {
			count--
		}
	}
	if count > 0 {
		return fmt.Errorf("%d spokes are not available", count)
	}
	return nil
}
