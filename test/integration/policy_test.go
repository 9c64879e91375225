package integration_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func fork(run *rig.Run) *rig.Run {
	run.PipelineRun.Annotations[packeys.SourceRepoURL] = "https://git.invalid/stranger/app"
	return run
}

func TestPolicyActsOnLiveRunsBothWays(t *testing.T) {
	n := newTenant(t, nil)
	n.createSources("push")
	run := n.send(fork(n.newRun("build", "push")), east)
	n.eventually(run.Told(syncer.ReasonNotAllowed, `syncer.tekton.dev/allow-secrets: "push" on Repository "app"`))
	n.now(n.lacks(east, "push"))
	n.annotateRepository(annotations{syncer.AnnotationAllowSecrets: "push"})
	n.eventually(n.copied(east, "push"))

	deny := func(changes annotations) {
		n.edit(hub, "push", func(s *corev1.Secret) { s.Annotations = changes })
	}
	for _, c := range []struct {
		annotate        func(annotations)
		key, shut, open string
		reason          syncer.Reason
	}{
		{n.annotateRepository, syncer.AnnotationAllowSecrets, "other", "[ 'pu*', ]", syncer.ReasonNotAllowed},
		{n.annotateRepository, syncer.AnnotationAllowSecrets, "push, NOT/a/name", "push", syncer.ReasonInvalidAnnotation},
		{n.annotateNamespace, syncer.AnnotationForkSecrets, "other", "other\r\npush\r\n", syncer.ReasonForkNotAllowed},
		{n.annotateNamespace, syncer.AnnotationClusters, west.Name, "spoke-*", syncer.ReasonClusterNotAllowed},
		{deny, syncer.AnnotationDeny, "TRUE", "False", syncer.ReasonDenied},
	} {
		c.annotate(annotations{c.key: c.shut})
		n.eventually(n.lacks(east, "push"), run.Told(c.reason))
		if c.key == syncer.AnnotationClusters {
			n.eventually(east.Holds(n.namespace))
		} else {
			n.now(n.copied(east, run.Secret.Name))
		}
		c.annotate(annotations{c.key: c.open})
		n.eventually(n.copied(east, "push", run.Secret.Name))
	}
	n.eventually(n.wrote(5, `"withdraw"`, `"push"`))
}

func TestListsOfAllLayersAddUp(t *testing.T) {
	n := newLoneTenant(t, annotations{syncer.AnnotationSecrets: "scan-*, absent"})
	n.annotateNamespace(annotations{syncer.AnnotationConfigMaps: "ca"})
	n.configure(map[string]string{"secrets": "pull"})
	n.createSources("scan-1", "pull", "private")
	n.createConfigMap("ca", "x")
	run := n.send(n.newRun("build").AddPreStep(), east)
	n.gate(run, east)
	n.eventually(passed(run, east))
	want := []string{"secrets/scan-1", "secrets/pull", "configmaps/ca", "secrets/" + run.Secret.Name}
	n.now(east.Holds(n.namespace, want...))

	n.createSources("scan-2")
	n.eventually(east.Holds(n.namespace, append(want, "secrets/scan-2")...))
}

func TestDenyWithANewValueNeverLeaksIt(t *testing.T) {
	n := newTenant(t, listsPush)
	source := n.create(hub, newSecret("push"))
	n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, "push"))
	versions, err := n.secrets(east).Watch(n.ctx, metav1.ListOptions{FieldSelector: "metadata.name=push"})
	n.must(err)
	defer versions.Stop()
	n.edit(hub, "push", func(s *corev1.Secret) { s.Data, s.Annotations = newValue(), annotations{syncer.AnnotationDeny: "true"} })
	n.eventually(n.lacks(east, "push"))
	for event := range versions.ResultChan() {
		if !slices.Equal(event.Object.(*corev1.Secret).Data["token"], source.Data["token"]) {
			t.Fatal("the denied value reached the spoke")
		}
		if event.Type == "DELETED" {
			return
		}
	}
	t.Fatal("the watch ended before the copy was withdrawn")
}

func TestCopyForOneRunDoesNotServeAnother(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "push", syncer.AnnotationForkSecrets: "none"})
	n.createSources("push")
	branch := n.send(n.newRun("branch", "push"), east)
	n.eventually(n.copied(east, "push"))
	stranger := n.send(fork(n.newRun("fork", "push")).AddPreStep(), east)
	n.gate(stranger, east)
	n.eventually(failed(stranger, east, syncer.ReasonForkNotAllowed, `"push"`), n.copied(east, stranger.Secret.Name))
	n.now(n.ownedBy(east, "push", branch.Name))
	n.must(branch.Finish(n.ctx, east))
	n.eventually(n.lacks(east, "push"))
}

func TestSomeSecretsAreNeverDelivered(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "*", syncer.AnnotationSecrets: "*", syncer.AnnotationConfigMaps: "*"})
	n.createSources("provider", "plain")
	token := newSecret("token")
	token.Type, token.Annotations = corev1.SecretTypeServiceAccountToken, annotations{corev1.ServiceAccountNameKey: "default"}
	n.create(hub, token)
	_, err := hub.PaC.PipelinesascodeV1alpha1().Repositories(n.namespace).Create(n.ctx, &pacv1alpha1.Repository{
		ObjectMeta: metav1.ObjectMeta{Name: "neighbour"},
		Spec:       pacv1alpha1.RepositorySpec{URL: "https://git.invalid/other", GitProvider: &pacv1alpha1.GitProvider{Secret: &pacv1alpha1.Secret{Name: "provider"}}},
	}, metav1.CreateOptions{})
	n.must(err)
	other := n.send(n.newRun("other"), west)
	n.eventually(other.Told(syncer.ReasonNeverDelivered, `"provider"`))

	run := n.send(n.newRun("build", "token", "provider", other.Secret.Name), east)
	for _, name := range []string{"token", "provider", other.Secret.Name} {
		n.eventually(run.Told(syncer.ReasonNeverDelivered, name))
	}
	n.eventually(east.Holds(n.namespace, "secrets/plain", "secrets/"+run.Secret.Name))
}

