//go:build unix && !linux

package process

import "syscall"

// attributes can't tie a child to its parent here: only Linux offers that.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
