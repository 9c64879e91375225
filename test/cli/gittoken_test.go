package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/githost"
)

func TestThePluginKnowsOfMintedTokens(t *testing.T) {
	hosts := fixture.NewGitHosts(t, hub)
	gitHub, app := hosts.AddGitHub("team/app")
	gitLab := hosts.AddGitLab()
	hosts.Configure()
	n := fixture.Tenant{T: t, Hub: hub, Namespace: tenant(t)}
	n.AskForTokens(&gitHub.Host, "team/app", "read-only")
	t.Cleanup(func() {
		n.Must(hub.Dynamic.Resource(repositories).Namespace(n.Namespace).Delete(context.Background(), "app", metav1.DeleteOptions{}))
	})
	doctor := func(want finding) { await(t, names(want), "doctor", spoke.Name) }
	doctor(finding{Severity: "OK", Message: gitHub.Name() + " accepts the App"})
	doctor(finding{Severity: "OK", Message: gitLab.Name() + " answers as GitLab"})

	s := scene{Run: n.NewRun("build"), t: t}
	s.dispatch()
	s.explain(stands(s.Secret.Name, "Copied"))
	s.explain(names(finding{Severity: "OK", Message: fmt.Sprintf("holds a read-only token for %s/team/app", gitHub.Name())}))

	hosts.EditSecret(hub, app, func(secret *corev1.Secret) { secret.Data = githost.NewGitHub(t).AppSecret() })
	doctor(finding{Severity: "Problem", Reason: "GitCredentialInvalid", Message: app, Fix: "current private key"})
	bypassed := scene{Run: n.NewRun("bypassed"), t: t}
	n.CreateSecret(spoke, bypassed.Secret)
	bypassed.dispatch()
	bypassed.explain(names(finding{Severity: "Problem", Reason: "GitTokenBypassed", Message: "wider token", Fix: "the hold"}))
	n.Must(bypassed.Finish(t.Context(), spoke), s.Finish(t.Context(), spoke))
	hosts.EditSecret(hub, app, func(secret *corev1.Secret) { secret.Data = gitHub.AppSecret() })

	gitLab.SetFault(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	doctor(finding{Severity: "Unchecked", Reason: "GitProviderUnavailable", Message: "from this machine", Fix: "git-hosts"})
	n.AskForTokens(&gitLab.Host, "team/app", "fresh")
	doctor(finding{Severity: "Problem", Reason: "GitTokenUnsupported", Message: n.Namespace, Fix: "Use read-only or copy"})
	n.Eventually(fixture.TokensAre(&gitHub.Host, 1, 0))
}
