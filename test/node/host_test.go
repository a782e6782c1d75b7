package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMissingPackagesAreNamed(t *testing.T) {
	dir := t.TempDir()
	for _, program := range []string{"conntrack", "ip", "nsenter", "xtables-legacy-multi", "runc"} {
		if err := os.WriteFile(filepath.Join(dir, program), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	_, err := findPackages([]string{dir}, []string{dir})
	want := "apt-get install busybox-static containerd containernetworking-plugins"
	if err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want it to end in %q", err, want)
	}
}
