//go:build !race

package renderer

import (
	"os"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

// unusedAddresses allows for the steps of 64 MiB in which Go reserves addresses.
const unusedAddresses = 80 << 20

// limitMemory has the kernel refuse more memory than the limit, and take this process first when the node runs short.
//
// It limits addresses, since Go reserves them before it uses them, and a limit on data would let one huge allocation through.
func limitMemory() error {
	// Some sandboxes have no such file. The limit holds without it.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	status, err := self.Stat()
	if err != nil {
		return err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Cur, uint64(status.VirtualMemory())+chartplan.MaxMemoryBytes+unusedAddresses)
	limit.Max = limit.Cur
	return syscall.Setrlimit(syscall.RLIMIT_AS, &limit)
}
