package node

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
)

// host is what the node takes from the machine's own packages.
type host struct {
	busybox    string
	cniPlugins string
}

func inspectHost() (host, error) {
	if goruntime.GOOS != "linux" || os.Geteuid() != 0 {
		return host{}, errors.New("a node needs Linux and root")
	}
	return findPackages(slices.Concat(
		[]string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"},
		filepath.SplitList(os.Getenv("PATH")),
	), []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"})
}

// findPackages names every missing Debian package at once.
func findPackages(programDirs, cniDirs []string) (host, error) {
	var missing []string
	need := func(debianPackage, program string, dirs []string) string {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				return path
			}
		}
		missing = append(missing, debianPackage)
		return ""
	}
	for debianPackage, program := range map[string]string{
		"conntrack":  "conntrack",
		"containerd": "ctr",
		"iproute2":   "ip",
		"iptables":   "xtables-legacy-multi",
		"runc":       "runc",
		"util-linux": "nsenter",
	} {
		need(debianPackage, program, programDirs)
	}
	h := host{
		busybox:    need("busybox-static", "busybox", programDirs),
		cniPlugins: filepath.Dir(need("containernetworking-plugins", "host-local", cniDirs)),
	}
	if dynamic, _ := loader(h.busybox); dynamic != "" {
		missing = append(missing, "busybox-static")
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return host{}, fmt.Errorf("the node needs more packages; on Debian, run: apt-get install %s", strings.Join(missing, " "))
	}
	return h, nil
}

// loader returns the dynamic loader that a program needs, or "" for a static one.
func loader(path string) (string, error) {
	program, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s can't go into an image: %w", path, err)
	}
	defer func() { _ = program.Close() }()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}
