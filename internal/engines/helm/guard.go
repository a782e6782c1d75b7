package helm

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// stage is a part of a guarded upgrade. Each is recorded before it is acted on.
type stage string

const (
	backingUp stage = "BackingUp"
	// backedUp means that the instance may now be changed.
	backedUp stage = "BackedUp"
	// rolledBack means that the Restore may now be created.
	rolledBack stage = "RolledBack"
	restoring  stage = "Restoring"
)

// childRecheck paces the wait for a child.
const childRecheck = 2 * time.Second

func steps(p parameters) []engines.Step {
	switch onFailure := engines.ParametersPath("onFailure"); {
	case p.restores():
		return []engines.Step{{Type: opsv1alpha1.TypeBackup, Field: onFailure}, {Type: opsv1alpha1.TypeRestore, Field: onFailure}}
	case p.backsUp():
		return []engines.Step{{Type: opsv1alpha1.TypeBackup, Field: engines.ParametersPath("backupFirst")}}
	}
	return nil
}

// advance takes the next step of an upgrade, guarded or not.
func (c checkpoint) advance(ctx context.Context, run engines.Run, p parameters) (engines.Result, error) {
	stopping := !c.StoppingSince.IsZero()
	switch c.Stage {
	case backingUp:
		return c.followBackup(ctx, run)
	case backedUp:
		if c.Stage = ""; !stopping {
			return c.begin(ctx, run, p)
		}
	case rolledBack:
		if !stopping {
			return c.startRestore(ctx, run)
		}
		return c.followRestore(ctx, run)
	case restoring:
		return c.followRestore(ctx, run)
	}

	result, err := c.follow(ctx, run)
	// Only Helm's own failure can have touched the data, and old data fits only the old spec.
	damaged := result.Outcome == engines.Failed && c.Rollback != nil && c.Rollback.Reason == reasonFailed
	if err != nil || !p.restores() || !damaged {
		return result, err
	}
	c.Failure = result.Message
	if stopping || fingerprint(run.Target) != c.Before {
		return c.dataNotBack(run, reasonFailed, "no Restore was begun"), nil
	}
	c.Stage = rolledBack
	return c.running(reasonRestoring, "%s. Putting the data back", c.Failure), nil
}

func (c checkpoint) startBackup(ctx context.Context, run engines.Run) (engines.Result, error) {
	name, err := createChild(ctx, run, opsv1alpha1.TypeBackup, nil)
	if refusal.Final(err) {
		return c.ended(engines.Failed, reasonBackupFailed, "The instance is unchanged, because its Backup was refused: %v", err), nil
	} else if err != nil {
		return engines.Result{}, err
	}
	result := c.awaiting(reasonBackingUp, "Waiting for Backup %s", name)
	result.Outputs = map[string]string{outputBackup: name}
	return result, nil
}

func (c checkpoint) followBackup(ctx context.Context, run engines.Run) (engines.Result, error) {
	backup, err := readChild(ctx, run, opsv1alpha1.TypeBackup)
	var result engines.Result
	switch {
	case err != nil:
		return result, err
	case backup != nil && !backup.Status.Phase.Terminal():
		result = c.awaiting(reasonBackingUp, "Waiting for Backup %s", backup.Name)
	case !c.StoppingSince.IsZero():
		result = c.ended(engines.Stopped, reasonStopped, "The instance is unchanged")
	case backup == nil:
		return c.ended(engines.Failed, opsv1alpha1.ReasonExternalDeletion, "The instance is unchanged, because its Backup is gone; create a new Operation"), nil
	case backup.Status.Phase != opsv1alpha1.PhaseSucceeded:
		result = c.ended(engines.Failed, reasonBackupFailed, "The instance is unchanged, because Backup %s", ending(backup))
	default:
		c.Stage = backedUp
		result = c.running(reasonUpgrading, "Backup %s has succeeded; about to upgrade", backup.Name)
	}
	if backup != nil {
		result.Outputs = map[string]string{outputBackup: backup.Name}
	}
	return result, nil
}

func (c checkpoint) startRestore(ctx context.Context, run engines.Run) (engines.Result, error) {
	// The name is a DNS label, which Go and JSON quote alike.
	inPlace := fmt.Appendf(nil, `{"fromOperation":%q,"inPlace":true}`, childName(run, opsv1alpha1.TypeBackup))
	name, err := createChild(ctx, run, opsv1alpha1.TypeRestore, &runtime.RawExtension{Raw: inPlace})
	if refusal.Final(err) {
		return c.dataNotBack(run, reasonRestoreFailed, "the Restore was refused: "+err.Error()), nil
	} else if err != nil {
		return engines.Result{}, err
	}
	c.Stage = restoring
	result := c.awaiting(reasonRestoring, "%s. Waiting for Restore %s", c.Failure, name)
	result.Outputs = map[string]string{outputRestore: name}
	return result, nil
}

func (c checkpoint) followRestore(ctx context.Context, run engines.Run) (engines.Result, error) {
	restore, err := readChild(ctx, run, opsv1alpha1.TypeRestore)
	switch {
	case err != nil:
		return engines.Result{}, err
	case restore == nil:
		return c.dataNotBack(run, reasonRestoreFailed, "its Restore was never created, or has been deleted"), nil
	case !restore.Status.Phase.Terminal():
		return c.awaiting(reasonRestoring, "%s. Waiting for Restore %s", c.Failure, restore.Name), nil
	case restore.Status.Phase != opsv1alpha1.PhaseSucceeded:
		return c.dataNotBack(run, reasonRestoreFailed, "Restore "+ending(restore)), nil
	}
	return c.ended(engines.Failed, reasonFailed, "%s. The instance is back at version %s, and Restore %s has put its data back",
		c.Rollback.Cause, c.FromVersion, restore.Name), nil
}

// dataNotBack leads with the data, since the end of a long message is cut.
func (c checkpoint) dataNotBack(run engines.Run, reason, why string) engines.Result {
	return c.ended(engines.Failed, reason, "The data was not put back from Backup %s: %s. %s",
		childName(run, opsv1alpha1.TypeBackup), oneline.Of(why, maxCause), c.Failure)
}

func (c checkpoint) awaiting(reason, format string, args ...any) engines.Result {
	result := c.running(reason, format, args...)
	result.RecheckAfter = childRecheck
	return result
}
