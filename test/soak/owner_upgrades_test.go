//go:build e2e

package soak

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func (o *owner) upgrade(ctx context.Context) error {
	if o.version == firstVersion {
		return o.guardedUpgrade(ctx, otherVersion)
	}
	return o.guardedUpgrade(ctx, firstVersion)
}

func (o *owner) upgradeWithDamage(ctx context.Context) error {
	return o.guardedUpgrade(ctx, damagingVersion)
}

// guardedUpgrade must leave the data as it is, whether it succeeds or not.
func (o *owner) guardedUpgrade(ctx context.Context, version string) error {
	former := o.version
	parameters := fmt.Sprintf(`{"targetVersion":%q,"onFailure":"RollbackAndRestore","valuesPatch":{%q:true}}`, version, upgradeMark+o.nextName())
	op, err := o.run(ctx, specOf(releaseName, opsv1alpha1.TypeUpgrade, parameters))
	if err != nil {
		return err
	}
	if reasonOf(op, opsv1alpha1.ConditionFailed) == "RestoreFailed" {
		return o.restoreByHand(ctx, op)
	}
	if err := o.readBack(ctx, noDataLost, ending(op)); err != nil {
		return err
	}
	want := former
	if succeeded(op) {
		want, o.backup = version, nil // Data is restored only under the version that wrote it.
	}
	if o.version != want || want == damagingVersion {
		return breachOf(honestSuccess, "%s: after %s from %s to %s, version %s runs", o.namespace(), ending(op), former, version, o.version)
	}
	return nil
}

// restoreByHand follows an Upgrade which says that a fault kept it from putting the data back. Its Backup must still do that.
func (o *owner) restoreByHand(ctx context.Context, upgrade *opsv1alpha1.Operation) error {
	child, _ := o.witness.latest(client.ObjectKey{Namespace: upgrade.Namespace, Name: upgrade.Status.Outputs["backupOperation"]})
	if child == nil {
		return breachOf(noDataLost, "%s: %s names no Backup", o.namespace(), ending(upgrade))
	}
	o.backup, o.hasFailed = &backup{operation: child.Name, engine: child.Spec.Engine, data: o.data}, true
	return o.acceptData(ctx)
}
