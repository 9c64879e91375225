package integration_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	// patience bounds every wait. Only a failing test uses it up.
	patience = 90 * time.Second
	// quiet is how long a test watches for something that must not happen.
	quiet = 2 * time.Second
)

// tenant is one test's namespace, on every cluster. The hub's has a Repository.
type tenant struct {
	*testing.T
	ctx       context.Context
	namespace string
}

type annotations = map[string]string

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// newTenant is for a test that runs beside the others. The policy is the Repository's.
func newTenant(t *testing.T, policy annotations) tenant {
	t.Helper()
	t.Parallel()
	return newLoneTenant(t, policy)
}

// newLoneTenant is for a test that changes settings or restarts the controller.
func newLoneTenant(t *testing.T, policy annotations) tenant {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	n := tenant{t, t.Context(), fmt.Sprintf("%.40s-%s", name, rand.String(4))}
	var group errgroup.Group
	for _, c := range clusters.Clusters() {
		group.Go(func() error { return c.CreateNamespace(n.ctx, n.namespace) })
	}
	n.must(group.Wait())
	_, err := hub.CreateRepository(n.ctx, n.namespace, policy)
	n.must(err)
	return n
}

func (n tenant) must(errs ...error) {
	n.Helper()
	if err := errors.Join(errs...); err != nil {
		n.Fatal(err)
	}
}

func (n tenant) eventually(checks ...rig.Check) {
	n.Helper()
	for _, check := range checks {
		n.must(rig.Eventually(n.ctx, patience, check))
	}
}

func (n tenant) consistently(checks ...rig.Check) {
	n.Helper()
	n.must(rig.Consistently(n.ctx, quiet, all(checks...)))
}

func (n tenant) now(checks ...rig.Check) {
	n.Helper()
	n.must(all(checks...)(n.ctx))
}

func all(checks ...rig.Check) rig.Check {
	return func(ctx context.Context) (err error) {
		for _, check := range checks {
			err = errors.Join(err, check(ctx))
		}
		return err
	}
}

// newRun makes a run that asks for those Secrets beside git-auth. Nothing is created yet.
func (n tenant) newRun(name string, secrets ...string) *rig.Run {
	run := hub.NewRun(n.namespace, name)
	if len(secrets) > 0 {
		run.PipelineRun.Annotations[syncer.AnnotationSecrets] = strings.Join(secrets, ",")
	}
	return run
}

// send submits a run and dispatches it.
func (n tenant) send(run *rig.Run, spoke *rig.Cluster) *rig.Run {
	n.Helper()
	n.must(run.Submit(n.ctx), run.Dispatch(n.ctx, spoke))
	return run
}

// sendBare dispatches a run whose git-auth Secret has not been made.
func (n tenant) sendBare(run *rig.Run, spoke *rig.Cluster) *rig.Run {
	n.Helper()
	n.must(run.Create(n.ctx), run.Dispatch(n.ctx, spoke))
	return run
}

func (n tenant) secrets(c *rig.Cluster) corev1client.SecretInterface {
	return c.Kube.CoreV1().Secrets(n.namespace)
}

func newValue() map[string][]byte {
	return map[string][]byte{"token": []byte(rig.TokenPrefix + rand.String(16))}
}

func newSecret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: newValue()}
}

func (n tenant) create(c *rig.Cluster, secret *corev1.Secret) *corev1.Secret {
	n.Helper()
	created, err := n.secrets(c).Create(n.ctx, secret, metav1.CreateOptions{})
	n.must(err)
	return created
}

func (n tenant) createSources(names ...string) {
	n.Helper()
	for _, name := range names {
		n.create(hub, newSecret(name))
	}
}

func (n tenant) createConfigMap(name, text string) {
	n.Helper()
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"text": text}}
	_, err := hub.Kube.CoreV1().ConfigMaps(n.namespace).Create(n.ctx, config, metav1.CreateOptions{})
	n.must(err)
}

func (n tenant) get(c *rig.Cluster, name string) *corev1.Secret {
	n.Helper()
	secret, err := n.secrets(c).Get(n.ctx, name, metav1.GetOptions{})
	n.must(err)
	return secret
}

func (n tenant) edit(c *rig.Cluster, name string, edit func(*corev1.Secret)) {
	n.Helper()
	n.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret := n.get(c, name)
		edit(secret)
		_, err := n.secrets(c).Update(n.ctx, secret, metav1.UpdateOptions{})
		return err
	}))
}

func rotate(secret *corev1.Secret) { secret.Data = newValue() }

func (n tenant) remove(c *rig.Cluster, name string) {
	n.Helper()
	n.must(n.secrets(c).Delete(n.ctx, name, metav1.DeleteOptions{}))
}

// annotationPatch sets the keys, and removes those whose value is empty.
func (n tenant) annotationPatch(changes annotations) []byte {
	values := map[string]*string{}
	for key, value := range changes {
		if values[key] = nil; value != "" {
			values[key] = &value
		}
	}
	text, err := json.Marshal(values)
	n.must(err)
	return fmt.Appendf(nil, `{"metadata": {"annotations": %s}}`, text)
}

func (n tenant) annotateRepository(changes annotations) {
	n.Helper()
	_, err := hub.PaC.PipelinesascodeV1alpha1().Repositories(n.namespace).Patch(n.ctx, rig.Repository, types.MergePatchType, n.annotationPatch(changes), metav1.PatchOptions{})
	n.must(err)
}

func (n tenant) annotateNamespace(changes annotations) {
	n.Helper()
	_, err := hub.Kube.CoreV1().Namespaces().Patch(n.ctx, n.namespace, types.MergePatchType, n.annotationPatch(changes), metav1.PatchOptions{})
	n.must(err)
}

// configure changes settings until a lone test ends, and waits until the controller has answered the edit.
func (n tenant) configure(settings map[string]string) {
	n.Helper()
	n.must(configure(n.ctx, settings))
	n.Cleanup(func() {
		for key := range settings {
			settings[key] = ""
		}
		n.must(configure(context.Background(), settings))
	})
}

func configure(ctx context.Context, settings map[string]string) error {
	before, err := settingsEvents(ctx)
	// This makes every call an edit.
	settings["_example"] = rand.String(8)
	if err := errors.Join(err, hub.Configure(ctx, settings)); err != nil {
		return err
	}
	return rig.Eventually(ctx, patience, func(ctx context.Context) error {
		now, err := settingsEvents(ctx)
		if err == nil && len(now) == len(before) {
			return errors.New("the edit of the settings has had no answer")
		}
		return err
	})
}

// settingsEvents waits for the first, which a new leader records by itself.
func settingsEvents(ctx context.Context) (events []corev1.Event, err error) {
	err = rig.Eventually(ctx, patience, func(ctx context.Context) error {
		list, err := hub.Kube.CoreV1().Events(rig.SystemNamespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + syncer.SettingsConfigMap})
		if err != nil {
			return err
		}
		if events = list.Items; len(events) == 0 {
			return errors.New("the settings have no event")
		}
		return nil
	})
	return events, err
}

// whileDown stops the controller for a lone test, does something, and starts another.
func (n tenant) whileDown(do func()) {
	n.Helper()
	n.must(controller.Stop())
	defer func() {
		started, err := clusters.StartController(n.ctx, rig.ControllerOptions{})
		n.must(err)
		controller = started
	}()
	do()
}
