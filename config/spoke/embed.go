// Package spoke holds the roles that `kubectl syncer join` gives a spoke.
package spoke

import "embed"

// Files are the manifests in this directory.
//
//go:embed *.yaml
var Files embed.FS
