//go:build e2e

package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const (
	firstVersion, otherVersion = "1.0.0", "1.1.0"
	// damagingVersion has a hook that overwrites the note, and then fails.
	damagingVersion = "2.0.0"
	repositoryName  = "restic"
	toRepository    = `"repository":{"secretName":"` + repositoryName + `"},"pvc":"` + webClaim + `"`
	// triesAtRest is how often work may fail once the faults have stopped. The first tries can still feel the last one.
	triesAtRest = 3
)

// method is one way to back up chart notes.
type method struct {
	name   string
	engine opsv1alpha1.OperationEngine
	class  string
	// backup holds the Backup's parameters, as members of a JSON object.
	backup string
	// claims are the application's, and backedUp those of them that a Backup holds.
	claims, backedUp []string
}

var (
	oneClaim, bothClaims = []string{webClaim}, []string{webClaim, databaseClaim}
	// methods has one owner for each. A guarded upgrade takes CSI snapshots: with Velero for Velero's owner.
	methods = []method{
		{"snapshot", opsv1alpha1.EngineSnapshot, node.StorageClass, "", bothClaims, bothClaims},
		{"snapshot, late binding", opsv1alpha1.EngineSnapshot, node.WaitingStorageClass, "", bothClaims, bothClaims},
		{"Velero's files", opsv1alpha1.EngineVelero, node.StorageClass, `"scope":"Application","defaultVolumesToFsBackup":true`, oneClaim, oneClaim},
		{"VolSync", opsv1alpha1.EngineVolSync, node.StorageClass, toRepository + `,"retain":{"last":"1"}`, bothClaims, oneClaim},
	}
)

// owner is a tenant whose application has data. It runs one Operation after another, knows what
// each volume must hold afterwards, and reads that back. Its steps return the promise that they saw broken.
type owner struct {
	*tenant
	*nodeRecords
	method method
	// patience is how long anything may take.
	patience time.Duration
	// hasBackup is set once the first Backup has succeeded.
	hasBackup atomic.Bool

	// operations counts those that it has created.
	operations int
	// agenda holds what is left to do in this namespace.
	agenda []func(context.Context) error
	// backup is the one to restore. It is nil until there is one of the present chart version.
	backup *backup
	// hasFailed says that the last Backup or Restore failed with nobody in its way, and is tried again.
	hasFailed bool

	// data is what the application's volumes must hold, and retained what the replaced ones must, by their names.
	data     data
	retained map[string]files
	// unsure holds the names of files whose writes got no answer.
	unsure sets.Set[string]
	// These are as of the last read. The generation is the Deployment's, which rises when it is stopped.
	version    string
	generation int64
	volumes    map[string]string
}

// backup is a Backup that has succeeded, and what it must bring back.
type backup struct {
	operation string
	engine    opsv1alpha1.OperationEngine
	data      data
}

func (o *owner) note(format string, args ...any) {
	o.history.note("%s (%s): %s", o.namespace(), o.method.name, fmt.Sprintf(format, args...))
}

