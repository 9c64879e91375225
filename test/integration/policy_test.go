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
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

func fork(run *rig.Run) *rig.Run {
	run.PipelineRun.Annotations[packeys.SourceRepoURL] = "https://git.invalid/stranger/app"
	return run
}

func TestPolicyActsOnLiveRunsBothWays(t *testing.T) {
	n := newTenant(t, nil)
	n.CreateSources("push")
	run := n.send(fork(n.NewRun("build", "push")), east)
	n.Eventually(run.Told(syncer.ReasonNotAllowed, `syncer.tekton.dev/allow-secrets: "push" on Repository "app"`))
	n.Now(n.NoSecret(east, "push"))
	n.annotateRepository(annotations{syncer.AnnotationAllowSecrets: "push"})
	n.Eventually(n.copied(east, "push"))

	deny := func(changes annotations) {
		n.EditSecret(hub, "push", func(s *corev1.Secret) { s.Annotations = changes })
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
		n.Eventually(n.NoSecret(east, "push"), run.Told(c.reason))
		if c.key == syncer.AnnotationClusters {
			n.Eventually(east.Holds(n.Namespace))
		} else {
			n.Now(n.copied(east, run.Secret.Name))
		}
		c.annotate(annotations{c.key: c.open})
		n.Eventually(n.copied(east, "push", run.Secret.Name))
	}
	n.Eventually(n.wrote(5, `"withdraw"`, `"push"`))
}

func TestListsOfAllLayersAddUp(t *testing.T) {
	n := newLoneTenant(t, annotations{syncer.AnnotationSecrets: "scan-*, absent"})
	n.annotateNamespace(annotations{syncer.AnnotationConfigMaps: "ca"})
	n.configure(map[string]string{"secrets": "pull"})
	n.CreateSources("scan-1", "pull", "private")
	n.createConfigMap("ca", "x")
	run := n.send(n.NewRun("build").AddPreStep(), east)
	n.gate(run, east)
	n.Eventually(passed(run, east))
	want := []string{"secrets/scan-1", "secrets/pull", "configmaps/ca", "secrets/" + run.Secret.Name}
	n.Now(east.Holds(n.Namespace, want...))

	n.CreateSources("scan-2")
	n.Eventually(east.Holds(n.Namespace, append(want, "secrets/scan-2")...))
}

func TestDenyWithANewValueNeverLeaksIt(t *testing.T) {
	n := newTenant(t, listsPush)
	source := n.CreateSecret(hub, fixture.NewSecret("push"))
	n.send(n.NewRun("build"), east)
	n.Eventually(n.copied(east, "push"))
	versions, err := n.Secrets(east).Watch(n.Context(), metav1.ListOptions{FieldSelector: "metadata.name=push"})
	n.Must(err)
	defer versions.Stop()
	n.EditSecret(hub, "push", func(s *corev1.Secret) {
		s.Data, s.Annotations = fixture.NewValue(), annotations{syncer.AnnotationDeny: "true"}
	})
	n.Eventually(n.NoSecret(east, "push"))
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
	n.CreateSources("push")
	branch := n.send(n.NewRun("branch", "push"), east)
	n.Eventually(n.copied(east, "push"))
	stranger := n.send(fork(n.NewRun("fork", "push")).AddPreStep(), east)
	n.gate(stranger, east)
	n.Eventually(failed(stranger, east, syncer.ReasonForkNotAllowed, `"push"`), n.copied(east, stranger.Secret.Name))
	n.Now(n.ownedBy(east, "push", branch.Name))
	n.Must(branch.Finish(n.Context(), east))
	n.Eventually(n.NoSecret(east, "push"))
}

