package metrics

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

var (
	gitTokens        = counter("syncer.git.tokens", "Git tokens that were minted, renewed, revoked or swept.")
	gitTokenFailures = counter("syncer.git.token.failures", "Tries to mint, renew, revoke or sweep a git token that failed.")
)

// GitToken counts one action on a host of git-hosts. The reason is empty if it succeeded.
func GitToken(ctx context.Context, host, action string, failure syncer.Reason) {
	labels := []attribute.KeyValue{attribute.String("host", host), attribute.String("action", action)}
	if failure == "" {
		gitTokens.Add(ctx, 1, metric.WithAttributes(labels...))
		return
	}
	gitTokenFailures.Add(ctx, 1, metric.WithAttributes(append(labels, byReason(failure))...))
}
