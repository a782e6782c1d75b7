//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const installOldCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: operations.ops.vworkspace.io}
spec:
  group: ops.vworkspace.io
  scope: Namespaced
  names: {kind: Operation, plural: operations}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

const installEncryption = `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: ["*.*"]
    providers:
      - secretbox:
          keys: [{name: key1, secret: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=}]
      - identity: {}
`

// TestInstallation follows one cluster through the manual, with what make dist builds.
// An API group has one server in a cluster, so the steps can't run side by side.
func TestInstallation(t *testing.T) {
	s := newInstallSite(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"is refused over the operator's CRDs", s.refusedOverCRDs},
		{"one helm install does the main job", s.installs},
		{"the volume is encrypted", s.encrypts},
		{"an upgrade can't change the store", s.keepsItsStore},
		{"one command restores the store", s.restoresStore},
		{"one command restores a damaged store", s.restoresDamagedStore},
		{"an uninstall leaves applications running", s.uninstalls},
		{"a reinstall on the host network finds its objects", s.reinstalls},
		{"replicas rotate and upgrade without a failed request", s.rollsOver},
		{"the plain manifests install and uninstall", s.appliesManifests},
	} {
		if !t.Run(step.name, step.run) {
			s.report(t)
			return
		}
	}
}

func (s *installSite) refusedOverCRDs(t *testing.T) {
	harness.Must(t, s.Apply(t.Context(), installOldCRD))
	if err := s.tryHelm(t, "install"); err == nil || !strings.Contains(err.Error(), "docs/moving-from-crds.md") {
		t.Fatalf("got %v, want a pointer to the manual", err)
	}
	s.Kubectl(t, "delete", "crd", "operations.ops.vworkspace.io")
	s.awaitNoAPIService(t)
}

func (s *installSite) installs(t *testing.T) {
	s.Create(t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: installNamespace, Name: "encryption"},
		StringData: map[string]string{"config.yaml": installEncryption},
	})
	harness.Must(t, s.tryHelm(t, "install", "--set=storage.encryptionSecret=encryption"))

	s.instance = s.deploy(t, "tenant")
	s.deploy(t, "leaver")
	s.upgrade(t, s.instance)
	s.workload = s.tenantPods(t)
	if s.workload == "" {
		t.Fatal("the application has no running Pod")
	}
}

func (s *installSite) encrypts(t *testing.T) {
	encrypted := false
	harness.Must(t, filepath.WalkDir(s.storeVolume(t), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		encrypted = encrypted || bytes.Contains(content, []byte("k8s:enc:secretbox:v1:key1:"))
		if bytes.Contains(content, []byte(installMessage)) {
			t.Errorf("%s holds an instance's values in the clear", path)
		}
		return err
	}))
	if !encrypted {
		t.Error("the volume holds no encrypted object")
	}
}

func (s *installSite) keepsItsStore(t *testing.T) {
	if err := s.tryHelm(t, "upgrade", s.haValues()); err == nil || !strings.Contains(err.Error(), "Changing the store") {
		t.Fatalf("got %v, want a refusal", err)
	}
}

func (s *installSite) uninstalls(t *testing.T) {
	s.uninstall(t)
	left := s.Kubectl(t, "get", "--all-namespaces", "--selector=app.kubernetes.io/name=vworkspace", "--output=name",
		"clusterroles,clusterrolebindings,roles,rolebindings,secrets,services,pvc,priorityclasses,flowschemas")
	const want = `clusterrole.rbac.authorization.k8s.io/vworkspace:deployer
clusterrole.rbac.authorization.k8s.io/vworkspace:deployer:base
clusterrole.rbac.authorization.k8s.io/vworkspace:operation-runner
persistentvolumeclaim/vworkspace-apiserver-data
`
	if left != want {
		t.Errorf("what is left:\n%swant:\n%s", left, want)
	}

	// Flux can still change a release.
	s.Kubectl(t, "patch", "--namespace=leaver", "helmrelease/app", "--type=merge", `--patch={"spec":{"values":{"message":"later"}}}`)
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "leaver", Name: "app"}}
	s.Await(t, settings, func() error {
		if settings.Data["message"] != "later" {
			return fmt.Errorf("its message is %q", settings.Data["message"])
		}
		return nil
	})
	// The store still holds an instance of this namespace, with our finalizer.
	s.Kubectl(t, "delete", "namespace", "leaver", "--timeout=3m")
	s.checkSameWorkload(t)
}

func (s *installSite) reinstalls(t *testing.T) {
	uid := s.instance.UID
	s.Kubectl(t, "label", "--overwrite", "namespace", installNamespace, "pod-security.kubernetes.io/enforce=privileged")
	defer s.Kubectl(t, "label", "--overwrite", "namespace", installNamespace, "pod-security.kubernetes.io/enforce=restricted")
	harness.Must(t, s.tryHelm(t, "install", "--set=storage.encryptionSecret=encryption,apiserver.hostNetwork=true,apiserver.port=10260"))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: installNamespace, Name: "vworkspace-apiserver-tls"}}
	harness.Must(t, s.Client.Delete(t.Context(), secret))
	s.AwaitCondition(t, s.instance, "Ready", metav1.ConditionTrue, "")
	if s.instance.UID != uid {
		t.Errorf("the instance's UID is %s, want %s", s.instance.UID, uid)
	}

	// What a namespace, deleted in the meantime, has left in the store doesn't pass to the next of its name.
	s.Kubectl(t, "create", "namespace", "leaver")
	if left := s.Kubectl(t, "get", "applicationinstances", "--namespace=leaver", "--output=name"); left != "" {
		t.Errorf("the new namespace has %s", left)
	}
	harness.WantText(t, s.Kubectl(t, "get", "--namespace", installNamespace, "configmap/vworkspace-set-aside", "--output=yaml"),
		"leaver.", "applicationinstances: 1")
	s.Await(t, secret, func() error {
		if len(secret.Data["next.crt"]) == 0 {
			return errors.New("deleting it began no rollover")
		}
		return nil
	})
	s.checkSameWorkload(t)
	s.uninstall(t)
}

func (s *installSite) appliesManifests(t *testing.T) {
	manifests := "--filename=" + filepath.Join(s.dist, "vworkspace_"+installVersion+"_manifests.yaml")
	s.Kubectl(t, "apply", manifests)
	s.Kubectl(t, "rollout", "status", "--namespace=vworkspace-system", "deployment/vworkspace-controller", "--timeout=5m")
	s.upgrade(t, s.deploy(t, "plain"))

	s.Kubectl(t, "delete", manifests, "--selector=!vworkspace.io/keep")
	s.awaitNoAPIService(t)
	s.Kubectl(t, "get", "--namespace=vworkspace-system", "pvc/vworkspace-apiserver-data", "clusterrole/vworkspace:deployer")
	s.checkSameWorkload(t)
}
