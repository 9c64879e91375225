package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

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

// run gives what the function finds. The function's result is what to say if that is nothing.
func run(spoke, name string, examine func(*check) string) []Finding {
	c := &check{spoke: spoke, name: name}
	if passed := examine(c); len(c.findings) == 0 && passed != "" {
		c.add(finding.OK, "", passed, "")
	}
	return c.findings
}

func (c *check) add(severity finding.Severity, reason syncer.Reason, message, fix string) {
	c.findings = append(c.findings, Finding{Spoke: c.spoke, Check: c.name, Finding: finding.Finding{Severity: severity, Reason: reason, Message: message, Fix: fix}})
}

// addNote takes a Message of the controller's.
func (c *check) addNote(severity finding.Severity, note message.Message) {
	c.add(severity, note.Reason, note.Text, cmp.Or(note.Fix, "See this reason in docs/troubleshooting.md."))
}

// failed reports whether a read of the hub failed, and if so says that the check was not made.
func (c *check) failed(err error, what string) bool {
	switch {
	case err == nil:
	case apierrors.IsForbidden(err):
		c.add(finding.Unchecked, "", "You may not "+what+".", "Run doctor as an administrator of the hub.")
	case apierrors.IsNotFound(err):
		c.add(finding.Unchecked, "", "The hub does not serve what it takes to "+what+".", "Install what the check of APIs finds missing.")
	default:
		c.add(finding.Unchecked, "", fmt.Sprintf("Could not %s: %v.", what, err), "Run doctor again, with a longer --request-timeout if the hub is slow.")
	}
	return err != nil
}

// refused reports whether a request to a spoke failed, and if so says why. The error is from spoke.ClassifyError.
func (c *check) refused(err error) bool {
	if note, ok := errors.AsType[message.Message](err); ok {
		c.addNote(finding.Problem, note)
	} else if err != nil {
		c.add(finding.Problem, syncer.ReasonSpokeError, "The spoke does not answer as a Kubernetes API server does.", "Check the server in its kubeconfig.")
	}
	return err != nil
}

// some quotes a few names, and counts the rest.
func some(names []string) string {
	const most = 5
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, message.Quote(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}
