package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// Finding is one result of one check. All but those that are OK have a Fix.
type Finding struct {
	// Spoke is empty for the hub.
	Spoke string `json:"spoke,omitempty"`
	Check string `json:"check"`
	finding.Finding
}

// check gathers the findings of one check.
type check struct {
	spoke, name string
	findings    []Finding
}

// step is one check. Its function's result is what to say if it finds nothing.
type step struct {
	name    string
	examine func(context.Context, *check) string
}

func (s step) run(ctx context.Context, spoke string) []Finding {
	c := &check{spoke: spoke, name: s.name}
	if passed := s.examine(ctx, c); len(c.findings) == 0 && passed != "" {
		c.add(finding.OK, "", passed, "")
	}
	return c.findings
}

func (c *check) add(severity finding.Severity, reason syncer.Reason, text, fix string) {
	f := finding.Finding{Severity: severity, Reason: reason, Message: text, Fix: fix}
	c.findings = append(c.findings, Finding{Spoke: c.spoke, Check: c.name, Finding: f})
}

func (c *check) problem(reason syncer.Reason, text, fix string) {
	c.add(finding.Problem, reason, text, fix)
}
func (c *check) warning(reason syncer.Reason, text, fix string) {
	c.add(finding.Warning, reason, text, fix)
}

// addMessage takes a message of the controller's.
func (c *check) addMessage(severity finding.Severity, m message.Message) {
	c.add(severity, m.Reason, m.Text, cmp.Or(m.Fix, "See this reason in docs/troubleshooting.md."))
}

// failed reports whether a read of the hub failed, and if so says that the check was not made.
func (c *check) failed(err error, what string) bool {
	switch {
	case err == nil:
	case apierrors.IsForbidden(err):
		c.add(finding.Unchecked, "", "You may not "+what+".",
			"Run doctor as an administrator of the hub, or check your own namespace with -n.")
	case apierrors.IsNotFound(err):
		c.add(finding.Unchecked, "", "The hub does not serve what it takes to "+what+".",
			"Install what the check of APIs finds missing.")
	default:
		c.add(finding.Unchecked, "", fmt.Sprintf("Could not %s: %v.", what, err),
			"Run doctor again, with a longer --request-timeout if the hub is slow.")
	}
	return err != nil
}

// refused reports whether a request to a spoke failed, and if so says why. The error is from spoke.ClassifyError.
func (c *check) refused(err error) bool {
	if m, ok := errors.AsType[message.Message](err); ok {
		c.addMessage(finding.Problem, m)
	} else if err != nil {
		c.problem(syncer.ReasonSpokeError, "The spoke does not answer as a Kubernetes API server does.",
			"Check the server in its kubeconfig.")
	}
	return err != nil
}

// some quotes a few names, and counts the rest.
func some(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = message.Quote(name)
	}
	return message.Enumerate(quoted)
}
