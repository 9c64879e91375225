//go:build e2e && linux

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"codeberg.org/mvdkleijn/forgejo-sdk/forgejo/v3"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

// giteaUser owns every repository.
const giteaUser = "team"

// gitea is the git provider. Its client is the one that PaC uses for Gitea and Forgejo alike.
type gitea struct {
	*forgejo.Client
	process *rig.Process
	token   string
}

func (e *environment) startGitea(ctx context.Context) error {
	dir := filepath.Join(scratch, "gitea")
	err := expandFiles("testdata/gitea", dir, map[string]string{
		"DIR": dir, "HOST": giteaHost, "URL": giteaURL, "WEBHOOK_HOSTS": networks[e.Hub.Name].pods.String(),
	})
	if err != nil {
		return err
	}
	config := "--config=" + filepath.Join(dir, "app.ini")
	if e.gitea.process, err = e.StartProcess("gitea", []string{"USER=root"}, e.tools[tool.Gitea], "web", config); err != nil {
		return err
	}
	if err := e.gitea.process.Await(ctx, rig.Answers(giteaURL+"/api/healthz")); err != nil {
		return err
	}
	admin := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, e.tools[tool.Gitea], append([]string{config, "admin", "user"}, args...)...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "USER=root"}
		return output(cmd)
	}
	if _, err := admin("create", "--username="+giteaUser, "--email="+giteaUser+"@example.com", "--password="+rand.Text(), "--must-change-password=false"); err != nil {
		return err
	}
	printed, err := admin("generate-access-token", "--username="+giteaUser, "--scopes=all", "--raw")
	if err != nil {
		return err
	}
	// A warning about running as root comes first.
	e.gitea.token = printed[strings.LastIndex(printed, "\n")+1:]
	e.gitea.Client, err = forgejo.NewClient(giteaURL, forgejo.SetToken(e.gitea.token))
	return err
}

// clonedBy returns the address of everyone to whom Gitea has served the repository's objects.
func (g *gitea) clonedBy(repository string) []netip.Addr {
	served := regexp.MustCompile(fmt.Sprintf(`access ([\d.]+) POST /%s/%s(?:\.git)?/git-upload-pack 200`, giteaUser, regexp.QuoteMeta(repository)))
	var addresses []netip.Addr
	for _, match := range served.FindAllStringSubmatch(g.process.Log(), -1) {
		addresses = append(addresses, netip.MustParseAddr(match[1]))
	}
	return addresses
}
