package integration_test

import (
	"context"
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

var listsPush = annotations{syncer.AnnotationSecrets: "push"}

func TestCopyLeavesTheHubsMetadataBehind(t *testing.T) {
	n := newTenant(t, listsPush)
	source := newSecret("push")
	source.Labels = map[string]string{"team": "a", "app.kubernetes.io/instance": "ci", "app.kubernetes.io/managed-by": "Helm"}
	source.Annotations = annotations{
		"tekton.dev/git-0": "https://git.invalid", corev1.LastAppliedConfigAnnotation: string(source.Data["token"]),
		"argocd.argoproj.io/tracking-id": "ci:/Secret:push", "reflector.v1.k8s.emberstack.com/reflection-allowed": "true",
	}
	source.Finalizers = []string{"example.invalid/keep"}
	n.create(hub, source)
	run := n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, "push"), n.ownedBy(east, "push", run.Name))

	made := n.get(east, "push")
	if !maps.Equal(made.Labels, map[string]string{"team": "a", syncer.LabelHub: hub.Name}) ||
		!maps.Equal(made.Annotations, annotations{"tekton.dev/git-0": "https://git.invalid"}) || len(made.Finalizers) > 0 {
		t.Errorf("the copy has the labels %v, the annotations %v and the finalizers %v", made.Labels, made.Annotations, made.Finalizers)
	}
}

func TestCopyFollowsItsSource(t *testing.T) {
	n := newTenant(t, listsPush)
	n.createSources("push")
	n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, "push"))

	recreate := func(edit func(*corev1.Secret)) {
		n.remove(hub, "push")
		source := newSecret("push")
		edit(source)
		n.create(hub, source)
	}
	for _, change := range []func(){
		func() { n.edit(hub, "push", rotate) },
		func() { recreate(func(s *corev1.Secret) { s.Type = "example.invalid/other" }) },
		func() { n.edit(hub, "push", func(s *corev1.Secret) { s.Immutable = new(true) }) },
		func() { recreate(func(s *corev1.Secret) { s.Immutable = new(true) }) },
		func() { recreate(func(*corev1.Secret) {}) },
	} {
		change()
		n.eventually(n.copied(east, "push"))
	}

	last := n.get(east, "push")
	n.remove(hub, "push")
	n.consistently(n.unchanged(east, last))
}

func TestLabelsFollowButTheSpokesOwnStay(t *testing.T) {
	n := newTenant(t, listsPush)
	source := newSecret("push")
	source.Labels = map[string]string{"old": "1"}
	n.create(hub, source)
	n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, "push"))

	n.edit(east, "push", func(s *corev1.Secret) { s.Labels["local"] = "1" })
	n.edit(hub, "push", func(s *corev1.Secret) { s.Labels = map[string]string{"new": "1"} })
	n.eventually(func(context.Context) error {
		if got := n.get(east, "push").Labels; !maps.Equal(got, map[string]string{"new": "1", "local": "1", syncer.LabelHub: hub.Name}) {
			return fmt.Errorf("the copy has the labels %v", got)
		}
		return nil
	})
}

func TestCopyIsMended(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build"), east)
	name := run.Secret.Name
	n.eventually(n.copied(east, name))
	for _, harm := range []func(){
		func() { n.edit(east, name, rotate) },
		func() { n.remove(east, name) },
		func() { n.edit(east, name, func(s *corev1.Secret) { s.OwnerReferences = nil }) },
		func() { n.edit(east, name, func(s *corev1.Secret) { s.Labels = nil }) },
		func() { n.edit(east, name, func(s *corev1.Secret) { s.Data, s.Immutable = newValue(), new(true) }) },
	} {
		harm()
		n.eventually(n.copied(east, name), n.ownedBy(east, name, run.Name))
	}
	n.eventually(n.wrote(5, `"repair":true`))
	n.consistently(n.wrote(6))
}

func TestAFightOverACopySlowsDown(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, run.Secret.Name))
	n.eventually(func(ctx context.Context) error {
		n.edit(east, run.Secret.Name, rotate)
		return run.Told(syncer.ReasonContested, run.Secret.Name)(ctx)
	})
	n.eventually(n.copied(east, run.Secret.Name))
}

func TestConfigMapIsCopiedWhole(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationConfigMaps: "ca"})
	source := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, Data: map[string]string{"text": "é"}, BinaryData: map[string][]byte{"raw": {0, 255}}}
	_, err := hub.Kube.CoreV1().ConfigMaps(n.namespace).Create(n.ctx, source, metav1.CreateOptions{})
	n.must(err)
	n.eventually(n.send(n.newRun("build"), east).Told(syncer.ReasonDelivered, `ConfigMap "ca"`))
	made, err := east.Kube.CoreV1().ConfigMaps(n.namespace).Get(n.ctx, "ca", metav1.GetOptions{})
	n.must(err)
	if !maps.Equal(made.Data, source.Data) || string(made.BinaryData["raw"]) != "\x00\xff" {
		t.Errorf("the copy holds %q and %q", made.Data, made.BinaryData)
	}
}