// work goes on until it is time to rest, and then until what a fault has failed has succeeded after all.
func (o *owner) work(ctx context.Context, mustRest func() bool) error {
	for !mustRest() {
		if err := o.next(ctx); err != nil {
			return err
		}
	}
	for tries := 0; o.hasFailed; tries++ {
		if tries == triesAtRest && o.backup == nil {
			return breachOf(converges, "%s: no Backup succeeds, even without faults", o.namespace())
		}
		if tries == triesAtRest {
			return breachOf(restorable, "%s: %s can't be restored, even without faults", o.namespace(), o.backup.operation)
		}
		if err := o.next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (o *owner) next(ctx context.Context) error {
	switch {
	case !o.furnished:
		return o.moveIn(ctx)
	case o.backup == nil:
		return o.backUp(ctx)
	case o.hasFailed:
		return o.restore(ctx)
	}
	task := o.agenda[0]
	o.agenda = o.agenda[1:]
	return task(ctx)
}

// moveIn installs the application in a new namespace, and plans its life there.
func (o *owner) moveIn(ctx context.Context) error {
	o.agenda = []func(context.Context) error{
		o.restore, o.restoreAndUndo, o.restoreAndCancel, o.restoreAndCancel, o.restoreUnderQuota, o.upgrade, o.upgradeWithDamage,
	}
	shuffle(o.dice, o.agenda)
	// Lives differ in length, so that a short run deletes a namespace too.
	o.agenda = append(o.agenda[:2+o.dice.IntN(len(o.agenda)-1)], o.moveOut)
	o.furnished, o.backup, o.data = true, nil, data{}
	for _, object := range o.furniture() {
		if err := o.ensure(ctx, object); err != nil {
			return err
		}
	}
	return o.readBack(ctx, noDataLost, "the installation")
}

func (o *owner) furniture() []client.Object {
	namespace := gatedNamespace(o.namespace())
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	repository := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: repositoryName},
		StringData: map[string]string{"RESTIC_REPOSITORY": node.ResticRepository(namespace.Name), "RESTIC_PASSWORD": "test"},
	}
	instance := o.env.Instance(namespace.Name, releaseName)
	engines := string(o.method.engine)
	if o.method.engine == opsv1alpha1.EngineVolSync {
		engines += "," + string(opsv1alpha1.EngineSnapshot) // For guarded upgrades.
	}
	instance.Annotations[opsv1alpha1.TypeBackup.CapabilityAnnotation()] = engines
	instance.Annotations[opsv1alpha1.TypeRestore.CapabilityAnnotation()] = engines
	instance.Spec.AppRef.CatalogID = notesChart
	instance.Spec.Chart.Name, instance.Spec.Chart.URL, instance.Spec.Chart.Version = notesChart, o.charts, firstVersion
	instance.Spec.Release.Timeout = "1m"
	instance.Spec.Values.Inline.Raw = fmt.Appendf(nil, `{"image":%q,"storageClass":%q,"statefulSet":%t,"damageAtVersion":%q}`,
		node.ShellImage, o.method.class, slices.Contains(o.method.claims, databaseClaim), damagingVersion)
	return []client.Object{namespace, repository, instance}
}

// moveOut deletes the namespace in the middle of a restore in place, and doesn't wait for it to go.
func (o *owner) moveOut(ctx context.Context) error {
	op, err := o.submit(ctx, o.restoreSpec())
	if err != nil {
		return err
	}
	if op, err = o.follow(ctx, op, 1+o.dice.IntN(restoreSteps-1)); err != nil {
		return err
	}
	o.tally.add(namespacesDeleted, stepOf(op))
	o.note("deletes its namespace")
	o.ledger.doom(client.ObjectKey{Namespace: o.namespace()})
	err = o.discard(ctx, gatedNamespace(o.namespace()))
	o.life, o.furnished = o.life+1, false
	return err
}

// ensure creates an object. The answer to an earlier try may have been lost.
func (o *owner) ensure(ctx context.Context, object client.Object) error {
	return o.await(ctx, converges, "the creation of "+object.GetName(), func(ctx context.Context) error {
		// The ledger is audited against the lists of our own kinds.
		if kind, _ := o.user.GroupVersionKindFor(object); strings.HasSuffix(kind.Group, ".vworkspace.io") {
			return client.IgnoreAlreadyExists(o.create(ctx, object))
		}
		return client.IgnoreAlreadyExists(o.user.Create(ctx, object))
	})
}

func (o *owner) discard(ctx context.Context, object client.Object) error {
	return o.await(ctx, converges, "the deletion of "+object.GetName(), func(ctx context.Context) error {
		return client.IgnoreNotFound(o.delete(ctx, object))
	})
}

// errNotYet is the answer of a try that costs no request, and can be repeated sooner.
var errNotYet = errors.New("not yet")

// await tries until it succeeds. If that takes too long, the promise is broken.
func (o *owner) await(ctx context.Context, broken promise, what string, try func(context.Context) error) error {
	said := ""
	for deadline := time.Now().Add(o.patience); ; {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return breachOf(broken, "%s: waited %s for %s: %v", o.namespace(), o.patience, what, err)
		}
		period := 500 * time.Millisecond
		if errors.Is(err, errNotYet) {
			period = 20 * time.Millisecond
		} else if err.Error() != said {
			said = err.Error()
			o.note("waits for %s: %s", what, said)
		}
		if !pause(ctx, period) {
			return ctx.Err()
		}
	}
}
