package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
)

// need is every way in which one object was named.
type need struct {
	where  string
	source *Source

	gitAuth   bool
	requested bool // by a run annotation or a pre-step
	mounted   bool // by the spec, and not optionally
	optional  bool // by the spec or a finished pre-step, optionally
	listed    bool // by the policy
	linked    bool // by an account that the hub's spec names
	// linkedFromSpoke: by an account that only a spoke's word names. Anyone who edits
	// that spoke could name the richest account, so this permits nothing.
	linkedFromSpoke bool
}

// asked reports whether the run names the object itself, in its spec or in a request.
func (n *need) asked() bool { return n.requested || n.mounted || n.optional }

type planner struct {
	snapshot Snapshot
	run      *Run
	needs    map[object.ID]*need
	// absent are offers of what the hub lacks.
	absent []offer
	// tenant is true if the plan is for no run, but for what lasts between runs.
	tenant   bool
	tooLarge string
	plan     *Plan
}

func (p *planner) need(id object.ID, where string) *need {
	n := p.needs[id]
	if n == nil {
		n = &need{where: where, source: p.snapshot.Sources.Get(id)}
		// One past the limit is enough to refuse the run.
		if len(p.needs) <= MaxObjects {
			p.needs[id] = n
		}
	}
	return n
}

// offer is a name that a list or an account's links give to a run, whether or not the run needs it.
type offer struct {
	id    object.ID
	where string
	mark  func(*need)
}

func (p *planner) offer(o offer) {
	if p.needs[o.id] == nil && p.snapshot.Sources.Get(o.id) == nil {
		p.absent = append(p.absent, o)
		return
	}
	o.mark(p.need(o.id, o.where))
}

// gatherAbsent comes last and takes only the room that is left, so that dead names push no run past the limit.
func (p *planner) gatherAbsent() {
	for _, o := range p.absent {
		if p.needs[o.id] != nil || len(p.needs) < MaxObjects {
			o.mark(p.need(o.id, o.where))
		}
	}
}

func (p *planner) gatherRun(requests []refs.Ref) {
	switch name := p.run.GitAuth; {
	case name == "":
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		p.plan.Refusals = append(p.plan.Refusals, message.New(syncer.ReasonInvalidRequest,
			"%s on the PipelineRun is %s, which is not a Secret's name.", keys.GitAuthSecret, message.Quote(name)).
			WithFix("Correct or remove it."))
	default:
		p.need(object.ID{Kind: object.Secret, Name: name}, "annotation "+keys.GitAuthSecret).gitAuth = true
	}
	for _, id := range p.run.Request.Objects {
		p.need(id, "the PipelineRun's annotations").requested = true
	}
	for _, ref := range requests {
		n := p.need(ref.ID, ref.Where)
		n.requested = n.requested || !ref.Optional
		n.optional = n.optional || ref.Optional
	}
	p.gatherSpec(&p.run.Spec, true)
	if p.run.Resolved != nil {
		p.gatherSpec(p.run.Resolved, false)
	}
}

func (p *planner) gatherSpec(found *refs.Found, onHub bool) {
	p.tooLarge = cmp.Or(p.tooLarge, found.TooLarge)
	for _, ref := range found.Refs {
		n := p.need(ref.ID, ref.Where)
		n.mounted = n.mounted || !ref.Optional
		n.optional = n.optional || ref.Optional
		if ref.Kind != object.ServiceAccount || n.source == nil || n.source.Denied {
			continue
		}
		for _, link := range n.source.Links {
			p.offer(offer{object.ID{Kind: object.Secret, Name: link.Name}, "linked on " + ref.String(), func(secret *need) {
				secret.linked = secret.linked || onHub
				secret.linkedFromSpoke = secret.linkedFromSpoke || !onHub
			}})
		}
	}
}

func (p *planner) gatherListed() {
	for _, layer := range p.plan.Policy {
		for _, kind := range []object.Kind{object.Secret, object.ConfigMap} {
			list := layer.Listed(kind)
			names := list.Names()
			if list.HasGlob() {
				for _, source := range p.snapshot.Sources.List(kind) {
					// Other runs' git-auth Secrets come and go by the thousand, and no glob means them.
					if (kind != object.Secret || !source.isGitAuth()) && list.Matches(source.Name) {
						names = append(names, source.Name)
					}
				}
			}
			for _, name := range names {
				p.offer(offer{object.ID{Kind: kind, Name: name}, "listed on " + layer.Holder, func(n *need) { n.listed = true }})
			}
		}
	}
}

// remark tells what the hub cannot see.
func (p *planner) remark() {
	found := cmp.Or(p.run.Resolved, &p.run.Spec)
	for _, unknown := range found.Unknown {
		if unknown.Invalid {
			p.plan.Warnings = append(p.plan.Warnings, message.New(syncer.ReasonInvalidRequest,
				"The %s at %s has a name that no object can have: %s.", unknown.Kind, unknown.Where, message.Quote(unknown.Expression)).
				WithFix("Correct the run's spec."))
			continue
		}
		p.plan.Warnings = append(p.plan.Warnings, message.New(syncer.ReasonNameUnknown,
			"The %s at %s is named %s, which cannot be known before the run.", unknown.Kind, unknown.Where, message.Quote(unknown.Expression)).
			WithFix("List it on the Repository, or ask for it in a pre-step."))
	}
	var parts []string
	if found.Uninspected > 0 {
		parts = append(parts, fmt.Sprintf("Tasks not inspected, because they are defined elsewhere: %d. List what they mount in %s or %s.",
			found.Uninspected, syncer.AnnotationSecrets, syncer.AnnotationConfigMaps))
	}
	if len(found.Needs) > 0 {
		parts = append(parts, "The spoke must have these, which are never copied: "+strings.Join(found.Needs, ", ")+".")
	}
	if len(parts) > 0 {
		p.plan.Remarks = append(p.plan.Remarks, message.Message{Reason: syncer.ReasonNotInspected, Text: strings.Join(parts, " ")})
	}
}
