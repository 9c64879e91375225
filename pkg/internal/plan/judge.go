package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/settings"
)

var (
	// rootCA is published into every namespace by each cluster for itself.
	rootCA = object.ID{Kind: object.ConfigMap, Name: "kube-root-ca.crt"}
	// defaultAccount is made in every namespace by each cluster for itself.
	defaultAccount = object.ID{Kind: object.ServiceAccount, Name: "default"}
)

func (p *planner) judge(id object.ID, n *need) Item {
	item := Item{ID: id, Where: n.where, GitAuth: n.gitAuth}
	onHub := n.source != nil
	asked := n.requested || n.mounted && onHub
	offered := onHub && (n.listed || n.linked)
	// PaC names a git-auth Secret even where it makes none.
	mentioned := p.run.Spec.MentionsGitAuth || n.mounted
	gitAuth := n.gitAuth && (mentioned || !p.hub.Settings.GitAuthRequireMention)

	refusal, refused := p.refusal(id, n)
	switch {
	case id == rootCA || id == defaultAccount && !p.hasLinks(n.source):
		item.Verdict = Skip
		item.Note = object.Notef(syncer.ReasonSpokeOwn, "%s is not copied: every cluster makes its own.", id)
		return item
	case refused:
		// What the hub offered and then kept back, the run never asked for, so it
		// blocks nothing. Otherwise fork-secrets would fail every fork.
		item.Verdict, item.Note, offered = Refuse, refusal, false
		if unasked := !gitAuth && !n.requested && !n.mounted && !n.optional; unasked && (n.gitAuth || onHub && n.source.Token) {
			item.Verdict = Skip
		}
	case p.plan.Barred != nil:
		item.Verdict = Refuse
		item.Note = object.Notef(p.plan.Barred.Reason, "%s stays on the hub: %s", id, p.plan.Barred.Message)
	case !onHub:
		item.Verdict = Missing
		item.Note = object.Notef(syncer.ReasonSourceMissing, "%s (%s) is not on the hub. Create it in the run's namespace there.", id, n.where)
	default:
		item.Verdict, item.Version = Deliver, n.source.Version
	}
	item.Blocks = asked || offered || gitAuth
	item.BlocksHold = asked || offered || gitAuth && (mentioned || item.Verdict == Deliver)
	return item
}

// hasLinks reports whether an account links anything but its own tokens.
func (p *planner) hasLinks(account *Source) bool {
	return account != nil && slices.ContainsFunc(account.Links, func(link object.Link) bool {
		secret := p.hub.Sources.Get(object.ID{Kind: object.Secret, Name: link.Name})
		return secret == nil || !secret.Token
	})
}

// refusal says why the object may not leave the hub for this run, and how to permit it.
func (p *planner) refusal(id object.ID, n *need) (object.Note, bool) {
	if n.source != nil && n.source.Denied {
		return object.Notef(syncer.ReasonDenied, "%s stays on the hub because of its annotation %s. Remove that, or give the spoke its own.", id, syncer.AnnotationDeny), true
	}
	if id.Kind != object.Secret {
		return object.Note{}, false
	}
	if why := p.never(id.Name, n); why != "" {
		return object.Notef(syncer.ReasonNeverDelivered, "%s is never delivered: %s.", id, why), true
	}
	tightened := p.tightened(n)
	if n.gitAuth && tightened == "" {
		return object.Note{}, false
	}
	layers := p.plan.Policy
	linked := n.linked && !p.hub.Settings.AccountsRequireAllow
	if !linked && !layers.Lists(id) && !layers.Allows(id.Name) {
		return object.Notef(syncer.ReasonNotAllowed, "%s (%s) is not permitted%s. To permit it, %s.",
			id, n.where, tightened, setting(syncer.AnnotationAllowSecrets, layers[0].Holder, layers[0].AllowSecrets, id.Name)), true
	}
	if layer, barred := layers.BarsFork(id.Name); barred && p.run.Fork {
		return object.Notef(syncer.ReasonForkNotAllowed, "%s is kept from pull requests from forks. To permit it, %s.",
			id, setting(syncer.AnnotationForkSecrets, layer.Holder, *layer.ForkSecrets, id.Name)), true
	}
	return object.Note{}, false
}

// tightened names the setting, if any, that takes away what the Secret would get by default.
func (p *planner) tightened(n *need) string {
	s := p.hub.Settings
	switch {
	case n.gitAuth && s.GitAuthRequirePaC && n.source != nil && !n.source.MadeByPaC:
		return ": Pipelines-as-Code did not make it, and " + settings.KeyGitAuthRequirePaC + " is on"
	case n.gitAuth && s.GitAuthRequireMention && !p.run.Spec.MentionsGitAuth:
		return ": the run's spec does not name it, and " + settings.KeyGitAuthRequireMention + " is on"
	case !n.gitAuth && n.linked && s.AccountsRequireAllow:
		return ": " + settings.KeyAccountsRequireAllow + " is on"
	case !n.gitAuth && n.linkedFromSpoke:
		return ": only the resolved pipeline names that account"
	}
	return ""
}

func (p *planner) never(name string, n *need) string {
	if slices.Contains(p.hub.Kubeconfigs, name) {
		return "it is a spoke's kubeconfig. Give the run a credential of its own"
	}
	for _, repo := range p.hub.Repositories {
		if slices.Contains(repo.Guarded, name) {
			return fmt.Sprintf("it is a credential of %s itself. To let it go all the same, %s",
				repo.Layer.Holder, setting(syncer.AnnotationAllowSecrets, repo.Layer.Holder, repo.Layer.AllowSecrets, name))
		}
	}
	source := n.source
	switch {
	case source == nil:
	case source.Token:
		return "it is a ServiceAccount's token, or made from one. Use the spoke's own"
	case slices.Contains(source.Runs, p.run.UID):
	// PaC sets the owner a moment after it makes the Secret, so having none proves nothing.
	case n.gitAuth && len(source.Runs) > 0, !n.gitAuth && source.MadeByPaC:
		return "it is another PipelineRun's git-auth Secret. Start the run again through Pipelines-as-Code"
	}
	return ""
}

// setting spells out the annotation that adds a name to a list.
func setting(key, holder string, list policy.List, name string) string {
	const most = 8
	if len(list) > most {
		return fmt.Sprintf("add %q to %s on %s", name, key, holder)
	}
	return fmt.Sprintf("set %s: %q on %s", key, strings.Join(append(slices.Clone(list), name), ", "), holder)
}
