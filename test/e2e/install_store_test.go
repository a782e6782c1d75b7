//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// storeVolume returns the folder on the node that is the store's volume.
func (s *installSite) storeVolume(t *testing.T) string {
	volume := s.Kubectl(t, "get", "--namespace", installNamespace, "pvc/vworkspace-apiserver-data", "--output=jsonpath={.spec.volumeName}")
	return s.Path("node", "csi", "volumes", s.Kubectl(t, "get", "pv", volume, "--output=jsonpath={.spec.csi.volumeHandle}"))
}

func (s *installSite) savedSnapshot() string { return filepath.Join(s.dist, "saved.snapshot") }

// awaitInstances waits until the API serves just these instances in namespace "tenant".
func (s *installSite) awaitInstances(t *testing.T, want string) {
	t.Helper()
	s.Eventually(t, func() error {
		result := s.TryKubectl(t, "", "get", "applicationinstances", "--namespace=tenant", "--output=jsonpath={.items[*].metadata.name}")
		if result.Err == nil && result.Stdout != want {
			return fmt.Errorf("the instances are %q, want %q", result.Stdout, want)
		}
		return result.Err
	})
}

// restoresStore goes back to the snapshot that the server took by itself at its first start, which is empty.
func (s *installSite) restoresStore(t *testing.T) {
	s.Kubectl(t, "vworkspace", "store", "save", s.savedSnapshot())
	kept := regexp.MustCompile(`\w+\.snapshot`).FindString(s.Kubectl(t, "vworkspace", "store", "snapshots"))
	copied := filepath.Join(t.TempDir(), kept)
	s.Kubectl(t, "vworkspace", "store", "save", copied, "--kept", kept)
	original, originalErr := os.ReadFile(filepath.Join(s.storeVolume(t), "snapshots", kept))
	content, err := os.ReadFile(copied)
	if harness.Must(t, errors.Join(originalErr, err)); string(content) != string(original) {
		t.Errorf("the copy of %s differs from it", kept)
	}
	harness.WantText(t, s.TryKubectl(t, "", "vworkspace", "store", "restore", "--yes", "--kept=../lock").Stderr, "no snapshot")

	s.Kubectl(t, "vworkspace", "store", "restore", "--yes", "--kept", kept)
	s.awaitInstances(t, "")
	harness.WantText(t, s.TryKubectl(t, "", "vworkspace", "check").Stdout, "Release tenant/app")
	s.checkSameWorkload(t)
}

// restoresDamagedStore has no server's container to work in.
func (s *installSite) restoresDamagedStore(t *testing.T) {
	harness.Must(t, os.RemoveAll(filepath.Join(s.storeVolume(t), "etcd", "member", "wal")))
	s.Kubectl(t, "delete", "pods", "--namespace", installNamespace, "--selector=app.kubernetes.io/component=apiserver")
	s.Eventually(t, func() error {
		log := s.TryKubectl(t, "", "logs", "--namespace", installNamespace, "deployment/vworkspace-apiserver")
		if !strings.Contains(log.Stdout, "is damaged") {
			return errors.New("the server has not found its store damaged")
		}
		return nil
	})

	s.Kubectl(t, "vworkspace", "store", "restore", "--yes", s.savedSnapshot())
	s.awaitInstances(t, "app")
	s.Await(t, s.instance, func() error {
		if mark := s.Kubectl(t, "get", "applicationinstances", "--all-namespaces", "--output=yaml"); strings.Contains(mark, "store-restored") {
			return errors.New("the controller has not found the instances to be current")
		}
		return nil
	})
	s.AwaitCondition(t, s.instance, "Ready", metav1.ConditionTrue, "")
	if pods := s.Kubectl(t, "get", "pods", "--namespace", installNamespace, "--output=name"); strings.Contains(pods, "store-access") {
		t.Errorf("a Pod is left:\n%s", pods)
	}
	s.checkSameWorkload(t)
}
