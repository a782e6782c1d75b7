package velero

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// choice is the backup that a Restore names, and the part of it that the Restore is for.
type choice struct {
	backup *backupObject
	// source is the namespace in the backup, and namespace the Operation's own as it is now.
	source    string
	namespace *claims.Namespace
	// record is made up from the present namespace, unless isRecorded.
	record     *claims.Record
	isRecorded bool

	instances []claims.InstanceRecord
	selectors []metav1.LabelSelector
	// claims are those whose data is wanted.
	claims []string
	// copies are the completed ones of the whole source namespace, if any data is wanted.
	copies []transfer
}

// choose reads the backup, or returns why it can't be restored.
func (v velero) choose(ctx context.Context, run engines.Run) (*choice, *engines.Result, error) {
	var p restoreParameters
	if err := run.Parameters(&p); err != nil {
		return nil, nil, err
	}
	if failure, err := claims.CheckPoint(ctx, run); failure != nil || err != nil {
		return nil, failure, err
	}
	facts, here := run.Operation.Status.Admitted.Facts, run.Operation.Namespace
	name := cmp.Or(facts[factBackupName], p.BackupName)
	backup, err := find[backupObject](ctx, v, run.Client, backupKind, name)
	switch {
	case err != nil:
		return nil, nil, err
	case backup == nil:
		return nil, new(backupNotFound(name)), nil
	case !admitted(facts, backup, here):
		return nil, new(claims.Replaced("Velero Backup", name)), nil
	case backup.Status.Phase != phaseCompleted:
		// Velero itself would restore from it all the same.
		return nil, new(unusable("Velero Backup %s is in phase %q, and only a Completed one is restored", name, backup.Status.Phase)), nil
	}
	c := &choice{backup: backup, source: cmp.Or(originOf(backup).namespace, here)}
	for source := range p.NamespaceMapping {
		c.source = source
	}
	if !mayHold(backup.Spec.IncludedNamespaces, c.source) {
		return nil, new(unusable(
			"Velero Backup %s does not hold namespace %s; name the one that it holds in namespaceMapping", name, c.source)), nil
	}
	if c.namespace, err = claims.Read(ctx, run.Client, here); err != nil {
		return nil, nil, err
	}
	c.readRecord(run.Target)
	if p.Scope == scopeNamespace {
		c.instances, c.selectors, c.claims = c.record.Instances, namespaceSelectors(), c.record.ClaimNames()
	} else if failure, err := c.chooseApplication(ctx, run); failure != nil || err != nil {
		return nil, failure, err
	}
	if !p.wantsVolumes() {
		c.claims = nil
		return c, nil, nil
	}
	if captured, known := backup.Annotations[capturedAnnotation]; known {
		if lacking := sets.New(c.claims...).Delete(strings.Split(captured, ",")...); lacking.Len() > 0 {
			return nil, new(holdsNoData(name, sets.List(lacking))), nil
		}
	}
	c.copies, err = v.copiesIn(ctx, run.Client, name, c.source)
	return c, nil, err
}

// readRecord takes a backup without a record to hold what the namespace has, or lacks, now.
func (c *choice) readRecord(target *appsv1alpha1.ApplicationInstance) {
	c.record = claims.ReadRecord(c.backup)
	if c.isRecorded = c.record != nil && originOf(c.backup).namespace == c.source; c.isRecorded {
		return
	}
	instance := c.namespace.RecordInstance(target)
	all := sets.New(instance.Claims...).Insert(c.namespace.Application(target).Missing...)
	instance.Claims = sets.List(all)
	for _, claim := range c.namespace.Claims {
		all.Insert(claim.Name)
	}
	c.record = &claims.Record{Instances: []claims.InstanceRecord{instance}}
	for _, name := range sets.List(all) {
		c.record.Claims = append(c.record.Claims, claims.ClaimRecord{Name: name})
	}
}

// chooseApplication narrows the choice to the target.
func (c *choice) chooseApplication(ctx context.Context, run engines.Run) (*engines.Result, error) {
	instance := c.record.Instance(run.Target.Name)
	if c.isRecorded {
		instance = instanceIn(c.record, c.backup, run)
	}
	if instance == nil {
		return new(unusable("Velero Backup %s holds no instance %s", c.backup.Name, claims.SourceInstance(run))), nil
	}
	var siblings appsv1alpha1.ApplicationInstanceList
	if err := run.Client.List(ctx, &siblings, client.InNamespace(run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing instances: %w", err)
	}
	for _, sibling := range siblings.Items {
		if sibling.Name != run.Target.Name && sibling.Spec.Release != nil && sibling.Spec.Release.Name == instance.Release {
			return new(unusable("the backup's objects are those of release %s, which here is instance %s's; make that the target",
				instance.Release, sibling.Name)), nil
		}
	}
	c.instances, c.selectors, c.claims = []claims.InstanceRecord{*instance}, applicationSelectors(instance, c.isRecorded), instance.Claims
	return nil, nil
}

// instanceIn returns the instance of a Backup's record that a Restore is for, or nil.
func instanceIn(record *claims.Record, backup *backupObject, run engines.Run) *claims.InstanceRecord {
	instance := record.Instance(claims.SourceInstance(run))
	if instance == nil && claims.PointOf(run) == nil && originOf(backup).namespace != run.Operation.Namespace {
		// A copy's target need not have the name of its original.
		return record.Instance(backup.Labels[appsv1alpha1.InstanceLabel])
	}
	return instance
}

// copiesIn lists a Backup's completed copies of the volumes of one namespace.
func (v velero) copiesIn(ctx context.Context, reader client.Reader, backup, namespace string) ([]transfer, error) {
	all, err := v.transfers(ctx, reader, backupKind, backup)
	return slices.DeleteFunc(all, func(t transfer) bool { return !t.completed() || t.source().Namespace != namespace }), err
}

// mayHold reports whether a Backup's namespaces can include one. A glob is given the benefit of the doubt.
func mayHold(included []string, namespace string) bool {
	return len(included) == 0 || slices.ContainsFunc(included, func(entry string) bool {
		return entry == namespace || strings.ContainsAny(entry, "*?[{")
	})
}

func unusable(format string, args ...any) engines.Result {
	return engines.Report(engines.Failed, claims.ReasonBackupNotUsable, format, args...)
}

func backupNotFound(name string) engines.Result {
	return engines.Report(engines.Failed, claims.ReasonBackupNotFound,
		"there is no Velero Backup %s; it was never made, or it has expired or been deleted", name)
}

func holdsNoData(backup string, names []string) engines.Result {
	return engines.Report(engines.Failed, claims.ReasonVolumesMissed, "Velero Backup %s holds no data of %s; nothing was changed: "+
		"choose another backup, or set restorePVs to false to restore objects only", backup, claims.Join(names))
}

func orNothing(failure *engines.Result) engines.Result {
	if failure == nil {
		return engines.Result{}
	}
	return *failure
}
