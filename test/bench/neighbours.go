package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

const (
	// neighbour is the namespace whose load the tenant must not feel.
	neighbour = "neighbour"
	// probes is how many of the tenant's runs are timed, before that load and under it.
	probes = 5
)

func (w *world) addNeighbour(ctx context.Context, annotations map[string]string) error {
	if err := w.rig.Tenant(ctx, neighbour); err != nil {
		return err
	}
	_, err := w.hub.CreateRepository(ctx, neighbour, annotations)
	return err
}

// placeNeighbours starts runs in the neighbour's namespace. Each asks for the ConfigMaps that asks gives for its name.
func (w *world) placeNeighbours(ctx context.Context, count int, asks func(run string) []string) error {
	return inParallel(ctx, writers, numbered("run", count), func(ctx context.Context, name string) error {
		_, err := w.place(ctx, neighbour, name, syncer.AnnotationConfigMaps, asks(name))
		return err
	})
}

// probe times the git-auth of some new runs of the tenant's. Each is admitted directly after a call of before.
func (w *world) probe(ctx context.Context, prefix string, before step) (timings, error) {
	runs, err := w.prepare(ctx, prefix+"-"+w.spoke.Name, probes, w.upToAdmission)
	if err != nil {
		return nil, err
	}
	return w.time(ctx, trial{
		trigger: func(ctx context.Context, r *run) error { return errors.Join(before(ctx, r), w.admit(ctx, r)) },
		stop: func(ctx context.Context, r *run, start time.Time) (time.Duration, error) {
			return w.copies.since(ctx, w.limit, start, r.Token)
		},
	}, runs, nothing)
}

func nothing(context.Context, *run) error { return nil }

func (w *world) reportAgainstQuiet(label string, loaded, quiet timings) {
	w.report(label, "%s; %.2f × the median of %s when quiet", loaded, float64(loaded.median())/float64(quiet.median()), short(quiet.median()))
}

// hangingWrites times the tenant's git-auth while the writes of 25 runs, of 21 objects each, hang in another namespace.
func hangingWrites(ctx context.Context, w *world) error {
	own := func(run string) []string { return numbered(run, 20) }
	err := w.addNeighbour(ctx, nil)
	for _, run := range numbered("run", w.scaled(25)) {
		err = errors.Join(err, w.createConfigMaps(ctx, neighbour, own(run), nil))
	}
	if err != nil {
		return err
	}
	controller, err := w.startWarm(ctx, direct)
	if err != nil {
		return err
	}
	quiet, err := w.probe(ctx, "quiet", nothing)
	if err != nil {
		return err
	}
	hung := proxy.Writes.And(proxy.Namespace(neighbour))
	w.toSpoke.Hang(hung)
	if err := w.placeNeighbours(ctx, w.scaled(25), own); err != nil {
		return err
	}
	var loaded timings
	used, err := usageDuring(controller, func() (err error) { loaded, err = w.probe(ctx, "loaded", nothing); return err })
	if err != nil {
		return err
	}
	w.reportAgainstQuiet("git-auth", loaded, quiet)
	w.report("writes that hang", "%d", w.toSpoke.Open(hung))
	w.report("memory", "%s", used.memory())
	return nil
}

// repositoryEdit times the tenant's git-auth, on each of two spokes, directly after an edit
// of another Repository whose 300 runs share 100 ConfigMaps of 1 MiB on the first.
func repositoryEdit(ctx context.Context, w *world) error {
	return onTwoSpokes(ctx, w, func(ctx context.Context, both []*world) error {
		names, runs := numbered("large", 100), w.scaled(300)
		hasLarge, largeErr := w.countCopies(ctx, "configmaps")
		hasSecrets, secretsErr := w.countCopies(ctx, "secrets")
		err := errors.Join(largeErr, secretsErr, w.addNeighbour(ctx, map[string]string{syncer.AnnotationConfigMaps: "large-*"}))
		err = errors.Join(err, w.createConfigMaps(ctx, neighbour, names, largeValue()), w.placeNeighbours(ctx, runs, func(string) []string { return nil }))
		if err != nil {
			return err
		}
		controller, err := w.start(ctx, direct)
		if err != nil {
			return err
		}
		err = errors.Join(rig.Eventually(ctx, w.limit, hasLarge(len(names))), rig.Eventually(ctx, w.limit, hasSecrets(runs)))
		if err != nil {
			return err
		}
		settle := func(ctx context.Context, _ *run) error { return w.settle(ctx, controller) }
		edit := func(ctx context.Context, r *run) error {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, syncer.AnnotationAllowSecrets, r.Name)
			err := settle(ctx, r)
			if err == nil {
				_, err = w.hub.PaC.PipelinesascodeV1alpha1().Repositories(neighbour).
					Patch(ctx, rig.Repository, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			return err
		}
		for i, label := range []string{"on the same spoke", "on another spoke"} {
			quiet, err := both[i].probe(ctx, "quiet", settle)
			if err != nil {
				return err
			}
			loaded, err := both[i].probe(ctx, "loaded", edit)
			if err != nil {
				return err
			}
			w.reportAgainstQuiet(label, loaded, quiet)
		}
		used, err := usageDuring(controller, func() error {
			return errors.Join(edit(ctx, &run{Run: &rig.Run{Name: "last"}}), w.settle(ctx, controller))
		})
		if err == nil {
			w.report("one edit", "%s of processor time", short(used.cpu))
			w.report("memory", "%s", used.memory())
		}
		return err
	})
}

// openWatches counts the watches on the spoke while 20 runs each ask for 250 ConfigMaps that do not exist.
func openWatches(ctx context.Context, w *world) error {
	if err := w.addNeighbour(ctx, nil); err != nil {
		return err
	}
	controller, err := w.startWarm(ctx, direct)
	if err != nil {
		return err
	}
	w.report("idle", "%d watches", w.toSpoke.Open(proxy.Watches))
	if err := w.placeNeighbours(ctx, w.scaled(20), func(run string) []string { return numbered(run, 250) }); err != nil {
		return err
	}
	most := 0
	used, err := usageDuring(controller, func() error {
		return rig.Eventually(ctx, w.limit, func(ctx context.Context) error {
			most = max(most, w.toSpoke.Open(proxy.Watches))
			told, err := w.hub.Kube.CoreV1().Events(neighbour).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + string(syncer.ReasonSourceMissing)})
			if err != nil {
				return err
			}
			runs := map[string]bool{}
			for _, event := range told.Items {
				runs[event.InvolvedObject.Name] = true
			}
			if len(runs) < w.scaled(20) {
				return fmt.Errorf("%d runs have been told what they lack", len(runs))
			}
			return nil
		})
	})
	if err == nil {
		w.report("with the runs waiting", "%d watches at most", most)
		w.report("memory", "%s", used.memory())
	}
	return err
}
