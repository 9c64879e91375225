//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"codeberg.org/mvdkleijn/forgejo-sdk/forgejo/v3"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// providerSecret holds what PaC needs to talk to Gitea. It must never leave the hub.
const providerSecret = "gitea"

// checkout is a private repository in Gitea, and a developer's copy of it.
type checkout struct {
	t              *testing.T
	name, url, dir string
}

func newCheckout(t *testing.T, name string) *checkout {
	t.Helper()
	created, _, err := world.gitea.CreateRepo(forgejo.CreateRepoOption{Name: name, Private: true, DefaultBranch: "main"})
	fixture.Must(t, err)
	c := &checkout{t: t, name: name, url: created.HTMLURL, dir: t.TempDir()}
	c.git("init", "--initial-branch=main")
	return c
}

// push commits the files and pushes them to a branch. It returns the commit.
func (c *checkout) push(branch string, files map[string]string) string {
	c.t.Helper()
	for path, content := range files {
		fixture.Must(c.t, writeFile(filepath.Join(c.dir, path), content))
	}
	c.git("add", ".")
	c.git("-c", "user.name="+giteaUser, "-c", "user.email="+giteaUser+"@example.com", "commit", "--message=Change "+c.name)
	login := base64.StdEncoding.EncodeToString([]byte(giteaUser + ":" + world.gitea.token))
	c.git("-c", "http.extraHeader=Authorization: Basic "+login, "push", c.url, "HEAD:refs/heads/"+branch)
	return c.git("rev-parse", "HEAD")
}

func (c *checkout) git(args ...string) string {
	c.t.Helper()
	out, err := c.tryGit(args...)
	fixture.Must(c.t, err)
	return out
}

// tryGit runs git with none of the caller's settings or credentials.
func (c *checkout) tryGit(args ...string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), "git", args...)
	cmd.Dir = c.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C"}
	return output(cmd)
}

// project is a checkout that PaC serves, in a namespace of the same name on both clusters.
type project struct {
	*checkout
	spoke history
}

// newProject follows PaC's set-up for a webhook provider. The annotations go on the Repository.
func newProject(t *testing.T, name string, annotations map[string]string) *project {
	t.Helper()
	p := &project{checkout: newCheckout(t, name)}
	fixture.Must(t, world.Tenant(t.Context(), name))
	p.spoke.record(t, world.spoke, name)

	webhookSecret := rand.Text()
	p.createSecret(providerSecret, map[string]string{"token": world.gitea.token, "webhook": webhookSecret})
	repository := &pacv1alpha1.Repository{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Spec: pacv1alpha1.RepositorySpec{URL: p.url, GitProvider: &pacv1alpha1.GitProvider{
			Type: "gitea", URL: giteaURL,
			Secret:        &pacv1alpha1.Secret{Name: providerSecret, Key: "token"},
			WebhookSecret: &pacv1alpha1.Secret{Name: providerSecret, Key: "webhook"},
		}},
	}
	_, err := world.Hub.PaC.PipelinesascodeV1alpha1().Repositories(name).Create(t.Context(), repository, metav1.CreateOptions{})
	fixture.Must(t, err)

	p.push("main", map[string]string{"README.md": name})
	p.awaitBranch("main")
	_, _, err = world.gitea.CreateRepoHook(giteaUser, name, forgejo.CreateHookOption{
		Type: forgejo.HookTypeGitea, Active: true, Events: []string{"push", "pull_request"},
		Config: map[string]string{"url": world.pacURL, "content_type": "json", "secret": webhookSecret},
	})
	fixture.Must(t, err)
	return p
}

// awaitBranch allows for Gitea, which takes a push in only after it has answered.
func (p *project) awaitBranch(branch string) {
	p.t.Helper()
	p.eventually(func(context.Context) error {
		_, _, err := world.gitea.GetRepoBranch(giteaUser, p.name, branch)
		return err
	})
}

func (p *project) createSecret(name string, data map[string]string) {
	p.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	_, err := world.Hub.Kube.CoreV1().Secrets(p.name).Create(p.t.Context(), secret, metav1.CreateOptions{})
	fixture.Must(p.t, err)
}

// useHold points the spoke's LocalQueue at the ClusterQueue in examples/multikueue-hold.yaml.
func (p *project) useHold() {
	p.t.Helper()
	ctx, queues := p.t.Context(), world.spoke.Kueue.KueueV1beta2().LocalQueues(p.name)
	fixture.Must(p.t, world.spoke.Apply(ctx, "", "examples/multikueue-hold.yaml"))
	queue, err := queues.Get(ctx, rig.Queue, metav1.GetOptions{})
	fixture.Must(p.t, err)
	fixture.Must(p.t, queues.Delete(ctx, rig.Queue, metav1.DeleteOptions{}))
	queue.ObjectMeta = metav1.ObjectMeta{Name: rig.Queue}
	queue.Spec.ClusterQueue = rig.HeldQueue
	p.eventually(func(ctx context.Context) error {
		_, err := queues.Create(ctx, queue, metav1.CreateOptions{})
		return err
	})
}

// status is the mark that Gitea shows beside a commit.
func (p *project) status(commit string) (forgejo.StatusState, error) {
	combined, _, err := world.gitea.GetCombinedStatus(giteaUser, p.name, commit)
	if err != nil {
		return "", err
	}
	if len(combined.Statuses) == 0 {
		return "", fmt.Errorf("PaC has given commit %s no status", commit)
	}
	return combined.State, nil
}

func (p *project) eventually(check func(context.Context) error) {
	p.t.Helper()
	fixture.Must(p.t, rig.Eventually(p.t.Context(), patience, check))
}
