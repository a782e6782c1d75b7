package process

import "syscall"

// attributes keeps the terminal's Ctrl-C from a child, so that the parent can
// stop its children in order, and kills the child should the parent die first.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
