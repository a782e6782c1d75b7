//go:build e2e

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// files is what a volume holds: each file's line of text, by its name. Every write replaces
// the note and adds a file, so no two states are alike, and a blend of two matches neither.
type files map[string]string

// data holds an application's files by claim. Neither map is ever changed in place.
type data map[string]files

const (
	noteFile  = "note"
	listFiles = `cd /data; ls -A | while read -r name; do text=; read -r text <"$name" || true; echo "$name=$text"; done`
)

// workloadOf names the workload of chart notes that mounts each claim.
var workloadOf = map[string]string{webClaim: "deployment/" + releaseName, databaseClaim: "pod/" + releaseName + "-db-0"}

func (d data) with(claim string, added files) data {
	changed, all := maps.Clone(d), files{}
	maps.Copy(all, d[claim])
	maps.Copy(all, added)
	changed[claim] = all
	return changed
}

// exec runs a script in the Pod that mounts a claim.
func (o *owner) exec(ctx context.Context, claim, script string) (string, error) {
	output, _, err := o.env.KubectlCommand("--namespace", o.namespace(), "exec", workloadOf[claim],
		"--pod-running-timeout=1s", "--container=main", "--", "sh", "-ec", script).Output(ctx)
	return output, err
}

// write gives each volume a state that it has never had.
func (o *owner) write(ctx context.Context) error {
	o.serial++
	for _, claim := range o.method.claims {
		name, text := fmt.Sprint("write-", o.serial), fmt.Sprintf("%s:%d", claim, o.serial)
		err := o.await(ctx, staysUp, "a write to "+claim, func(ctx context.Context) error {
			_, err := o.exec(ctx, claim, fmt.Sprintf("cd /data; echo %s | tee %s >%s", text, name, noteFile))
			return err
		})
		if err != nil {
			return err
		}
		o.data = o.data.with(claim, files{noteFile: text, name: text})
	}
	return nil
}

// writeLate adds a file while a Restore is at work. The note shows whether the old volume is still in
// place, and only that one is written to. Without an answer the file may exist or not, and is ignored.
func (o *owner) writeLate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	name := fmt.Sprint("late-", o.serial)
	if _, err := o.exec(ctx, webClaim, fmt.Sprintf("cd /data; grep -qx %s %s; touch %s", o.data[webClaim][noteFile], noteFile, name)); err != nil {
		o.unsure.Insert(name)
		return
	}
	o.data = o.data.with(webClaim, files{name: ""})
	o.tally.add(checksMade, "writes during a restore")
	o.note("wrote %s", name)
}

// isUp wants the application running as its instance asks, and back in Flux's hands.
func (o *owner) isUp(ctx context.Context) error {
	instance := o.env.Instance(o.namespace(), releaseName)
	key := client.ObjectKeyFromObject(instance)
	var release helmv2.HelmRelease
	var web appsv1.Deployment
	if err := o.admin.Get(ctx, key, instance); err != nil {
		return err
	}
	if err := errors.Join(o.deployed(ctx, instance), o.admin.Get(ctx, key, &release), o.admin.Get(ctx, key, &web)); err != nil {
		return err
	}
	if release.Spec.Suspend || *web.Spec.Replicas != 1 || web.Status.ReadyReplicas != 1 {
		return fmt.Errorf("its HelmRelease has suspend %t, and its Deployment %s", release.Spec.Suspend, stateOf(&web))
	}
	o.version, o.generation = instance.Spec.Chart.Version, web.Generation
	return nil
}

// read waits until the application is up, and reads its files through its own Pods.
func (o *owner) read(ctx context.Context) (data, error) {
	found := data{}
	err := o.await(ctx, staysUp, "the application", func(ctx context.Context) error {
		if err := o.isUp(ctx); err != nil {
			return err
		}
		for _, claim := range o.method.claims {
			listing, err := o.exec(ctx, claim, listFiles)
			if err != nil {
				return err
			}
			found[claim] = files{}
			for line := range strings.Lines(listing) {
				name, text, _ := strings.Cut(strings.TrimSpace(line), "=")
				found[claim][name] = text
			}
			var bound corev1.PersistentVolumeClaim
			if err := o.admin.Get(ctx, client.ObjectKey{Namespace: o.namespace(), Name: claim}, &bound); err != nil {
				return err
			}
			o.volumes[claim] = bound.Spec.VolumeName
		}
		return nil
	})
	o.note("read %v from %v", found, o.volumes)
	return found, err
}

// readBack holds the application's files to what they must be after something has happened.
func (o *owner) readBack(ctx context.Context, broken promise, after string) error {
	found, err := o.read(ctx)
	if err != nil {
		return err
	}
	for _, claim := range o.method.claims {
		o.tally.add(checksMade, "reads of a live volume")
		if !o.isSame(found[claim], o.data[claim]) {
			return breachOf(broken, "%s: after %s, claim %s holds %v, want %v", o.namespace(), after, claim, found[claim], o.data[claim])
		}
	}
	return nil
}

// acceptData takes whatever the volumes hold for what they must hold.
func (o *owner) acceptData(ctx context.Context) (err error) {
	o.data, err = o.read(ctx)
	return err
}

func (o *owner) isSame(found, want files) bool {
	sure := func(all files) files {
		all = maps.Clone(all)
		maps.DeleteFunc(all, func(name, _ string) bool { return o.unsure.Has(name) })
		return all
	}
	return maps.Equal(sure(found), sure(want))
}

// auditRetained reads every volume that a Restore has replaced, in this namespace and in the deleted ones.
func (o *owner) auditRetained(ctx context.Context) (found []breach, err error) {
	for name, want := range o.retained {
		var volume corev1.PersistentVolume
		if err := o.admin.Get(ctx, client.ObjectKey{Name: name}, &volume); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		o.tally.add(checksMade, "reads of a retained volume")
		if volume.Labels[retainedLabel] == "" || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			found = append(found, breachOf(noDataLost, "volume %s is gone, or no longer retained", name))
			continue
		}
		held, err := readDir(driverPath(o.env, "volumes", volume.Spec.CSI.VolumeHandle))
		if err != nil || !o.isSame(held, want) {
			found = append(found, breachOf(noDataLost, "retained volume %s holds %v, want %v (error: %v)", name, held, want, err))
		}
	}
	return found, nil
}

// driverPath leads into the CSI driver's storage, which has the folders volumes and snapshots.
func driverPath(env *harness.Env, names ...string) string {
	return filepath.Join(string(node.In(env.Dir)), "csi", filepath.Join(names...))
}

func readDir(dir string) (files, error) {
	entries, err := os.ReadDir(dir)
	found := files{}
	for _, entry := range entries {
		content, readErr := os.ReadFile(filepath.Join(dir, entry.Name()))
		found[entry.Name()], err = strings.TrimSpace(string(content)), errors.Join(err, readErr)
	}
	return found, err
}
