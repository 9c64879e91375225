// Command kubectl-syncer is the kubectl plugin that checks a fleet and explains runs.
package main

import (
	"context"
	"os"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The user's kubeconfig may name an auth provider.

	"github.com/tekton-syncer/tekton-syncer/pkg/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