func TestSomeSecretsAreNeverDelivered(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "*", syncer.AnnotationSecrets: "*", syncer.AnnotationConfigMaps: "*"})
	n.CreateSources("provider", "plain")
	token := fixture.NewSecret("token")
	token.Type, token.Annotations = corev1.SecretTypeServiceAccountToken, annotations{corev1.ServiceAccountNameKey: "default"}
	n.CreateSecret(hub, token)
	_, err := hub.PaC.PipelinesascodeV1alpha1().Repositories(n.Namespace).Create(n.Context(), &pacv1alpha1.Repository{
		ObjectMeta: metav1.ObjectMeta{Name: "neighbour"},
		Spec:       pacv1alpha1.RepositorySpec{URL: "https://git.invalid/other", GitProvider: &pacv1alpha1.GitProvider{Secret: &pacv1alpha1.Secret{Name: "provider"}}},
	}, metav1.CreateOptions{})
	n.Must(err)
	other := n.send(n.NewRun("other"), west)
	n.Eventually(other.Told(syncer.ReasonNeverDelivered, `"provider"`))

	run := n.send(n.NewRun("build", "token", "provider", other.Secret.Name), east)
	for _, name := range []string{"token", "provider", other.Secret.Name} {
		n.Eventually(run.Told(syncer.ReasonNeverDelivered, name))
	}
	n.Eventually(east.Holds(n.Namespace, "secrets/plain", "secrets/"+run.Secret.Name))
}

func TestSpokesKubeconfigIsNeverDelivered(t *testing.T) {
	t.Parallel()
	n := tenant{fixture.Tenant{T: t, Hub: hub, Namespace: rig.KueueNamespace}}
	run := hub.NewRun(n.Namespace, "thief")
	run.PipelineRun.Annotations[packeys.GitAuthSecret] = west.Name
	n.Eventually(n.sendBare(run, east).Told(syncer.ReasonNeverDelivered, "kubeconfig"))
	n.Now(n.NoSecret(east, west.Name))
	n.Must(run.Finish(n.Context(), east))
}

func TestUnknownAnnotationSuggestsTheNearest(t *testing.T) {
	n := newTenant(t, annotations{"syncer.tekton.dev/alow-secrets": "push"})
	n.Eventually(n.send(n.NewRun("build"), east).Told(syncer.ReasonUnknownAnnotation, syncer.AnnotationAllowSecrets))
}

func TestTooManyObjectsAreRefused(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "*"})
	var names []string
	for i := range 256 {
		names = append(names, fmt.Sprint("s-", i))
	}
	n.CreateSources(names[0])
	run := n.send(n.NewRun("build", strings.Join(names, " ")).AddPreStep(), east)
	n.gate(run, east)
	n.Eventually(failed(run, east, syncer.ReasonLimitExceeded, "256"), east.Holds(n.Namespace, "secrets/"+run.Secret.Name))
}

func TestPolicyHoldsAcrossARestart(t *testing.T) {
	n := newLoneTenant(t, annotations{syncer.AnnotationSecrets: "kept, revoked, narrowed"})
	n.CreateSources("kept", "revoked", "narrowed")
	old := n.send(n.NewRun("old"), east)
	n.Eventually(n.copied(east, "kept", "revoked"))
	kept := n.Secret(east, "kept")
	n.configure(map[string]string{"fork-secrets": "kept"})
	var stranger *rig.Run
	controller.WhileDown(t, func() {
		n.annotateRepository(annotations{syncer.AnnotationSecrets: "kept, narrowed"})
		stranger = n.send(fork(n.NewRun("fork")), west)
	})
	n.Eventually(n.NoSecret(east, "revoked"), west.Holds(n.Namespace, "secrets/kept", "secrets/"+stranger.Secret.Name))
	n.Consistently(n.wrote(0, `"narrowed"`), n.Unchanged(east, kept), n.copied(east, old.Secret.Name))
}

