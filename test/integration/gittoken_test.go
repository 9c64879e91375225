package integration_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/githost"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const gitRepo = "team/app"

// minting is a tenant whose Repository is on a host of its own.
type minting struct {
	tenant
	host *githost.Host
	// gitHub and editApp are nil on GitLab.
	gitHub  *githost.GitHub
	editApp func(func(*corev1.Secret))
}

func newMinting(t *testing.T, host *githost.Host, mode string) minting {
	t.Helper()
	n := minting{tenant: tenant{fixture.NewTenant(t, hub, east, west)}, host: host}
	n.AskForTokens(host, gitRepo, mode)
	return n
}

func (n minting) holdsToken(run *rig.Run, spoke *rig.Cluster) rig.Check {
	return fixture.HoldsToken(run, spoke, n.host)
}

func (n minting) tokensAre(issued, valid int) rig.Check {
	return fixture.TokensAre(n.host, issued, valid)
}

// start sends a run with the pre-step to east.
func (n minting) start(name string) *rig.Run {
	n.Helper()
	run := n.send(n.NewRun(name).AddPreStep(), east)
	n.gate(run, east)
	return run
}

func (n minting) counted(metric string, words ...string) rig.Check {
	return hasSample(metric, append(words, `host="`+n.host.Name()+`"`)...)
}

func outage(w http.ResponseWriter, _ *http.Request) bool {
	http.Error(w, githost.TokenPrefix, http.StatusBadGateway)
	return true
}

// The cases run side by side, so each also shows that another host's faults do not delay it.
func TestMintedTokens(t *testing.T) {
	hosts, cases := fixture.NewGitHosts(t, hub), map[string]func(*testing.T){}
	for name, test := range map[string]func(minting){
		"renewed":        testRenewal,
		"repaired":       testRepairAndNarrowing,
		"outage":         testOutage,
		"set-up":         testEachMistakeHasItsReason,
		"refused":        testRefusals,
		"syncer-service": testBesideSyncerService,
		"moved":          testARunThatMoves,
		"rerun":          testRerun,
		"candidates":     testCandidates,
		"log tail":       testNoTokenIsLeftInATail,
	} {
		g, app := hosts.AddGitHub(gitRepo, "team/other")
		cases[name] = func(t *testing.T) {
			t.Parallel()
			n := newMinting(t, &g.Host, "fresh")
			n.gitHub, n.editApp = g, func(edit func(*corev1.Secret)) {
				fixture.Tenant{T: t, Hub: hub, Namespace: hosts.Namespace}.EditSecret(hub, app, edit)
			}
			test(n)
		}
	}
	hosts.Configure()
	for name, test := range cases {
		t.Run(name, test)
	}
}

func testRenewal(n minting) {
	n.gitHub.SetLife("team", 8*time.Second)
	run := n.start("long")
	n.Eventually(passed(run, east))
	n.gitHub.SetLife("team", time.Hour)
	first := n.host.Tokens("")[0]
	n.DeleteSecret(hub, run.Secret.Name)
	n.Eventually(func(context.Context) error {
		if tokens := n.host.Tokens(""); time.Until(tokens[len(tokens)-1].Expires) < time.Minute {
			return fmt.Errorf("not renewed: %+v", tokens)
		}
		return nil
	}, n.holdsToken(run, east), n.counted("syncer_git_tokens_total", `action="renew"`))
	if n.host.Tokens("")[0].Revoked {
		n.Errorf("the token that ends at %s was revoked under its run", first.Expires)
	}
	n.Must(run.Finish(n.Context(), east))
	n.Eventually(n.tokensAre(len(n.host.Tokens("")), 0), run.ToldOnly("Normal Delivered"), n.wrote(0, `"repair":true`))
}

