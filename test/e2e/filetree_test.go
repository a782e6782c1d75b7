//go:build e2e

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// workloadID is the user, group and fsGroup of chart awkward's Pods.
const workloadID = 1000

// treeEntry is a file, a folder or a link. Content is a link's target.
type treeEntry struct {
	name        string
	mode        fs.FileMode
	user, group int
	content     string
}

// oddTree has a parent before its children.
var oddTree = []treeEntry{
	{".", fs.ModeDir | 0o700, workloadID, workloadID, ""},
	{"note", 0o600, workloadID, workloadID, "private"},
	{"empty file", 0o444, workloadID, 0, ""},
	{"root's", 0o400, 0, 0, "secret"},
	{"no rights", 0, 33, 34, "locked"},
	{"setuid", fs.ModeSetuid | 0o755, 2000, 2001, "#!/bin/sh"},
	{"setgid", fs.ModeDir | fs.ModeSetgid | 0o770, 33, 4242, ""},
	{"setgid/of a high user", 0o660, 1000650000, 4242, "high"},
	{"sticky", fs.ModeDir | fs.ModeSticky | 0o777, 0, 0, ""},
	{"read-only", fs.ModeDir | 0o500, 70, 70, ""},
	{"read-only/file", 0o400, 70, 70, "inside"},
	{"empty", fs.ModeDir | 0o750, 65534, 65534, ""},
	{"empty/too", fs.ModeDir | 0o700, 65534, 65534, ""},
	{"link", fs.ModeSymlink, 33, 34, "note"},
	{"link to a folder", fs.ModeSymlink, workloadID, workloadID, "setgid"},
	{"link to nothing", fs.ModeSymlink, workloadID, workloadID, "/no/such/file"},
	{".hidden", 0o644, workloadID, workloadID, "dot"},
	{"-rf *", 0o644, workloadID, workloadID, "dash"},
	{"two\nlines\t\\ $(x) \"'", 0o644, workloadID, workloadID, "control"},
	{"gr\u00fc\u00dfe \u65e5\u672c e\u0301", 0o644, workloadID, workloadID, "unicode"},
	{"latin-1 \xe9", 0o644, workloadID, workloadID, "not UTF-8"},
	{strings.Repeat("n", 255), 0o644, workloadID, workloadID, "long"},
	{"cache", fs.ModeDir | 0o755, workloadID, workloadID, ""},
	{"cache/CACHEDIR.TAG", 0o644, workloadID, workloadID, "Signature: 8a477f597d28d172789f06886806bc55\n"},
	{"cache/entry", 0o644, workloadID, workloadID, "cached"},
}

// underFSGroup returns an entry as the kubelet leaves it, each time that it starts a Pod with an fsGroup.
func (e treeEntry) underFSGroup() treeEntry {
	e.group, e.mode = workloadID, e.mode|0o660
	if e.mode.IsDir() {
		e.mode |= fs.ModeSetgid | 0o110
	}
	return e
}

// write adds the stamp to a file that has content, which tells one claim's from another's.
func (e treeEntry) write(root, stamp string) error {
	path := filepath.Join(root, e.name)
	var err error
	switch e.mode.Type() {
	case fs.ModeSymlink:
		return errors.Join(os.Symlink(e.content, path), os.Lchown(path, e.user, e.group))
	case fs.ModeDir:
		err = os.MkdirAll(path, 0o700)
	default:
		if e.content != "" {
			e.content += stamp
		}
		err = os.WriteFile(path, []byte(e.content), 0o600)
	}
	// A change of owner drops the setuid bit, so it comes first.
	return errors.Join(err, os.Chown(path, e.user, e.group), os.Chmod(path, e.mode))
}

// directoryOf returns where the stand-in driver keeps a claim's files, once it is bound. There a test can give them any owner.
func (d dataTenant) directoryOf(name string) string {
	d.t.Helper()
	claim := d.Claim(d.namespace, name)
	d.Await(d.t, claim, func() error {
		if claim.Status.Phase != corev1.ClaimBound {
			return errors.New("it is not bound")
		}
		return nil
	})
	var volume corev1.PersistentVolume
	harness.Must(d.t, d.Client.Get(d.t.Context(), client.ObjectKey{Name: claim.Spec.VolumeName}, &volume))
	directory, err := filepath.EvalSymlinks(d.Path("node", "csi", "volumes", volume.Spec.CSI.VolumeHandle))
	harness.Must(d.t, err)
	return directory
}

// fileTree gives each path's type, mode, owner and checksum.
type fileTree map[string]string

func readFileTree(t *testing.T, root string) fileTree {
	t.Helper()
	tree := fileTree{}
	harness.Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		content := ""
		if info.Mode().IsRegular() {
			content, err = checksum(path)
		} else if info.Mode().Type() == fs.ModeSymlink {
			content, err = os.Readlink(path)
		}
		stat, _ := info.Sys().(*syscall.Stat_t)
		tree[name] = fmt.Sprintf("%s %d:%d %s", info.Mode(), stat.Uid, stat.Gid, content)
		return err
	}))
	return tree
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), errors.Join(err, file.Close())
}
