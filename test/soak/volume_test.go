package soak

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// smallVolume returns a file system of its own, without root: a tmpfs in a user
// namespace, which this user's other processes reach through /proc.
func smallVolume(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat`, "sh", size, dir)
	// It ends with its input, and so with this process.
	_, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	holder.Stderr = holder.Stdout
	harness.Must(t, errors.Join(inErr, outErr, holder.Start()))
	t.Cleanup(func() { _ = holder.Wait() })
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "mounted\n" {
		t.Fatalf("this test needs unprivileged user namespaces: %s", line)
	}
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
}

// occupy makes a file that leaves so many bytes of its volume free.
func occupy(t *testing.T, path string, leave int64) {
	t.Helper()
	file, err := os.Create(path)
	harness.Must(t, err)
	var volume syscall.Statfs_t
	harness.Must(t, syscall.Statfs(path, &volume))
	free := float64(volume.Bavail) * float64(volume.Bsize)
	harness.Must(t, errors.Join(fileutil.Preallocate(file, int64(free)-leave, true), file.Close()))
}