func testRepairAndNarrowing(n minting) {
	run := n.start("build")
	n.Eventually(passed(run, east))
	n.Now(n.holdsToken(run, east))
	n.EditSecret(east, run.Secret.Name, func(s *corev1.Secret) { s.Data = run.Secret.Data })
	n.Eventually(n.holdsToken(run, east))
	n.DeleteSecret(east, run.Secret.Name)
	n.Eventually(n.holdsToken(run, east))
	made := n.Secret(east, run.Secret.Name)
	n.EditSecret(hub, run.Secret.Name, fixture.Rotate)
	n.Consistently(n.Unchanged(east, made), n.tokensAre(1, 1))

	n.annotateNamespace(annotations{syncer.AnnotationGitToken: "read-only"})
	n.Eventually(n.tokensAre(2, 1), n.holdsToken(run, east))
	if n.host.Valid("")[0].Write {
		n.Error("the token can still write")
	}
	n.annotateRepository(annotations{syncer.AnnotationGitToken: ""})
	n.annotateNamespace(annotations{syncer.AnnotationGitToken: ""})
	n.Eventually(n.copied(east, run.Secret.Name), n.tokensAre(2, 0))

	// The hub's token does not stay in place of one that cannot be had.
	n.host.SetFault(outage)
	n.annotateRepository(annotations{syncer.AnnotationGitToken: "fresh"})
	n.Eventually(n.NoSecret(east, run.Secret.Name))
	n.host.SetFault(nil)
	n.Eventually(n.holdsToken(run, east))
	n.annotateNamespace(annotations{syncer.AnnotationGitTokenRepos: ""})
	n.Eventually(n.NoSecret(east, run.Secret.Name), n.tokensAre(3, 0))
}

func testOutage(n minting) {
	n.host.SetFault(outage)
	run := n.start("patient")
	n.Eventually(waits(run, east, syncer.ReasonGitProviderUnavailable, "502"), run.Told(syncer.ReasonGitProviderUnavailable, run.Secret.Name),
		n.counted("syncer_git_token_failures_total", `action="mint"`, `reason="GitProviderUnavailable"`))
	n.Now(n.NoSecret(east, run.Secret.Name))

	const pause = 3 * time.Second
	var pausedAt atomic.Pointer[time.Time]
	n.host.SetFault(func(w http.ResponseWriter, _ *http.Request) bool {
		if pausedAt.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("Retry-After", fmt.Sprint(pause.Seconds()))
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		if early := pause - time.Since(*pausedAt.Load()); early > 0 {
			n.Errorf("a request came %s too early", early)
		}
		return false
	})
	n.Eventually(run.Told(syncer.ReasonGitProviderThrottled), passed(run, east), n.counted("syncer_git_tokens_total", `action="mint"`))

	// A revocation is tried until it succeeds.
	n.host.SetFault(outage)
	n.Must(run.Finish(n.Context(), east))
	n.Eventually(n.counted("syncer_git_token_failures_total", `action="revoke"`))
	n.host.SetFault(nil)
	n.Eventually(n.tokensAre(1, 0))
}

func testEachMistakeHasItsReason(n minting) {
	n.editApp(func(s *corev1.Secret) { s.Data = githost.NewGitHub(n).AppSecret() })
	n.gitHub.Install("team/other")
	run := n.start("unlucky")
	n.Eventually(waits(run, east, syncer.ReasonGitCredentialInvalid, "current private key"))
	n.editApp(func(s *corev1.Secret) { s.Data = n.gitHub.AppSecret() })
	n.Eventually(waits(run, east, syncer.ReasonGitAppNotInstalled, "Install it"))
	n.gitHub.Install(gitRepo, "team/other")
	n.Eventually(passed(run, east))

	n.gitHub.Deselect(gitRepo)
	next := n.start("next")
	n.Eventually(next.Told(syncer.ReasonGitTokenRejected, "422"))
	n.Now(n.NoSecret(east, next.Secret.Name))
	n.Must(run.Finish(n.Context(), east), next.Finish(n.Context(), east))
	n.Eventually(n.tokensAre(1, 0))
}

