// Package sandbox gives a node namespaces and cgroups of its own, which end
// with the process that made them, however that ends.
package sandbox

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

//go:embed sandbox.sh
var script []byte

// Sandbox is a set of private network, mount, PID, cgroup, UTS and IPC namespaces.
type Sandbox struct {
	dir     string
	keeper  *exec.Cmd
	release io.Closer
	network *os.File
}

// Start creates a sandbox whose state lies in dir. Its bridge has the given
// address, in CIDR notation, and takes the traffic for serviceRange.
func Start(dir, address, serviceRange string) (*Sandbox, error) {
	for _, hidden := range []string{"/run/", "/var/run/", "/var/lib/", "/var/log/"} {
		if strings.HasPrefix(dir, hidden) {
			return nil, fmt.Errorf("the node has its own %s: choose a directory outside it, not %s", hidden, dir)
		}
	}
	if err := os.WriteFile(Script(dir), script, 0o700); err != nil {
		return nil, err
	}
	s := &Sandbox{dir: dir, keeper: exec.Command("sh", Script(dir), "keep", address, serviceRange)}
	if err := s.launch(); err != nil {
		return nil, fmt.Errorf("creating the node's namespaces: %w", err)
	}
	pid, err := os.ReadFile(filepath.Join(dir, "pid"))
	if err == nil {
		s.network, err = os.Open(filepath.Join("/proc", strings.TrimSpace(string(pid)), "ns", "net"))
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Sandbox) launch() error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // The keeper has a descriptor of its own.
	s.keeper.Stderr = log
	// The keeper must outlive a signal to this process's group, to clean up.
	s.keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if s.release, err = s.keeper.StdinPipe(); err != nil {
		return err
	}
	out, err := s.keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.keeper.Start(); err != nil {
		return err
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		return errors.Join(err, s.Stop())
	}
	return nil
}

// Stop kills everything inside and removes the sandbox.
func (s *Sandbox) Stop() error {
	err := s.release.Close()
	if waitErr := s.keeper.Wait(); waitErr != nil {
		err = fmt.Errorf("%w\n%s", waitErr, process.Tail(s.logPath()))
	}
	if s.network != nil {
		err = errors.Join(err, s.network.Close())
	}
	return err
}

func (s *Sandbox) logPath() string { return filepath.Join(s.dir, "sandbox.log") }

// Running reports whether the sandbox of dir exists.
func Running(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "pid"))
	return err == nil
}

// Script returns the script that enters the sandbox of dir.
func Script(dir string) string { return filepath.Join(dir, "sandbox.sh") }

// Command returns a command that runs inside the sandbox of dir. Any process may use it.
func Command(dir, path string, args ...string) process.Command {
	return process.Command{Path: "sh", Args: append([]string{Script(dir), "enter", path}, args...)}
}