func TestSpokesKubeconfigIsNeverDelivered(t *testing.T) {
	t.Parallel()
	n := tenant{t, t.Context(), rig.KueueNamespace}
	run := hub.NewRun(n.namespace, "thief")
	run.PipelineRun.Annotations[packeys.GitAuthSecret] = west.Name
	n.eventually(n.sendBare(run, east).Told(syncer.ReasonNeverDelivered, "kubeconfig"))
	n.now(n.lacks(east, west.Name))
	n.must(run.Finish(n.ctx, east))
}

func TestUnknownAnnotationSuggestsTheNearest(t *testing.T) {
	n := newTenant(t, annotations{"syncer.tekton.dev/alow-secrets": "push"})
	n.eventually(n.send(n.newRun("build"), east).Told(syncer.ReasonUnknownAnnotation, syncer.AnnotationAllowSecrets))
}

func TestTooManyObjectsAreRefused(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "*"})
	var names []string
	for i := range 256 {
		names = append(names, fmt.Sprint("s-", i))
	}
	n.createSources(names[0])
	run := n.send(n.newRun("build", strings.Join(names, " ")).AddPreStep(), east)
	n.gate(run, east)
	n.eventually(failed(run, east, syncer.ReasonLimitExceeded, "256"), east.Holds(n.namespace, "secrets/"+run.Secret.Name))
}

func TestPolicyHoldsAcrossARestart(t *testing.T) {
	n := newLoneTenant(t, annotations{syncer.AnnotationSecrets: "kept, revoked, narrowed"})
	n.createSources("kept", "revoked", "narrowed")
	old := n.send(n.newRun("old"), east)
	n.eventually(n.copied(east, "kept", "revoked"))
	kept := n.get(east, "kept")
	n.configure(map[string]string{"fork-secrets": "kept"})
	var stranger *rig.Run
	n.whileDown(func() {
		n.annotateRepository(annotations{syncer.AnnotationSecrets: "kept, narrowed"})
		stranger = n.send(fork(n.newRun("fork")), west)
	})
	n.eventually(n.lacks(east, "revoked"), west.Holds(n.namespace, "secrets/kept", "secrets/"+stranger.Secret.Name))
	n.consistently(n.wrote(0, `"narrowed"`), n.unchanged(east, kept), n.copied(east, old.Secret.Name))
}

func TestTighteningSettings(t *testing.T) {
	n := newLoneTenant(t, nil)
	handmade, unmentioned, linked := n.newRun("handmade"), n.newRun("unmentioned"), n.newRun("linked")
	handmade.Secret.Labels = nil
	unmentioned.PipelineRun.Spec.Workspaces = nil
	n.createSources("push")
	n.createAccount(hub, "builder", "push")
	for _, run := range []*rig.Run{handmade, unmentioned, as("builder", linked)} {
		n.eventually(n.copied(east, n.send(run, east).Secret.Name))
	}
	n.eventually(n.copied(east, "push"))

	n.configure(map[string]string{"git-auth-require-pac": "true", "git-auth-require-mention": "true", "account-secrets-require-allow": "true"})
	n.eventually(east.Holds(n.namespace, "serviceaccounts/builder", "secrets/"+linked.Secret.Name), n.links(east, "builder"),
		handmade.Told(syncer.ReasonNotAllowed, "git-auth-require-pac"), linked.Told(syncer.ReasonNotAllowed, "account-secrets-require-allow"))
}

func TestReportOnlyDeliversGitAuthAlone(t *testing.T) {
	n := newLoneTenant(t, listsPush)
	n.configure(map[string]string{"report-only": "true"})
	n.createSources("push", "private")
	run := n.send(n.newRun("build", "private").AddPreStep(), east)
	n.gate(run, east)
	n.eventually(passed(run, east), run.Told(syncer.ReasonReportOnly, `delivered: Secret "push"`, `Secret "private"`))
	n.now(east.Holds(n.namespace, "secrets/"+run.Secret.Name))
}

func TestBadSettingsKeepTheLastGoodOnes(t *testing.T) {
	n := newLoneTenant(t, nil)
	n.createSources("pull")
	n.configure(map[string]string{"secrets": "pull"})
	n.configure(map[string]string{"hold-timeout": "soon"})
	events, err := settingsEvents(n.ctx)
	n.must(err)
	if !slices.ContainsFunc(events, func(e corev1.Event) bool {
		return e.Type == corev1.EventTypeWarning && rig.HasAll(e.Message, "hold-timeout", "last good")
	}) {
		t.Errorf("the bad edit is not reported in %v", events)
	}
	n.send(n.newRun("build"), east)
	n.eventually(n.copied(east, "pull"))

	// After a restart there are no good ones, and what they narrow is unknown.
	made, later := n.get(east, "pull"), n.newRun("later")
	n.whileDown(func() { n.send(later, east) })
	n.eventually(later.Told(syncer.ReasonSettingsInvalid))
	n.consistently(n.lacks(east, later.Secret.Name), n.unchanged(east, made))
	n.must(configure(context.Background(), map[string]string{"hold-timeout": ""}))
	n.eventually(n.copied(east, later.Secret.Name))
}
