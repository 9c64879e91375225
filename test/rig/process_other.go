//go:build !linux

package rig

import "syscall"

// dieWithParent leaves the child in the parent's process group, where Ctrl-C reaches it.
// Only Linux can also end it when the parent is killed.
func dieWithParent() *syscall.SysProcAttr { return nil }
