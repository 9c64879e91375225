// Package examples holds the examples from which `kubectl syncer join` takes Kueue's role and the hold.
package examples

import "embed"

// Files are those examples.
//
//go:embed multikueue-spoke-access.yaml multikueue-hold.yaml
var Files embed.FS
