package rig

import "syscall"

// dieWithParent also gives the child its own process group, so that Ctrl-C reaches the
// parent alone and it can stop the children in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