func testRefusals(n minting) {
	squatter := minting{tenant: tenant{fixture.NewTenant(n.T, hub, east)}, host: n.host}
	// The hub keeps times in whole seconds.
	time.Sleep(time.Second)
	squatter.AskForTokens(n.host, gitRepo, "fresh")
	stolen := squatter.start("stolen")

	n.annotateNamespace(annotations{syncer.AnnotationGitTokenRepos: ""})
	n.annotateRepository(annotations{syncer.AnnotationGitTokenRepos: "*"})
	run := n.start("unlisted")
	n.Eventually(failed(stolen, east, syncer.ReasonGitTokenNotAllowed, "older Repository"),
		failed(run, east, syncer.ReasonGitTokenNotAllowed, fmt.Sprintf(`git-token-repos: "%s/%s" on Namespace`, n.host.Name(), gitRepo)))
	n.Now(n.NoSecret(east, run.Secret.Name), squatter.NoSecret(east, stolen.Secret.Name))
	if requests := n.host.Requests(""); requests > 0 {
		n.Errorf("the host got %d requests", requests)
	}
}

func testBesideSyncerService(n minting) {
	n.host.SetFault(outage)
	runs := []*rig.Run{n.start("owned"), n.start("ownerless")}
	twin, err := runs[0].On(n.Context(), east)
	n.Must(err)
	for i, run := range runs {
		theirs := run.Secret.DeepCopy()
		if i == 0 {
			theirs.OwnerReferences = []metav1.OwnerReference{{APIVersion: "tekton.dev/v1", Kind: "PipelineRun", Name: twin.Name, UID: twin.UID}}
		}
		n.CreateSecret(east, theirs)
		n.Eventually(run.Told(syncer.ReasonGitTokenBypassed, "syncer-service"))
		n.Now(undecided(run, east))
	}
	n.host.SetFault(nil)
	for _, run := range runs {
		n.Eventually(passed(run, east), n.ownedBy(east, run.Secret.Name, run.Name))
		n.Must(githost.NewClient(n, n.Secret(east, run.Secret.Name).Data).Clone(n.Context(), n.host.URL+"/"+gitRepo))
	}
	n.Eventually(n.wrote(2, `"adopt"`))
	n.Must(runs[0].Finish(n.Context(), east), runs[1].Finish(n.Context(), east))
	n.Eventually(n.tokensAre(2, 0))
}

func testARunThatMoves(n minting) {
	run := n.start("mover")
	n.Eventually(passed(run, east))
	n.Must(run.Evict(n.Context()))
	// Its finally tasks may need the token.
	n.Consistently(n.tokensAre(1, 1))
	// The twin stays on east, as on a spoke that Kueue has lost.
	n.Must(run.Dispatch(n.Context(), west))
	n.Eventually(n.tokensAre(2, 1), n.holdsToken(run, west))
	n.Must(hub.Tekton.TektonV1().PipelineRuns(n.Namespace).Delete(n.Context(), run.Name, metav1.DeleteOptions{}))
	n.Eventually(n.tokensAre(2, 0))
}

func testRerun(n minting) {
	run := n.start("first")
	n.Eventually(passed(run, east))
	// The twin stays, and with it the copy.
	n.Must(run.Succeed(n.Context(), east), run.Succeed(n.Context(), hub))
	n.Eventually(n.tokensAre(1, 0))
	again := n.NewRun("again")
	again.Secret, again.PipelineRun.Spec.Workspaces[0].Secret.SecretName = run.Secret, run.Secret.Name
	again.PipelineRun.Annotations[keys.GitAuthSecret] = run.Secret.Name
	n.sendBare(again, east)
	n.Eventually(n.tokensAre(2, 1), n.holdsToken(again, east))
	n.Must(run.Recall(n.Context(), east))
	n.Eventually(n.ownedBy(east, run.Secret.Name, again.Name), n.holdsToken(again, east))
	n.Must(again.Finish(n.Context(), east))
	n.Eventually(n.tokensAre(2, 0))
}

