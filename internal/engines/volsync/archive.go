package volsync

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Archive is the restic snapshots that Backups stored. It goes by their records, as only a mover can open a repository.
// A group is a namespace.
type Archive struct{}

// Layout implements archive.Archive.
func (Archive) Layout() archive.Layout {
	return archive.Layout{Engine: opsv1alpha1.EngineVolSync, API: sourceKind, IsLocal: true, Watches: []archive.Watch{
		{Kind: sourceKind, Label: opsv1alpha1.OperationLabel, Group: metav1.Object.GetNamespace},
		{Kind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Label: opsv1alpha1.OperationLabel, Group: metav1.Object.GetNamespace},
	}}
}

// success is an attempt that stored a snapshot.
type success struct {
	attempt
	operation types.UID
	// isUncertain means that a later Backup's retain is not on record.
	isUncertain bool
}

// Read implements archive.Archive.
func (Archive) Read(ctx context.Context, from archive.Readers, namespace string) ([]archive.Backup, error) {
	home, err := archive.Living(ctx, from.Live, namespace)
	if home == nil {
		return nil, err
	}
	repositories, err := readSuccesses(ctx, from.Live, namespace)
	if err != nil {
		return nil, err
	}
	var backups []archive.Backup
	for _, secret := range slices.Sorted(maps.Keys(repositories)) {
		for _, one := range remembered(slices.Collect(maps.Values(repositories[secret]))) {
			b := backupOf(home, secret, one)
			if isListed, err := b.DescribeFromShelf(ctx, from); err != nil {
				return nil, err
			} else if isListed && archive.IsName(secret) {
				b.Status.Contents = opsv1alpha1.ContentsVolumes
				backups = append(backups, b)
			}
		}
	}
	return backups, nil
}

// readSuccesses returns a namespace's successful Backups, by their repository's Secret and their Operation's UID.
func readSuccesses(ctx context.Context, reader client.Reader, namespace string) (map[string]map[string]success, error) {
	all := map[string]map[string]success{}
	add := func(secret, uid string, one attempt) {
		if all[secret] == nil {
			all[secret] = map[string]success{}
		}
		if one.Retain == nil {
			one.Retain = all[secret][uid].Retain
		}
		all[secret][uid] = success{attempt: one, operation: types.UID(uid)}
	}
	// The first release kept no history, so its Backups are known for as long as their ReplicationSources exist.
	sources, err := succeededSources(ctx, reader, namespace)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		one, uid := attemptOf(source), source.Labels[opsv1alpha1.OperationLabel]
		one.Operation = archive.StandIn(namespace, source.Name, types.UID(uid)).Operation.Name
		add(source.Spec.Restic.Repository, uid, one)
	}
	var histories corev1.ConfigMapList
	if err := reader.List(ctx, &histories, client.InNamespace(namespace), client.HasLabels{opsv1alpha1.OperationLabel}); err != nil {
		return nil, fmt.Errorf("listing ConfigMaps: %w", err)
	}
	for _, stored := range histories.Items {
		secret := stored.Annotations[historyAnnotation]
		if stored.Name != historyName(secret) {
			continue
		}
		for uid, text := range stored.Data {
			var one attempt
			if json.Unmarshal([]byte(text), &one) == nil && one.Snapshot != "" {
				add(secret, uid, one)
			}
		}
	}
	return all, nil
}

// succeededSources lists the ReplicationSources of ours that have stored a snapshot. A tenant may have
// written them, so none of their quantities is read: a long exponent would take hours to parse.
func succeededSources(ctx context.Context, reader client.Reader, namespace string) ([]replication, error) {
	type source struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Restic struct {
				Repository           string                     `json:"repository"`
				Retain               *retain                    `json:"retain"`
				MoverSecurityContext *corev1.PodSecurityContext `json:"moverSecurityContext"`
			} `json:"restic"`
		} `json:"spec"`
		Status replicationStatus `json:"status"`
	}
	sources, err := engines.List[source](ctx, reader, sourceKind, client.InNamespace(namespace), client.HasLabels{opsv1alpha1.OperationLabel})
	if err != nil {
		return nil, fmt.Errorf("listing ReplicationSources: %w", err)
	}
	var found []replication
	for _, s := range sources {
		one, options := replication{ObjectMeta: s.ObjectMeta, Status: s.Status}, s.Spec.Restic
		one.Spec.Restic = restic{Repository: options.Repository, Retain: options.Retain, MoverSecurityContext: options.MoverSecurityContext}
		if one.Status.LastManualSync != "" && saved(one) != "" {
			found = append(found, one)
		}
	}
	return found, nil
}

func backupOf(home *corev1.Namespace, secret string, one success) archive.Backup {
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: home.Name, Name: one.Operation, UID: one.operation}}
	b := archive.New(engines.Run{Operation: op}, opsv1alpha1.EngineVolSync, nil, one.Start)
	b.Status.Source.NamespaceUID, b.Status.Offsite, b.RepositorySecret = home.UID, true, secret
	b.Status.EngineRef = &opsv1alpha1.ObjectReference{Kind: "Secret", Namespace: home.Name, Name: secret}
	if one.claim().Name != "" && len(one.Record.Instances) == 1 {
		b.Status.Source.Instance = one.Record.Instances[0].Name
		b.SetChart(one.Record)
		b.AddVolume(one.claim(), nil)
	}
	if one.isUncertain {
		b.Doubt("The retain of a later Backup to this repository is not on record, so restic may have forgotten this snapshot.")
	}
	return b
}

// Description implements archive.Archive.
func (Archive) Description(ctx context.Context, from archive.Readers, point *opsv1alpha1.RestorePoint) (*bundle.Description, error) {
	return from.Shelved(ctx, point.Status.Source)
}

// errWholeRepository is why validation refuses to pin or delete such a point.
var errWholeRepository = errors.New("VolSync can't keep or delete one snapshot of a repository")

// Pin implements archive.Archive.
func (Archive) Pin(context.Context, client.Client, *archive.Backup, bool) error {
	return errWholeRepository
}

// Delete implements archive.Archive.
func (Archive) Delete(context.Context, engines.Run) (engines.Result, error) {
	return engines.Result{}, errWholeRepository
}
