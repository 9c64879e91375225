// Package finding is what `kubectl syncer` has to say about one thing, and how much it matters.
package finding

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// Severity says what a finding means for runs.
type Severity string

// The severities.
const (
	// OK: the check passed, or this is only a remark.
	OK Severity = "OK"
	// Warning: runs are served, but something is likely a mistake or soon will be.
	Warning Severity = "Warning"
	// Unchecked: the check could not be made.
	Unchecked Severity = "Unchecked"
	// Problem: some run is not served.
	Problem Severity = "Problem"
)

// Severities are in rising order.
var Severities = []Severity{OK, Warning, Unchecked, Problem}

// Worse gives the worse of two severities.
func Worse(a, b Severity) Severity {
	return Severities[max(0, slices.Index(Severities, a), slices.Index(Severities, b))]
}

// Finding is one thing to tell.
type Finding struct {
	Severity Severity      `json:"severity"`
	Reason   syncer.Reason `json:"reason,omitempty"`
	Message  string        `json:"message"`
	// Fix is empty if there is nothing to fix, or if Message is the controller's and holds the remedy.
	Fix string `json:"fix,omitempty"`
}

// Reported passes on a condition of a Spoke.
func Reported(condition *metav1.Condition) message.Message {
	return message.New(syncer.Reason(condition.Reason), "The controller reports: %s", condition.Message)
}

// Worst gives the worst severity among findings.
func Worst(findings []Finding) Severity {
	worst := OK
	for _, f := range findings {
		worst = Worse(worst, f.Severity)
	}
	return worst
}
