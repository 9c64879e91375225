package cli

import (
	"strings"
	"testing"
)

func TestExplainOfFilesKnowsOfGitTokens(t *testing.T) {
	policy := readFile(t, "testdata/git-token.yaml")
	_, namespace, _ := strings.Cut(policy, "---\n")
	for _, tc := range []struct {
		more string
		code int
		says string
	}{
		{policy, exitOK, "holds a read-only token for git.invalid/team/app"},
		{strings.Replace(policy, "git.invalid/team/*", "git.invalid/other/*", 1), exitProblem, "may not have git tokens minted"},
		// The hub's settings may well list the host.
		{namespace, exitUnchecked, "git.invalid is not in git-hosts"},
	} {
		stdout, stderr, code := run(t, tc.more, "explain", "-f", sample, "-f", "-")
		if code != tc.code || !strings.Contains(strings.Join(strings.Fields(stdout), " "), tc.says) {
			t.Errorf("exit code %d, want %d and %q:\n%s%s", code, tc.code, tc.says, stdout, stderr)
		}
	}
}
