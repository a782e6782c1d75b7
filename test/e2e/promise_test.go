//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// omission is a part of oddTree that a method doesn't bring back. Each of its Backups must say so.
type omission struct {
	says   string
	covers func(path string) bool
}

var (
	cacheFolder = omission{"CACHEDIR.TAG", func(path string) bool { return strings.HasPrefix(path, "cache/") }}
	foreignName = omission{"names that aren't UTF-8", func(path string) bool { return strings.HasPrefix(path, "latin-1 ") }}
	setgidBit   = omission{"setgid", func(path string) bool { return path == "setgid" }}
	topFolder   = omission{"top folder", func(path string) bool { return path == "." }}
)

// promisedMethod is one way to back up and restore.
type promisedMethod struct {
	name      string
	engine    opsv1alpha1.OperationEngine
	backup    string
	omissions []omission
}

var promisedMethods = []promisedMethod{
	{"file system", opsv1alpha1.EngineVelero, "defaultVolumesToFsBackup: true", []omission{cacheFolder, foreignName}},
	{"CSI", opsv1alpha1.EngineVelero, "scope: Application", nil},
	{"data mover", opsv1alpha1.EngineVelero, "snapshotMoveData: true", []omission{cacheFolder, foreignName}},
	{"snapshot", opsv1alpha1.EngineSnapshot, "", nil},
	{"VolSync", opsv1alpha1.EngineVolSync, "retain: {daily: 1}", []omission{topFolder, setgidBit}},
}

// TestPromise checks that each Backup which succeeds brings back the whole tree of each claim, with owners and modes.
func TestPromise(t *testing.T) {
	if os.Getenv("TEST_PROMISE") != "1" {
		t.Skip("it takes many minutes; run make e2e-promise")
	}
	for _, release := range promisedReleases {
		for _, method := range promisedMethods {
			t.Run(release.name+"/"+method.name, func(t *testing.T) {
				t.Parallel()
				p := newPromise(t, release, method)
				trees := p.writeTrees()
				restores := p.backUp()
				p.changeTrees()
				for _, parameters := range restores {
					p.ends(p.inPlace(parameters), "Succeeded/RestoredInPlace")
				}
				p.awaitWell()
				p.wantTrees(trees)
			})
		}
	}
}

// promise is one release, to be backed up by one method.
type promise struct {
	awkwardTenant
	release promisedRelease
	method  promisedMethod
}

func newPromise(t *testing.T, release promisedRelease, method promisedMethod) promise {
	tenant := newDataTenant
	if method.engine == opsv1alpha1.EngineVolSync {
		tenant = newTenantWithPrivilegedMovers
	}
	p := promise{awkwardTenant{tenant(t, method.engine)}, release, method}
	if strings.Contains(release.values, existingClaim) {
		p.Create(t, p.Claim(p.namespace, existingClaim))
	}
	p.create(release.values, func(spec *appsv1alpha1.ApplicationInstanceSpec) {
		// Helm would wait for the claim that is never bound, and refuse a digest in a label.
		spec.Release.Wait = new(release.neverBound == "")
		spec.Chart.TrackDigest = new(switchesIn(t, []byte(release.values))["versionLabel"] != true)
	})
	for key, value := range p.capabilities() {
		p.kubectl("annotate", "applicationinstance/blog", key+"="+value)
	}
	p.awaitWell()
	return p
}

// newTenantWithPrivilegedMovers lets VolSync's movers read every file, and give each its owner.
func newTenantWithPrivilegedMovers(t *testing.T, engine opsv1alpha1.OperationEngine) dataTenant {
	d := dataTenant{newPodTenant(t, labels.Set{"pod-security.kubernetes.io/enforce": "baseline"}), engine}
	d.kubectl("annotate", "namespace", d.namespace, "volsync.backube/privileged-movers=true")
	return d
}

// writeTrees puts oddTree on each claim, and returns what each then holds.
func (p promise) writeTrees() map[string]fileTree {
	hasFSGroup := switchesIn(p.t, []byte(p.release.values))["fsGroup"] != false
	trees := map[string]fileTree{}
	for _, claim := range p.release.claims {
		root := p.directoryOf(claim)
		for _, entry := range oddTree {
			if hasFSGroup {
				entry = entry.underFSGroup()
			}
			harness.Must(p.t, entry.write(root, claim))
		}
		trees[claim] = readFileTree(p.t, root)
	}
	return trees
}

// backUp returns the parameters of the Restores that bring all the claims back.
func (p promise) backUp() (restores []string) {
	if p.method.engine != opsv1alpha1.EngineVolSync {
		p.wantBackedUp(p.backup("nightly", p.method.backup))
		return []string{"fromOperation: nightly"}
	}
	// VolSync takes one claim at a time, each with a repository of its own.
	ofClaim := func(claim string) string {
		p.Create(p.t, p.repository(claim))
		return fmt.Sprintf("pvc: %s, repository: {secretName: %[1]s}", claim)
	}
	for _, claim := range p.release.claims {
		parameters := ofClaim(claim)
		p.wantBackedUp(p.backup(claim, parameters+", "+p.method.backup))
		restores = append(restores, parameters)
	}
	if claim := p.release.neverBound; claim != "" {
		p.ends(p.backup(claim, ofClaim(claim)+", "+p.method.backup), "Failed/ClaimNotBound: "+claim)
	}
	return restores
}

func (p promise) wantBackedUp(backup *opsv1alpha1.Operation) {
	p.t.Helper()
	// Velero reports nothing while it collects objects, which takes minutes when five tenants share a busy machine.
	p.kubectl("wait", "operation/"+backup.Name, "--for=jsonpath={.status.finishedAt}", "--timeout=10m")
	p.ends(backup, backupSucceeds[p.method.engine])
	message := meta.FindStatusCondition(backup.Status.Conditions, opsv1alpha1.ConditionSucceeded).Message
	for _, omitted := range p.method.omissions {
		harness.WantText(p.t, message, omitted.says)
	}
}

// changeTrees changes a file, a mode and an owner on each claim, and removes and adds some.
func (p promise) changeTrees() {
	for _, claim := range p.release.claims {
		root := p.directoryOf(claim)
		in := func(name string) string { return filepath.Join(root, name) }
		harness.Must(p.t, errors.Join(
			os.WriteFile(in("note"), []byte("changed"), 0o600), os.WriteFile(in("added"), nil, 0o600),
			os.RemoveAll(in("empty")), os.Remove(in("link")), os.Chmod(in("sticky"), 0o755), os.Chown(in("root's"), 1, 1)))
	}
}

func (p promise) wantTrees(trees map[string]fileTree) {
	for claim, want := range trees {
		got := readFileTree(p.t, p.directoryOf(claim))
		for _, omitted := range p.method.omissions {
			for _, tree := range []fileTree{want, got} {
				maps.DeleteFunc(tree, func(path, _ string) bool { return omitted.covers(path) })
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			p.t.Errorf("claim %s (-backed up +restored):\n%s", claim, diff)
		}
	}
}