func TestTighteningSettings(t *testing.T) {
	n := newLoneTenant(t, nil)
	handmade, unmentioned, linked := n.NewRun("handmade"), n.NewRun("unmentioned"), n.NewRun("linked")
	handmade.Secret.Labels = nil
	unmentioned.PipelineRun.Spec.Workspaces = nil
	n.CreateSources("push")
	n.createAccount(hub, "builder", "push")
	for _, run := range []*rig.Run{handmade, unmentioned, as("builder", linked)} {
		n.Eventually(n.copied(east, n.send(run, east).Secret.Name))
	}
	n.Eventually(n.copied(east, "push"))

	n.configure(map[string]string{"git-auth-require-pac": "true", "git-auth-require-mention": "true", "account-secrets-require-allow": "true"})
	n.Eventually(east.Holds(n.Namespace, "serviceaccounts/builder", "secrets/"+linked.Secret.Name), n.links(east, "builder"),
		handmade.Told(syncer.ReasonNotAllowed, "git-auth-require-pac"), linked.Told(syncer.ReasonNotAllowed, "account-secrets-require-allow"))
}

func TestReportOnlyDeliversGitAuthAlone(t *testing.T) {
	n := newLoneTenant(t, listsPush)
	n.configure(map[string]string{"report-only": "true"})
	n.CreateSources("push", "private")
	run := n.send(n.NewRun("build", "private").AddPreStep(), east)
	n.gate(run, east)
	n.Eventually(passed(run, east), run.Told(syncer.ReasonReportOnly, `delivered: Secret "push"`, `Secret "private"`))
	n.Now(east.Holds(n.Namespace, "secrets/"+run.Secret.Name))
}

func TestBadSettingsKeepTheLastGoodOnes(t *testing.T) {
	n := newLoneTenant(t, nil)
	n.CreateSources("pull")
	n.configure(map[string]string{"secrets": "pull"})
	n.configure(map[string]string{"hold-timeout": "soon"})
	events, err := settingsEvents(n.Context())
	n.Must(err)
	if !slices.ContainsFunc(events, func(e corev1.Event) bool {
		return e.Type == corev1.EventTypeWarning && rig.HasAll(e.Message, "hold-timeout", "last good")
	}) {
		t.Errorf("the bad edit is not reported in %v", events)
	}
	n.send(n.NewRun("build"), east)
	n.Eventually(n.copied(east, "pull"))

	// After a restart there are no good ones, and what they narrow is unknown.
	made, later := n.Secret(east, "pull"), n.NewRun("later")
	controller.Options.NoWait = true // It will not be ready.
	controller.WhileDown(t, func() { n.send(later, east) })
	controller.Options.NoWait = false
	n.Eventually(later.Told(syncer.ReasonSettingsInvalid))
	n.Consistently(n.NoSecret(east, later.Secret.Name), n.Unchanged(east, made))
	n.Must(configure(context.Background(), map[string]string{"hold-timeout": ""}))
	n.Eventually(n.copied(east, later.Secret.Name))
}

// A console's rerun keeps the annotations of the first run, which still owns the Secret.
func TestARerunGetsTheGitAuthOfAFinishedRunOfItsRepository(t *testing.T) {
	n := newTenant(t, nil)
	first := n.send(n.NewRun("first"), west)
	rerun := func(name, repository string) *rig.Run {
		run := n.NewRun(name)
		run.Secret, run.PipelineRun.Spec = first.Secret, first.PipelineRun.Spec
		run.PipelineRun.Annotations[packeys.GitAuthSecret] = first.Secret.Name
		run.PipelineRun.Annotations[packeys.Repository] = repository
		return n.sendBare(run, east)
	}
	n.Eventually(first.Told(syncer.ReasonDelivered))
	early := rerun("early", rig.Repository)
	n.Eventually(early.Told(syncer.ReasonNeverDelivered, first.Secret.Name), n.NoSecret(east, first.Secret.Name))
	n.Must(early.Finish(n.Context(), east), first.Finish(n.Context(), west))
	n.Eventually(n.NoSecret(west, first.Secret.Name))

	n.Eventually(rerun("stranger", "other").Told(syncer.ReasonNeverDelivered, first.Secret.Name))
	n.Now(n.NoSecret(east, first.Secret.Name))
	again := rerun("again", rig.Repository)
	n.Eventually(again.Told(syncer.ReasonDelivered), n.copied(east, first.Secret.Name), n.ownedBy(east, first.Secret.Name, again.Name))
}
