package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

func (s settings) scaled(count int) int { return max(1, int(float64(count)*s.scale)) }

// largeValue is nearly all that an object may hold, and cannot be compressed.
func largeValue() map[string][]byte {
	value := make([]byte, 1<<20-1<<10)
	_, _ = rand.Read(value)
	return map[string][]byte{"value": value}
}

// secondSpoke gives the world as it is with another spoke in place of the first. The hub has both.
func (w *world) secondSpoke(ctx context.Context) (second *world, stop func() error, err error) {
	other, err := rig.Start(ctx, rig.Options{Spokes: 1, Unregistered: true})
	if err != nil {
		return nil, nil, err
	}
	second = new(*w)
	second.spoke = other.Spokes[0]
	second.spoke.Name = "spoke-2"
	if second.toSpoke, err = proxy.Start(second.spoke.Config, other.Certificate); err != nil {
		return nil, nil, errors.Join(err, other.Stop())
	}
	second.toSpoke.Delay(w.delay)
	stop = func() error { second.toSpoke.Close(); return other.Stop() }
	identity, err := second.spoke.Identity(ctx, rig.SpokeAccount, rig.SpokeRole)
	if err == nil {
		second.spokeKubeconfig, err = second.toSpoke.Kubeconfig(identity)
	}
	if err == nil {
		err = errors.Join(second.spoke.Tenant(ctx, tenant), w.hub.RegisterSpoke(ctx, second.spoke.Name, second.spokeKubeconfig))
	}
	if err == nil {
		second.copies, err = observe(ctx, second.spoke.Kube.CoreV1().Secrets(tenant), tokenOf)
	}
	if err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return second, stop, nil
}

// onTwoSpokes measures in a world that has a second spoke.
func onTwoSpokes(ctx context.Context, w *world, measure func(ctx context.Context, both []*world) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	second, stop, err := w.secondSpoke(ctx)
	if err != nil {
		return err
	}
	err = measure(ctx, []*world{w, second})
	cancel() // The watches end before their server does.
	return errors.Join(err, stop())
}

// countCopies gives a check that the spoke has that many copies of a resource. It reads only their metadata, and each once.
func (w *world) countCopies(ctx context.Context, resource string) (func(want int) rig.Check, error) {
	client, err := metadata.NewForConfig(w.spoke.Config)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	seen := map[types.UID]bool{}
	err = follow(ctx, client.Resource(corev1.SchemeGroupVersion.WithResource(resource)), func(o *metav1.PartialObjectMetadata, deleted bool) {
		mu.Lock()
		defer mu.Unlock()
		if seen[o.UID] = true; deleted || o.Labels[syncer.LabelHub] == "" || o.Labels[syncer.LabelKeeper] != "" {
			delete(seen, o.UID)
		}
	})
	return func(want int) rig.Check {
		return func(context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			if len(seen) != want {
				return fmt.Errorf("%s has %d copies of %s, not %d", w.spoke.Name, len(seen), resource, want)
			}
			return nil
		}
	}, err
}

func (w *world) createConfigMaps(ctx context.Context, namespace string, names []string, data map[string][]byte) error {
	return inParallel(ctx, 4, names, func(ctx context.Context, name string) error {
		source := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, BinaryData: data}
		_, err := w.hub.Kube.CoreV1().ConfigMaps(namespace).Create(ctx, source, metav1.CreateOptions{})
		return err
	})
}

// place takes a new run to its admission. It asks for the names under one of our annotations.
func (w *world) place(ctx context.Context, namespace, name, annotation string, names []string) (*run, error) {
	r := &run{Run: w.hub.NewRun(namespace, name)}
	if len(names) > 0 {
		r.PipelineRun.Annotations[annotation] = strings.Join(names, ",")
	}
	if err := w.upToAdmission(ctx, r); err != nil {
		return nil, err
	}
	return r, w.admit(ctx, r)
}

// peaks reports the memory of a first start, which makes count ConfigMaps on each spoke, and of a restart.
func peaks(ctx context.Context, both []*world, count int) error {
	w := both[0]
	var made []rig.Check
	for _, each := range both {
		has, err := each.countCopies(ctx, "configmaps")
		if err != nil {
			return err
		}
		made = append(made, has(count))
	}
	for _, label := range []string{"first start", "restart"} {
		began := time.Now()
		controller, err := w.start(ctx, direct)
		if err != nil {
			return err
		}
		checks := append([]rig.Check{func(ctx context.Context) error { return w.available(ctx, len(both)) }}, made...)
		if label == "restart" {
			checks = append(checks, both[0].hasRead(began, count), both[1].hasRead(began, count))
		}
		for _, check := range checks {
			if err := rig.Eventually(ctx, w.limit, check); err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
		}
		took := time.Since(began)
		used, err := usageDuring(controller, func() error { return w.settle(ctx, controller) })
		if err != nil {
			return err
		}
		writes := w.toSpoke.Requests(proxy.Writes.And(proxy.Resource("configmaps")).And(proxy.Since(began)))
		w.report(label, "%s; done in %s, with %d writes of copies on each spoke", used.memory(), short(took), len(writes))
		if err := w.stop(controller); err != nil {
			return err
		}
	}
	return nil
}