func testCandidates(n minting) {
	run := n.offer(n.NewRun("held"), east, west)
	// The hub's Secret may yet bring a `deny`.
	n.Eventually(run.Told(syncer.ReasonSourceMissing))
	n.Now(n.tokensAre(0, 0))
	n.Must(run.CreateSecret(n.Context()))
	winner, loser := east, west
	n.Eventually(func(ctx context.Context) error {
		winner, loser = loser, winner
		return checkIs(run, winner, kueue.CheckStateReady)(ctx)
	})
	n.Now(n.holdsToken(run, winner), n.NoSecret(loser, run.Secret.Name), n.tokensAre(1, 1))
	// Kueue takes the run back before it has a twin.
	n.Must(run.Evict(n.Context()), run.Recall(n.Context(), east), run.Recall(n.Context(), west))
	n.Eventually(n.tokensAre(1, 0))
}

// The default is just past what the controller mints with no wait.
func TestABurstOfMintsStaysUnderTheLimit(t *testing.T) {
	count := fixture.Number(t, "SOAK_TOKEN_RUNS", 22)
	hosts := fixture.NewGitHosts(t, hub)
	gitHub, _ := hosts.AddGitHub(gitRepo, "team/other")
	hosts.Configure()
	n, neighbour := newMinting(t, &gitHub.Host, "read-only"), tenant{fixture.NewTenant(t, hub, east)}
	neighbour.AskForTokens(n.host, "team/other", "read-only")
	runs := make([]*rig.Run, count)
	each := func(do func(*rig.Run) error) {
		var group errgroup.Group
		group.SetLimit(16)
		for _, run := range runs {
			group.Go(func() error { return do(run) })
		}
		n.Must(group.Wait())
	}
	for i := range runs {
		runs[i] = n.NewRun(fmt.Sprint("run-", i))
	}
	each(func(run *rig.Run) error {
		return errors.Join(run.Submit(t.Context()), run.Enqueue(t.Context()), run.CreateTwin(t.Context(), east))
	})
	start := time.Now()
	each(func(run *rig.Run) error { return run.Place(t.Context(), east.Name) })

	late, sent := neighbour.send(neighbour.NewRun("late"), east), time.Now()
	n.Eventually(neighbour.ownedBy(east, late.Secret.Name, late.Name))
	t.Logf("another namespace's run was served in %s, with %d tokens minted", time.Since(sent), len(gitHub.Tokens("")))
	for _, run := range runs {
		n.Eventually(n.ownedBy(east, run.Secret.Name, run.Name))
	}
	t.Logf("%d runs were served in %s", count, time.Since(start))
	n.Now(n.tokensAre(count+1, count+1))

	runs = append(runs, late)
	each(func(run *rig.Run) error { return run.Finish(t.Context(), east) })
	for left := count / 100 * 100; left >= 0; left -= 100 {
		n.Eventually(func(context.Context) error {
			if valid := len(gitHub.Valid("")); valid > left {
				return fmt.Errorf("%d tokens are valid", valid)
			}
			return nil
		})
	}
	if gitHub.Throttled() > 0 {
		t.Errorf("%d requests were past the limit", gitHub.Throttled())
	}
}

