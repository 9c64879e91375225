// Package explain tells what a run gets and why, by asking the controller's own planner.
package explain

import (
	"fmt"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// Report is the answer for one run on a hub, or for all the runs in some files.
type Report struct {
	// Result is the worst severity anywhere in the report.
	Result finding.Severity `json:"result"`
	Runs   []*Run           `json:"runs"`
	// Findings are about the files, not any one run.
	Findings []finding.Finding `json:"findings,omitempty"`
	// Permit has the annotations that would permit the Secrets that runs in files were refused.
	Permit []Permit `json:"permit,omitempty"`
}

// Run is the answer for one run.
type Run struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Source is the file and line of a run that was read from one.
	Source     string `json:"source,omitempty"`
	Repository string `json:"repository,omitempty"`
	Fork       bool   `json:"fork,omitempty"`
	// Place is nil for a run that was read from a file.
	Place *Place `json:"place,omitempty"`

	// Reported is true if the objects are from the run's RunReport, and were not worked out again.
	Reported bool `json:"reported,omitempty"`
	// Tasks are from that report too.
	Tasks []v1alpha1.TaskReport `json:"tasks,omitempty"`

	Result   finding.Severity  `json:"result"`
	Objects  []Object          `json:"objects"`
	Findings []finding.Finding `json:"findings,omitempty"`
	// Events are what the controller has said about the run, oldest first.
	Events []Event `json:"events,omitempty"`
}

// Object is one Secret, ConfigMap, ServiceAccount or definition that a run needs.
type Object struct {
	object.ID
	NamedAt string       `json:"namedAt"`
	Verdict plan.Verdict `json:"verdict"`
	// Blocks says whether a pre-step needs it on the spoke.
	Blocks bool `json:"blocks"`
	// Assumed is true if the hub's object was not seen, and was taken to be there.
	Assumed bool `json:"assumed,omitempty"`
	// Token describes the minted token that the copy holds in place of the hub's data, if it does.
	Token string `json:"token,omitempty"`
	// OnSpoke is empty if the run has no spoke, or that was not read.
	OnSpoke delivery.State `json:"onSpoke,omitempty"`
	// Finding is nil if there is nothing more to say.
	Finding *finding.Finding `json:"finding,omitempty"`
}

func newReport(runs []*Run, findings []finding.Finding) *Report {
	report := &Report{Result: finding.Worst(findings), Runs: runs, Findings: findings}
	for _, run := range runs {
		run.Result = finding.Worst(run.AllFindings())
		report.Result = finding.Worse(report.Result, run.Result)
	}
	return report
}

// AllFindings gives those about the run's objects, then the rest.
func (r *Run) AllFindings() (all []finding.Finding) {
	for _, o := range r.Objects {
		if o.Finding != nil {
			all = append(all, *o.Finding)
		}
	}
	return append(all, r.Findings...)
}

// AllFindings gives those of every run, then those about the files.
func (r *Report) AllFindings() (all []finding.Finding) {
	for _, run := range r.Runs {
		all = append(all, run.AllFindings()...)
	}
	return append(all, r.Findings...)
}

func fromMessage(severity finding.Severity, m message.Message) finding.Finding {
	return finding.Finding{Severity: severity, Reason: m.Reason, Message: m.String()}
}

func (r *Run) add(severity finding.Severity, reason syncer.Reason, message, fix string) {
	r.Findings = append(r.Findings, finding.Finding{Severity: severity, Reason: reason, Message: message, Fix: fix})
}

func (r *Run) addMessages(severity finding.Severity, messages ...message.Message) {
	for _, m := range messages {
		r.Findings = append(r.Findings, fromMessage(severity, m))
	}
}

// maxAlike is the most findings of one reason and severity that are spelt out for one run, or for the files.
const maxAlike = 10

// shorten counts the findings past maxAlike in place of giving them.
func shorten(findings []finding.Finding) (kept []finding.Finding) {
	counts, counters := map[finding.Finding]int{}, map[finding.Finding]int{}
	for _, f := range findings {
		kind := finding.Finding{Severity: f.Severity, Reason: f.Reason}
		counts[kind]++
		if counts[kind] <= maxAlike {
			kept = append(kept, f)
		} else if counts[kind] == maxAlike+1 {
			counters[kind], kept = len(kept), append(kept, kind)
		}
	}
	for kind, i := range counters {
		kept[i].Message = fmt.Sprintf("There are %d more like these.", counts[kind]-maxAlike)
	}
	return kept
}

// knowledge is how much of the hub a plan was made from.
type knowledge struct {
	// wholePolicy is false if some layer was not seen, which might permit more.
	wholePolicy bool
	// tokenPolicy is false unless the Namespace and the settings were seen too, which alone can permit a git token.
	tokenPolicy bool
	seen        func(object.ID) bool
}

// addPlan gives one Object for each item, in the plan's order, as if the spoke had nothing of its own.
func (r *Run) addPlan(p *plan.Plan, known knowledge) {
	r.addMessages(finding.Problem, p.Refusals...)
	r.addMessages(finding.Warning, p.Warnings...)
	r.addMessages(finding.Warning, p.Waits...)
	for _, remark := range p.Remarks {
		if remark.Reason == syncer.ReasonNotInspected {
			r.addMessages(finding.Warning, remark)
		} else {
			r.addMessages(finding.OK, remark)
		}
	}
	r.Objects = make([]Object, len(p.Items))
	for i, item := range p.Items {
		r.Objects[i] = Object{ID: item.ID, NamedAt: item.Where, Verdict: item.Verdict, Blocks: item.Blocks}
		r.Objects[i].Assumed = !known.seen(item.ID)
		r.addToken(&r.Objects[i], item)
		// Nearly every run has the account "default", which needs no remark.
		if item.Verdict != plan.Deliver && item.Message.Reason != syncer.ReasonSpokeOwn {
			r.Objects[i].Finding = new(fromMessage(known.severityOf(item), item.Message))
		}
	}
}

func (k knowledge) severityOf(item plan.Item) finding.Severity {
	switch {
	case item.Verdict == plan.Skip:
		return finding.OK
	case !item.Blocks:
		return finding.Warning
	case !k.wholePolicy && item.Message.Reason == syncer.ReasonNotAllowed, !k.tokenPolicy && refusesToken(item):
		return finding.Unchecked
	default:
		return finding.Problem
	}
}
