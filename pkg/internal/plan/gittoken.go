package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// providerTokenKey is where Pipelines-as-Code looks in a Repository's Secret if the Repository names no key.
const providerTokenKey = "provider.token"

// Git is what minting a token needs of a Repository.
type Git struct {
	// Repo is zero if spec.url cannot be read. BadURL then says why.
	Repo   gittoken.Repo
	BadURL string

	Namespace string
	Created   time.Time
	// Secret and Key hold the Repository's own provider token, if it has one.
	Secret, Key string
	// Scope is github_app_token_scope_repos.
	Scope []string
}

func gitOf(repo *pacv1alpha1.Repository) Git {
	git := Git{Namespace: repo.Namespace, Created: repo.CreationTimestamp.Time}
	var err error
	if git.Repo, err = gittoken.ParseRepo(repo.Spec.URL); err != nil {
		git.BadURL = err.Error()
	}
	if secret := ptr.Deref(repo.Spec.GitProvider, pacv1alpha1.GitProvider{}).Secret; secret != nil {
		git.Secret, git.Key = secret.Name, cmp.Or(secret.Key, providerTokenKey)
	}
	git.Scope = ptr.Deref(repo.Spec.Settings, pacv1alpha1.Settings{}).GithubAppTokenScopeRepos
	return git
}

// GitToken gives the token that a Repository's runs get in place of the hub's, or the reason why they get
// neither. Both are zero if they get the hub's.
func (s Snapshot) GitToken(repository string, fork bool) (*gittoken.Request, message.Message) {
	asker, edited := s.PolicyFor(repository).StrictestGitToken(), s.Settings.BadEdit.StrictestGitToken()
	if edited.GitToken <= asker.GitToken {
		return s.gitTokenFor(asker, repository, fork)
	}
	request, refusal := s.gitTokenFor(edited, repository, fork)
	if !refusal.IsZero() {
		// The part of the edit that could not be read may have permitted it.
		refusal = message.New(syncer.ReasonSettingsInvalid,
			"An edit of ConfigMap %q sets git-token, and cannot be read.", syncer.SettingsConfigMap).
			WithFix("Correct it. The events on that ConfigMap name the fault.")
	}
	return request, refusal
}

func (s Snapshot) gitTokenFor(asker policy.Layer, repository string, fork bool) (*gittoken.Request, message.Message) {
	allowed := s.Namespace.GitTokenRepos
	for _, layer := range s.Settings.Fleet {
		allowed = slices.Concat(allowed, layer.GitTokenRepos)
	}
	i := slices.IndexFunc(s.Repositories, func(r *Repository) bool { return r.Name == repository })
	// A Repository that has gone may have been the one to ask.
	mayHaveAsked := i < 0 && repository != "" && len(allowed) > 0
	switch {
	case asker.GitToken == gittoken.Unreadable:
		return nil, asker.Doubts[syncer.AnnotationGitToken]
	case asker.GitToken == gittoken.Copy && !mayHaveAsked:
		return nil, message.Message{}
	case i < 0:
		return nil, message.New(syncer.ReasonGitTokenNotAllowed,
			"The run has no Repository on the hub to say what a git token may reach.").
			WithFix("Start the run through Pipelines-as-Code, and keep its Repository until it ends.")
	}
	repo := s.Repositories[i]
	request := &gittoken.Request{Repo: repo.Git.Repo, ReadOnly: fork || asker.GitToken == gittoken.ReadOnly, Allowed: allowed}
	if refusal := cmp.Or(s.chooseProvider(request, repo, asker), s.permitRepo(request, repo)); !refusal.IsZero() {
		return nil, refusal
	}
	if !request.ReadOnly {
		request.Extra = s.extraRepos(repo)
	}
	return request, message.Message{}
}

// chooseProvider completes the request, or says why its host cannot answer it.
func (s Snapshot) chooseProvider(request *gittoken.Request, repo *Repository, asker policy.Layer) message.Message {
	unsupported := func(format string, args ...any) message.Message {
		return message.New(syncer.ReasonGitTokenUnsupported, "%s asks for a %s git token, but %s.",
			asker.Holder, asker.GitToken, fmt.Sprintf(format, args...))
	}
	host, listed := s.Settings.GitHosts.Find(request.Repo.Host)
	request.Host, request.Credential = host, host.App
	switch {
	case request.Repo.Host == "":
		why := cmp.Or(repo.Git.BadURL, "it is not known")
		return unsupported("spec.url of %s cannot be used: %s", repo.Layer.Holder, why).WithFix("Correct it.")
	case !listed:
		return unsupported("%s is not in %s", request.Repo.Host, gittoken.KeyHosts).
			WithFix("If it is GitHub or GitLab, add it there in ConfigMap %q. "+
				"No other provider can mint one, so with those use copy.", syncer.SettingsConfigMap)
	case host.Provider == gittoken.GitHub && request.Repo.InSubgroup():
		return unsupported("spec.url of %s has more than an owner and a repository", repo.Layer.Holder).WithFix("Correct it.")
	case host.Provider == gittoken.GitHub:
	case !request.ReadOnly:
		return unsupported("GitLab has no short-lived token that can write").WithFix("Use read-only or copy.")
	case repo.Git.Secret == "":
		return unsupported("%s has no token of its own to make one with", repo.Layer.Holder).
			WithFix("Set its spec.git_provider.secret.")
	default:
		request.Credential = types.NamespacedName{Namespace: repo.Git.Namespace, Name: repo.Git.Secret}
		request.Key = repo.Git.Key
	}
	return message.Message{}
}

