package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

const sharedName = "registry-push"

// sharedCopy is what a watch on the spoke has shown of the shared copy.
type sharedCopy struct {
	mu                                sync.Mutex
	value                             string
	creations, versions, owners, size int
}

func (c *sharedCopy) see(secret *corev1.Secret, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case secret.Name != sharedName:
	case deleted:
		c.value = ""
	default:
		if c.value == "" {
			c.creations++
		}
		c.value, c.versions = string(secret.Data["value"]), c.versions+1
		c.owners, c.size = max(c.owners, len(secret.OwnerReferences)), max(c.size, secret.Size())
	}
}

// holds returns a check of the copy's value, which is empty while there is no copy.
func (c *sharedCopy) holds(value string) func(context.Context) error {
	return func(context.Context) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.value != value {
			return fmt.Errorf("the shared copy holds %q, want %q", c.value, value)
		}
		return nil
	}
}

// shared follows one Secret that the Repository lists while many runs start, it changes, and they end.
func shared(ctx context.Context, w *world) error {
	var seen sharedCopy
	secrets := w.hub.Kube.CoreV1().Secrets(tenant)
	source, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: sharedName}, StringData: map[string]string{"value": "old"}}, metav1.CreateOptions{})
	if err := errors.Join(err, follow(ctx, w.spoke.Kube.CoreV1().Secrets(tenant), seen.see)); err != nil {
		return err
	}
	list := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, syncer.AnnotationSecrets, sharedName)
	if _, err := w.hub.PaC.PipelinesascodeV1alpha1().Repositories(tenant).Patch(ctx, rig.Repository, types.MergePatchType, list, metav1.PatchOptions{}); err != nil {
		return err
	}
	runs, err := w.prepare(ctx, "run", w.share, w.upToAdmission)
	if err != nil {
		return err
	}
	controller, err := w.start(ctx, direct)
	if err != nil {
		return err
	}
	if err := rig.Eventually(ctx, w.limit, func(ctx context.Context) error { return w.available(ctx, 1) }); err != nil {
		return err
	}
	phase := func(label, value string, do func() error) error {
		since := proxy.Since(time.Now())
		used, err := usageDuring(controller, func() error {
			return errors.Join(do(), rig.Eventually(ctx, w.limit, seen.holds(value)), w.settle(ctx, controller))
		})
		if err == nil {
			// A create does not show its name to the proxy, so the watch counts those.
			writes := w.toSpoke.Requests(since.And(proxy.Writes).And(func(r proxy.Request) bool { return r.Name == sharedName }))
			w.report(label, "%s after its creation; %s of processor time", tally(writes, 1), short(used.cpu))
			// The runs need no ConfigMap, so each one is a keeper.
			keepers := w.toSpoke.Requests(since.And(proxy.Writes).And(proxy.Resource("configmaps")))
			w.report("  writes of keepers", "%s", tally(keepers, 1))
		}
		return err
	}
	// One at a time, since runs that start or end together share their writes.
	err = phase(fmt.Sprint(len(runs), " runs start"), "old", func() error {
		if err := inParallel(ctx, 1, runs, w.admit); err != nil {
			return err
		}
		_, err := w.copies.await(ctx, w.limit, tokens(runs)...)
		return err
	})
	if err != nil {
		return err
	}
	err = phase("the source changes", "new", func() error {
		_, err := secrets.Patch(ctx, sharedName, types.MergePatchType, []byte(`{"stringData": {"value": "new"}}`), metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return err
	}
	err = phase("they end, oldest first", "", func() error {
		return inParallel(ctx, 1, runs, func(ctx context.Context, r *run) error { return r.Finish(ctx, w.spoke) })
	})
	if err != nil {
		return err
	}
	seen.mu.Lock()
	defer seen.mu.Unlock()
	w.report("creations", "%d", seen.creations)
	w.report("versions", "%d, with the garbage collector's", seen.versions)
	w.report("largest", "%d owners, %d bytes; the source has %d", seen.owners, seen.size, source.Size())
	return nil
}