func TestTokensOutliveARestartAndNotTheirRuns(t *testing.T) {
	hosts := fixture.NewGitHosts(t, hub)
	gitHub, _ := hosts.AddGitHub(gitRepo)
	gitLab := hosts.AddGitLab(gitRepo)
	hosts.Configure()
	onGitHub, onGitLab := newMinting(t, &gitHub.Host, "fresh"), newMinting(t, &gitLab.Host, "fresh")
	onGitLab.JoinProject(gitLab, gitRepo)
	onGitLab.Eventually(failed(onGitLab.start("fresh"), east, syncer.ReasonGitTokenUnsupported, "Use read-only or copy"))
	onGitLab.annotateNamespace(annotations{syncer.AnnotationGitToken: "read-only"})
	// The refused run has not ended, so it is served too.
	onGitLab.Eventually(onGitLab.tokensAre(1, 1))

	type live struct {
		minting
		run, ending *rig.Run
		made        *corev1.Secret
	}
	var all []live
	for _, n := range []minting{onGitHub, onGitLab} {
		l := live{minting: n, run: n.start("live"), ending: n.start("ending")}
		n.Eventually(passed(l.run, east), passed(l.ending, east))
		l.made = n.Secret(east, l.run.Secret.Name)
		all = append(all, l)
	}
	plant := func(name string) {
		gitLab.Issue(githost.Token{Name: name, Repos: []string{gitRepo}, Expires: time.Now().Add(time.Hour)})
	}
	foreign := []string{"deploy", "tekton-syncer hub=other uid=gone run=a/b"}
	controller.WhileDown(t, func() {
		// One run ends and leaves its twin. The other's copy goes too, so only the sweep can find its token.
		onGitHub.Must(all[0].ending.Succeed(t.Context(), east), all[1].ending.Finish(t.Context(), east))
		// This is what a crash between a mint and its write leaves.
		plant(fmt.Sprintf("tekton-syncer hub=%s uid=%s run=a/live", hub.Name, all[1].run.PipelineRun.UID))
		plant(foreign[0])
		plant(foreign[1])
	})
	onGitHub.Eventually(onGitHub.tokensAre(2, 1), onGitLab.tokensAre(6, 5), onGitLab.counted("syncer_git_tokens_total", `action="sweep"`))
	for _, l := range all {
		l.Now(l.Unchanged(east, l.made))
		l.DeleteSecret(east, l.made.Name)
		l.Eventually(l.ownedBy(east, l.made.Name, l.run.Name))
		l.Must(githost.NewClient(t, l.Secret(east, l.made.Name).Data).Clone(t.Context(), l.host.URL+"/"+gitRepo))
		l.Must(l.run.Finish(t.Context(), east))
	}
	onGitLab.Must(hub.Tekton.TektonV1().PipelineRuns(onGitLab.Namespace).Delete(t.Context(), "fresh", metav1.DeleteOptions{}))
	onGitHub.Eventually(onGitHub.tokensAre(2, 0), onGitLab.tokensAre(6, 2))
	if left := gitLab.Valid(""); left[0].Name != foreign[0] || left[1].Name != foreign[1] {
		t.Errorf("the tokens that are left are %+v", left)
	}
	if strings.Contains(controller.Log(), "PRIVATE KEY") {
		t.Error("the log has a key")
	}
}

func TestATokenEndsWithItsRunOnASpokeThatWasRemoved(t *testing.T) {
	const alias = "leaving"
	hosts := fixture.NewGitHosts(t, hub)
	gitHub, _ := hosts.AddGitHub(gitRepo)
	hosts.Configure()
	n := newMinting(t, &gitHub.Host, "read-only")
	kubeconfig := fixture.Tenant{T: t, Namespace: rig.KueueNamespace}.Secret(hub, west.Name).Data[kueue.MultiKueueConfigSecretKey]
	n.Must(hub.RegisterSpoke(t.Context(), alias, kubeconfig))
	t.Cleanup(func() { n.Must(hub.RemoveSpoke(context.Background(), alias)) })
	run := n.NewRun("stranded")
	n.Must(run.Submit(t.Context()), run.DispatchAs(t.Context(), west, alias))
	n.Eventually(n.holdsToken(run, west))

	n.Must(hub.RemoveSpoke(t.Context(), alias))
	n.Eventually(run.Told(syncer.ReasonKubeconfigMissing))
	n.Now(n.tokensAre(1, 1))
	n.Must(run.Finish(t.Context(), west))
	n.Eventually(n.tokensAre(1, 0))
}
