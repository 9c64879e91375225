package integration_test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// tenant is one test's namespace, on the first hub and both spokes. The hub's has a Repository.
type tenant struct{ fixture.Tenant }

type annotations = map[string]string

// newTenant is for a test that runs beside the others. The policy is the Repository's.
func newTenant(t *testing.T, policy annotations) tenant {
	t.Helper()
	t.Parallel()
	return newLoneTenant(t, policy)
}

// newLoneTenant is for a test that changes settings or restarts the controller.
func newLoneTenant(t *testing.T, policy annotations) tenant {
	t.Helper()
	n := tenant{fixture.NewTenant(t, hub, east, west)}
	n.CreateRepository(policy)
	return n
}

// onOtherHub makes the namespace on the other hub too, and gives the tenant as that hub has it.
func (n tenant) onOtherHub() tenant {
	n.Helper()
	n.Must(otherHub.CreateNamespace(n.Context(), n.Namespace))
	n.Hub = otherHub
	return n
}

// send submits a run and dispatches it.
func (n tenant) send(run *rig.Run, spoke *rig.Cluster) *rig.Run {
	n.Helper()
	n.Must(run.Submit(n.Context()), run.Dispatch(n.Context(), spoke))
	return run
}

// sendBare dispatches a run whose git-auth Secret has not been made.
func (n tenant) sendBare(run *rig.Run, spoke *rig.Cluster) *rig.Run {
	n.Helper()
	n.Must(run.Create(n.Context()), run.Dispatch(n.Context(), spoke))
	return run
}

func (n tenant) createConfigMap(name, text string) {
	n.Helper()
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"text": text}}
	_, err := hub.Kube.CoreV1().ConfigMaps(n.Namespace).Create(n.Context(), config, metav1.CreateOptions{})
	n.Must(err)
}

func (n tenant) annotateRepository(changes annotations) {
	n.Helper()
	_, err := hub.PaC.PipelinesascodeV1alpha1().Repositories(n.Namespace).Patch(n.Context(), rig.Repository, types.MergePatchType, n.AnnotationPatch(changes), metav1.PatchOptions{})
	n.Must(err)
}

func (n tenant) annotateNamespace(changes annotations) {
	n.Helper()
	_, err := n.Hub.Kube.CoreV1().Namespaces().Patch(n.Context(), n.Namespace, types.MergePatchType, n.AnnotationPatch(changes), metav1.PatchOptions{})
	n.Must(err)
}

// configure changes settings until a lone test ends, and waits until the controller has answered the edit.
func (n tenant) configure(settings map[string]string) {
	n.Helper()
	n.Must(configure(n.Context(), settings))
	n.Cleanup(func() {
		for key := range settings {
			settings[key] = ""
		}
		n.Must(configure(context.Background(), settings))
	})
}

func configure(ctx context.Context, settings map[string]string) error {
	before, err := settingsEvents(ctx)
	// This makes every call an edit.
	settings["_example"] = rand.String(8)
	if err := errors.Join(err, hub.Configure(ctx, settings)); err != nil {
		return err
	}
	return rig.Eventually(ctx, fixture.Patience, func(ctx context.Context) error {
		now, err := settingsEvents(ctx)
		if err == nil && len(now) == len(before) {
			return errors.New("the edit of the settings has had no answer")
		}
		return err
	})
}

// settingsEvents waits for the first, which a new leader records by itself.
func settingsEvents(ctx context.Context) (events []corev1.Event, err error) {
	err = rig.Eventually(ctx, fixture.Patience, func(ctx context.Context) error {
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