// permitRepo keeps a tenant from minting for another's code.
func (s Snapshot) permitRepo(request *gittoken.Request, repo *Repository) message.Message {
	switch {
	case !request.Allowed.Match(request.Repo):
		remedy := s.Namespace.Remedy(syncer.AnnotationGitTokenRepos, policy.List(s.Namespace.GitTokenRepos),
			request.Repo.String())
		return message.New(syncer.ReasonGitTokenNotAllowed, "This namespace may not have git tokens minted for %s.",
			request.Repo).
			WithFix("%s", toPermit([]string{remedy}))
	case s.hasElder(repo):
		return message.New(syncer.ReasonGitTokenNotAllowed, "An older Repository than %s has the URL of %s.",
			message.Quote(repo.Name), request.Repo).
			WithFix("Delete one of the two. `kubectl get repositories -A` shows both.")
	}
	return message.Message{}
}

// hasElder reports whether Pipelines-as-Code would give the events of a Repository's URL to another.
func (s Snapshot) hasElder(repo *Repository) bool {
	rivals := s.Repositories
	if s.RepositoriesAt != nil {
		rivals = s.RepositoriesAt(repo.Git.Repo)
	}
	return slices.ContainsFunc(rivals, func(rival *Repository) bool {
		order := cmp.Or(rival.Git.Created.Compare(repo.Git.Created),
			cmp.Compare(rival.Name, repo.Name), cmp.Compare(rival.Git.Namespace, repo.Git.Namespace))
		return rival.Git.Repo.Same(repo.Git.Repo) && order < 0
	})
}

// extraRepos matches a Repository's scope as Pipelines-as-Code does: against the Repositories of its namespace.
func (s Snapshot) extraRepos(repo *Repository) (paths []string) {
	for _, other := range s.Repositories {
		at := other.Git.Repo
		if at.Host == repo.Git.Repo.Host && at != repo.Git.Repo && gittoken.MatchAny(repo.Git.Scope, at.Path) &&
			!s.hasElder(other) {
			paths = append(paths, at.Path)
		}
	}
	return paths
}

// judgeGitToken has the last word on a run's git-auth Secret. Once a token is asked for, no verdict grants the hub's version.
func (p *planner) judgeGitToken(item *Item, n *need) {
	// A run whose annotation has been removed could still mount its Secret by name.
	unnamed := !n.gitAuth && item.Kind == object.Secret && n.source != nil && n.source.isGitAuth() &&
		n.source.ownedBy(p.run.UID)
	if !n.gitAuth && !unnamed || !item.Permitted() {
		return
	}
	request, refusal := p.snapshot.GitToken(p.run.Repository, p.run.Fork)
	if request == nil && refusal.IsZero() {
		return
	}
	item.Minted, item.Version = true, gittoken.Unminted
	// What such a Repository's spec says is not known, and doubt has the verdict.
	if slices.ContainsFunc(p.snapshot.Repositories, func(r *Repository) bool {
		return r.Name == p.run.Repository && !r.Undecodable.IsZero()
	}) {
		return
	}
	if unnamed && refusal.IsZero() {
		refusal = message.New(syncer.ReasonGitTokenNotAllowed,
			"Only the Secret that the run's git-auth annotation names can get a minted token.").
			WithFix("Start the run again through Pipelines-as-Code.")
	}
	switch {
	case refusal.IsZero():
		item.Token = request
	case refusal.Reason == syncer.ReasonSettingsInvalid:
		item.Verdict, item.Version = Unknown, ""
		item.Message = refusal.Prefix("%s is neither delivered nor withdrawn.", item.ID)
	default:
		item.Verdict, item.Version, item.Message = Refuse, "", refusal.Prefix("%s stays on the hub.", item.ID)
	}
}

// getsToken reports whether a token is asked for in place of an object that the run could otherwise have.
func (p *planner) getsToken(id object.ID, n *need) bool {
	item := Item{ID: id, Verdict: Deliver}
	p.judgeGitToken(&item, n)
	return item.Minted
}
