package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
)

var listThem = fmt.Sprintf("List what they mount in %s or %s.", syncer.AnnotationSecrets, syncer.AnnotationConfigMaps)

// remark tells what the hub cannot see, or cannot supply.
func (p *planner) remark() {
	followed, found := p.run.Followed, p.run.Found()
	p.plan.Found = found
	p.warnOfUnknown(found.Unknown)
	if followed != nil && followed.Pending {
		var places []string
		for _, gap := range followed.Gaps {
			if gap.Pending {
				places = append(places, gap.Place())
			}
		}
		p.plan.Waits = append(p.plan.Waits, message.New(syncer.ReasonDelivering,
			"The hub is resolving %s.", message.Enumerate(places)).
			WithFix("The run goes on after %s at the latest.", settings.KeyResolveTimeout))
		return
	}

	var parts []string
	if followed != nil {
		parts = p.tellOfGaps(followed.Gaps)
	}
	if found != followed && found.Uninspected > 0 {
		parts = append(parts, fmt.Sprintf("Tasks not inspected, because they are defined elsewhere: %d.", found.Uninspected))
	}
	if len(parts) > 0 {
		parts = append(parts, listThem)
	}
	add := func(lead string, names []string) {
		if len(names) > 0 {
			parts = append(parts, lead+": "+strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")+".")
		}
	}
	add("The spoke must have these, which are never copied", slices.DeleteFunc(slices.Clone(found.Needs), func(need string) bool {
		return slices.ContainsFunc(p.run.Checked, func(id object.ID) bool { return id.String() == need })
	}))
	add("The spoke must have these, which the roles in use do not let us copy", p.uncopied)
	var foreign []string
	for _, f := range found.Foreign {
		if (!p.run.Supplied || f.Asker == "") && !f.In(p.run.Namespace) {
			foreign = append(foreign, f.Describe())
		}
	}
	add("The spoke must have these, since only a held run gets them from the hub", foreign)
	if len(parts) > 0 {
		p.plan.Remarks = append(p.plan.Remarks,
			message.Message{Reason: syncer.ReasonNotInspected, Text: strings.Join(parts, " ")})
	}
}

func (p *planner) warnOfUnknown(unknowns []refs.Unknown) {
	for _, unknown := range unknowns {
		name := message.Quote(unknown.Expression)
		warning := message.New(syncer.ReasonNameUnknown,
			"The %s at %s is named %s, which cannot be known before the run.", unknown.Kind, unknown.Where, name).
			WithFix("List it on the Repository, or ask for it in a pre-step.")
		if unknown.Invalid {
			warning = message.New(syncer.ReasonInvalidRequest,
				"The %s at %s has a name that no object can have: %s.", unknown.Kind, unknown.Where, name).
				WithFix("Correct the run's spec.")
		}
		p.plan.Warnings = append(p.plan.Warnings, warning)
	}
}

// tellOfGaps warns of the definitions that should have been inspected, and gives a sentence for each cause of the rest.
func (p *planner) tellOfGaps(gaps []refs.Gap) (sentences []string) {
	var causes []refs.Answer
	places := map[refs.Answer][]string{}
	for _, gap := range gaps {
		if places[gap.Answer] == nil {
			causes = append(causes, gap.Answer)
		}
		places[gap.Answer] = append(places[gap.Answer], gap.Place())
	}
	var failures []message.Message
	for _, cause := range causes {
		told := message.New(syncer.ReasonNotInspected, "Not inspected, because %s: %s.", cause.Why,
			message.Enumerate(places[cause]))
		if cause.Failed {
			failures = append(failures, told)
		} else {
			sentences = append(sentences, told.Text)
		}
	}
	if len(failures) > 0 {
		p.plan.Warnings = append(p.plan.Warnings, message.Join(failures).WithFix("The run goes on. %s", listThem))
	}
	return sentences
}

// open reports whether a definition that was not seen this time may have been before, as after a restart.
func (i Inspection) open() bool {
	unseen := func(gap refs.Gap) bool { return gap.Failed || gap.Pending }
	return i.Partial || i.Followed != nil && slices.ContainsFunc(i.Followed.Gaps, unseen)
}
