package githost

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cgi" //nolint:gosec // The fault that this warns of was in Go 1.6.
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// AddRepos makes private repositories with one commit each. Call it once, before Listen.
func (h *Host) AddRepos(t testing.TB, repos ...string) {
	t.Helper()
	h.root = t.TempDir()
	seed := Client{home: t.TempDir()}
	commands := [][]string{{"init", "-q", "-b", "main", "seed"},
		{"-C", "seed", "commit", "-q", "--allow-empty", "-m", "Start"}}
	for _, repo := range repos {
		commands = append(commands, []string{"clone", "-q", "--bare", "seed", filepath.Join(h.root, repo)})
	}
	for _, args := range commands {
		if err := seed.git(t.Context(), args...); err != nil {
			t.Fatal(err)
		}
	}
}

// serveGit hides a repository that the token does not reach, as both providers do.
func (h *Host) serveGit(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	var token Token
	h.mu.Lock()
	if found := h.validToken(password); found != nil {
		token = *found
	}
	h.mu.Unlock()
	reaches := slices.ContainsFunc(token.Repos, func(repo string) bool { return strings.HasPrefix(r.URL.Path, "/"+repo+"/") })
	program, err := exec.LookPath("git")
	switch {
	case token.Value == "" || token.User != "" && token.User != user:
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "Invalid username or token.", http.StatusUnauthorized)
	case !reaches || !token.Read:
		http.Error(w, "Repository not found.", http.StatusNotFound)
	case strings.Contains(r.URL.String(), "git-receive-pack") && !token.Write:
		http.Error(w, "Write access to repository not granted.", http.StatusForbidden)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		env := []string{"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=git", "GIT_CONFIG_NOSYSTEM=1"}
		(&cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: env}).ServeHTTP(w, r)
	}
}

// Client is real git, which knows nothing but a git-auth Secret.
type Client struct{ home string }

// NewClient puts the Secret's files in a new home, as the task git-clone does.
func NewClient(t testing.TB, secret map[string][]byte) Client {
	t.Helper()
	c := Client{home: t.TempDir()}
	for _, name := range []string{".gitconfig", ".git-credentials"} {
		if err := os.WriteFile(filepath.Join(c.home, name), secret[name], 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// Clone clones a repository, in place of any earlier clone.
func (c Client) Clone(ctx context.Context, url string) error {
	if err := os.RemoveAll(filepath.Join(c.home, "work")); err != nil {
		return err
	}
	return c.git(ctx, "clone", "-q", url, "work")
}

// Push pushes the clone to a new branch.
func (c Client) Push(ctx context.Context, branch string) error {
	return c.git(ctx, "-C", "work", "push", "-q", "origin", "HEAD:refs/heads/"+branch)
}

func (c Client) git(ctx context.Context, args ...string) error {
	command := exec.CommandContext(ctx, "git",
		append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir = c.home
	command.Env = []string{"HOME=" + c.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return nil
}
