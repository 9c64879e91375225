package doctor

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gitprovider"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// gitTokens checks each of git-hosts, and each Repository that asks for a token. It mints none.
func (d *doctor) gitTokens(ctx context.Context, c *check) string {
	if !d.settingsKnown {
		return ""
	}
	providers, hosts := gitprovider.New(d.Read, http.DefaultTransport), d.settings.GitHosts
	ctx, cancel := context.WithTimeout(ctx, d.SpokeTimeout)
	defer cancel()
	answers := make([]error, len(hosts))
	var checking sync.WaitGroup
	for i, host := range hosts {
		checking.Go(func() { answers[i] = providers.Check(ctx, host) })
	}
	checking.Wait()
	for i, host := range hosts {
		c.addHost(host, answers[i])
	}
	d.refusedTokens(c)
	return ""
}

func (c *check) addHost(host gittoken.Host, err error) {
	switch m := message.Of(err); {
	case err == nil && host.Provider == gittoken.GitHub:
		c.add(finding.OK, "", fmt.Sprintf("%s accepts the App in Secret %q.", host.Name, host.App), "")
	case err == nil:
		c.add(finding.OK, "", host.Name+" answers as GitLab does.", "")
	case m.Reason == syncer.ReasonHubUnreadable:
		c.add(finding.Unchecked, "", fmt.Sprintf("You cannot get Secret %q, so %s was not checked.", host.App, host.Name),
			"Run doctor as an administrator of the hub.")
	// The controller goes another way, and may trust other certificates.
	case m.IsZero(), gitprovider.OutOfReach(err), m.Reason == syncer.ReasonGitProviderThrottled:
		c.addMessage(finding.Unchecked, m.Prefix("%s could not be checked from this machine.", host.Name))
	default:
		c.addMessage(finding.Problem, m)
	}
}

// refusedTokens asks the controller's own planner about each Repository in a namespace that has been read.
func (d *doctor) refusedTokens(c *check) {
	const most = 10
	inNamespace, atURL := map[string][]*plan.Repository{}, map[string][]*plan.Repository{}
	for _, repo := range d.repos {
		inNamespace[repo.Git.Namespace] = append(inNamespace[repo.Git.Namespace], repo)
		atURL[repo.Git.Repo.String()] = append(atURL[repo.Git.Repo.String()], repo)
	}
	refused := 0
	for _, repo := range d.repos {
		namespace := repo.Git.Namespace
		layer, read := d.namespaceLayers[namespace]
		snapshot := plan.Snapshot{
			Settings: d.settings, Namespace: layer, Repositories: inNamespace[namespace],
			RepositoriesAt: func(at gittoken.Repo) []*plan.Repository { return atURL[at.String()] },
		}
		if _, refusal := snapshot.GitToken(repo.Name, false); read && !refusal.IsZero() {
			if refused++; refused <= most {
				c.addMessage(finding.Problem,
					refusal.Prefix("The runs of Repository %q in namespace %q get no git token.", repo.Name, namespace))
			}
		}
	}
	if refused > most {
		c.problem("", fmt.Sprintf("The runs of %d more Repositories get no git token.", refused-most),
			"Correct these, and run doctor again.")
	}
}