// hasRead passes once a restart has checked that many large copies, which it does not get with their list.
func (w *world) hasRead(since time.Time, count int) rig.Check {
	return func(context.Context) error {
		if reads := w.toSpoke.Requests(proxy.Verb("get").And(proxy.Resource("configmaps")).And(proxy.Since(since))); len(reads) < count {
			return fmt.Errorf("%d of %d copies on %s have been read", len(reads), count, w.spoke.Name)
		}
		return nil
	}
}

// bundles provisions many tenants, each with a CA bundle of 220 KiB, on two spokes.
func bundles(ctx context.Context, w *world) error {
	return onTwoSpokes(ctx, w, func(ctx context.Context, both []*world) error {
		for _, each := range both {
			if _, err := each.spoke.Identity(ctx, rig.SpokeAccount, syncer.ProvisionRole); err != nil {
				return err
			}
		}
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.rig.Certificate.Certificate[0]})
		bundle := map[string][]byte{"ca.crt": bytes.Repeat(certificate, 220<<10/len(certificate))}
		asks := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "true", %q: "ca"}}}`, syncer.AnnotationProvision, syncer.AnnotationConfigMaps)
		namespaces := numbered("team", w.scaled(400))
		err := inParallel(ctx, writers, namespaces, func(ctx context.Context, namespace string) error {
			if err := w.hub.Tenant(ctx, namespace); err != nil {
				return err
			}
			_, err := w.hub.Kube.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType, asks, metav1.PatchOptions{})
			return errors.Join(err, w.createConfigMaps(ctx, namespace, []string{"ca"}, bundle))
		})
		if err != nil {
			return err
		}
		return peaks(ctx, both, len(namespaces))
	})
}

// largeRun has one run on each of two spokes ask for 250 ConfigMaps of 1 MiB.
func largeRun(ctx context.Context, w *world) error {
	return onTwoSpokes(ctx, w, func(ctx context.Context, both []*world) error {
		names := numbered("large", min(w.scaled(250), 250))
		if err := w.createConfigMaps(ctx, tenant, names, largeValue()); err != nil {
			return err
		}
		for _, each := range both {
			if _, err := each.place(ctx, tenant, "on-"+each.spoke.Name, syncer.AnnotationConfigMaps, names); err != nil {
				return err
			}
		}
		return peaks(ctx, both, len(names))
	})
}

// slowLink restarts the controller behind 20 Mbit/s, with 60 Secrets of 1 MiB on the spoke, and then has it write more.
func slowLink(ctx context.Context, w *world) error {
	old, fresh := numbered("shared-old", min(w.scaled(60), 250)), numbered("shared-new", 10)
	const allow = `{"metadata": {"annotations": {"` + syncer.AnnotationAllowSecrets + `": "shared-*"}}}`
	_, err := w.hub.Kube.CoreV1().Namespaces().Patch(ctx, tenant, types.MergePatchType, []byte(allow), metav1.PatchOptions{})
	err = errors.Join(err, inParallel(ctx, 4, append(old, fresh...), func(ctx context.Context, name string) error {
		source := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: largeValue()}
		_, err := w.hub.Kube.CoreV1().Secrets(tenant).Create(ctx, source, metav1.CreateOptions{})
		return err
	}))
	has, countErr := w.countCopies(ctx, "secrets")
	_, placeErr := w.place(ctx, tenant, "before", syncer.AnnotationSecrets, old)
	if err := errors.Join(err, countErr, placeErr); err != nil {
		return err
	}
	controller, err := w.start(ctx, direct)
	if err != nil {
		return err
	}
	if err := errors.Join(rig.Eventually(ctx, w.limit, has(len(old)+1)), w.stop(controller), w.narrow(ctx, 20e6)); err != nil {
		return err
	}

	began := time.Now()
	if controller, err = w.start(ctx, direct); err != nil {
		return err
	}
	for _, step := range []struct {
		label, run string
		secrets    []string
	}{{"restart to git-auth", "after", nil}, {"git-auth beside large ones", "during", fresh}} {
		r, err := w.place(ctx, tenant, step.run, syncer.AnnotationSecrets, step.secrets)
		if err != nil {
			return err
		}
		took, err := w.copies.since(ctx, w.limit, began, r.Token)
		if err != nil {
			return err
		}
		w.report(step.label, "%s", short(took))
		began = time.Now()
	}
	used, err := usageDuring(controller, func() error { return rig.Eventually(ctx, w.limit, has(len(old)+len(fresh)+3)) })
	if err != nil {
		return err
	}
	w.report(fmt.Sprint(len(fresh), " more large copies"), "%s, while the old ones are read", short(time.Since(began)))
	w.report("memory", "%s", used.memory())
	warnings, err := w.hub.Kube.CoreV1().Events(tenant).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err == nil {
		w.report("warnings", "%d", len(warnings.Items))
	}
	return err
}

// narrow has the hub reach the spoke through a link of that many bits a second, with no further delay.
func (w *world) narrow(ctx context.Context, bitsPerSecond int) error {
	address, err := narrowLink(ctx, strings.TrimPrefix(w.spoke.Config.Host, "https://"), bitsPerSecond)
	if err != nil {
		return err
	}
	kubeconfig, err := rig.Redirect(w.spokeKubeconfig, "https://"+address)
	if err != nil {
		return err
	}
	return w.hub.RegisterSpoke(ctx, w.spoke.Name, kubeconfig)
}
