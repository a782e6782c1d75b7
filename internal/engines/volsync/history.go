package volsync

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// historyAnnotation, on a history's ConfigMap, names the repository's Secret.
	historyAnnotation = "ops.vworkspace.io/restic-repository"
	// A history keeps the newest attempts of either kind. Those that failed are small, and matter for longer.
	keptSuccesses = 100
	keptFailures  = 1000
)

// attempt is one Backup to a repository. Later releases read it: add fields, and never change one.
type attempt struct {
	Operation string      `json:"operation"`
	Start     metav1.Time `json:"start"`
	// End is zero until its mover is gone.
	End metav1.Time `json:"end,omitzero"`
	// Snapshot is set if the Backup has succeeded. One that hasn't may have left a partial snapshot.
	Snapshot string         `json:"snapshot,omitempty"`
	Record   *claims.Record `json:"record,omitempty"`
	// Retain tells which earlier snapshots it had restic forget.
	Retain *retain `json:"retain,omitempty"`
	settings
}

// claim returns the claim that was backed up. It has no name if that isn't known.
func (a attempt) claim() claims.ClaimRecord {
	if a.Record == nil || len(a.Record.Claims) != 1 {
		return claims.ClaimRecord{}
	}
	return a.Record.Claims[0]
}

// history is the Backups to a repository, newest first. restic can't tell a partial snapshot from a whole one,
// and VolSync restores either. So a ConfigMap, which outlives the Operations, has an attempt under the UID of each.
type history []attempt

func historyName(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("vworkspace-restic-%x", sum[:8])
}

// storedAttempts returns a repository's ConfigMap, which has no resourceVersion if it doesn't exist, and what can be read of it.
func storedAttempts(ctx context.Context, run engines.Run, secret string) (*corev1.ConfigMap, map[string]attempt, error) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: run.Operation.Namespace, Name: historyName(secret)}}
	if err := run.Client.Get(ctx, client.ObjectKeyFromObject(stored), stored); client.IgnoreNotFound(err) != nil {
		return nil, nil, fmt.Errorf("reading ConfigMap %s: %w", stored.Name, err)
	}
	attempts := map[string]attempt{}
	for uid, text := range stored.Data {
		var one attempt
		if json.Unmarshal([]byte(text), &one) == nil {
			attempts[uid] = one
		}
	}
	return stored, attempts, nil
}

// updateHistory stores the Operation's attempt as change leaves it, or removes it if change returns false.
func updateHistory(ctx context.Context, run engines.Run, secret string, change func(*attempt) (keep bool)) error {
	stored, attempts, err := storedAttempts(ctx, run, secret)
	if err != nil {
		return err
	}
	uid, before := string(run.Operation.UID), stored.DeepCopy()
	own, exists := attempts[uid]
	if !exists {
		own = attempt{Operation: run.Operation.Name, Start: metav1.NewTime(run.Clock.Now())}
		if startedAt := run.Operation.Status.StartedAt; startedAt != nil {
			own.Start = *startedAt
		}
	}
	stored.Data = labels.Merge(stored.Data, nil)
	delete(stored.Data, uid)
	if change(&own) {
		text, err := json.Marshal(own)
		if err != nil {
			return fmt.Errorf("encoding the record of the Backup: %w", err)
		}
		attempts[uid], stored.Data[uid] = own, string(text)
	}
	for _, old := range surplus(attempts) {
		delete(stored.Data, old)
	}
	switch {
	case maps.Equal(stored.Data, before.Data):
		return nil
	case stored.ResourceVersion != "":
		return run.Client.Patch(ctx, stored, client.MergeFrom(before))
	}
	// Brought back by Velero, it would lack the Backups since.
	stored.Labels = labels.Merge(run.Labels(), labels.Set{opsv1alpha1.ExcludeFromBackupLabel: "true"})
	stored.Annotations = map[string]string{historyAnnotation: secret}
	return run.Client.Create(ctx, stored)
}

// surplus returns the keys of the attempts that are too old to be kept.
func surplus(attempts map[string]attempt) (keys []string) {
	room := map[bool]int{true: keptSuccesses, false: keptFailures}
	for _, key := range slices.SortedFunc(maps.Keys(attempts), func(a, b string) int { return newestFirst(attempts[a], attempts[b]) }) {
		hasSucceeded := attempts[key].Snapshot != ""
		if room[hasSucceeded]--; room[hasSucceeded] < 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

func newestFirst(a, b attempt) int {
	return b.Start.Compare(a.Start.Time)
}

func historyOf(attempts map[string]attempt) history {
	return slices.SortedFunc(maps.Values(attempts), newestFirst)
}

func readHistory(ctx context.Context, run engines.Run, secret string) (history, error) {
	attempts, err := readAttempts(ctx, run, secret)
	return historyOf(attempts), err
}

// readAttempts also finds the Backups that are not in the ConfigMap, such as an earlier release's, while their Operations exist.
func readAttempts(ctx context.Context, run engines.Run, secret string) (map[string]attempt, error) {
	_, stored, err := storedAttempts(ctx, run, secret)
	if err != nil {
		return nil, err
	}
	attempts, err := failedOperations(ctx, run, secret)
	if err != nil {
		return nil, err
	}
	sources, err := succeededSources(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if source.Spec.Restic.Repository == secret {
			attempts[source.Labels[opsv1alpha1.OperationLabel]] = attemptOf(source)
		}
	}
	maps.Copy(attempts, stored)
	return attempts, nil
}

func attemptOf(source replication) attempt {
	one := attempt{
		Operation: source.Name, Start: source.CreationTimestamp, End: source.Status.LastSyncTime,
		Snapshot: saved(source), Record: claims.ReadRecord(&source), Retain: source.Spec.Restic.Retain,
	}
	if security := source.Spec.Restic.MoverSecurityContext; security != nil {
		one.Mover.identity = identity{security.RunAsUser, security.RunAsGroup, security.FSGroup, security.SupplementalGroups}
	}
	return one
}

// failedOperations returns the Backups to a repository whose movers may have run, and that have not succeeded.
func failedOperations(ctx context.Context, run engines.Run, secret string) (map[string]attempt, error) {
	var operations opsv1alpha1.OperationList
	if err := run.Client.List(ctx, &operations, client.InNamespace(run.Operation.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Operations: %w", err)
	}
	attempts := map[string]attempt{}
	for _, op := range operations.Items {
		status, last := op.Status, meta.FindStatusCondition(op.Status.Conditions, string(op.Status.Phase))
		hasRun := status.EngineRef != nil && status.EngineRef.Kind == sourceKind.Kind && status.StartedAt != nil && status.FinishedAt != nil
		if !hasRun || status.Phase == opsv1alpha1.PhaseSucceeded || last != nil && last.Reason == reasonVolumeEmpty {
			continue
		}
		var p location
		if (engines.Run{Operation: &op}).Parameters(&p) == nil && p.Repository.SecretName == secret {
			attempts[string(op.UID)] = attempt{Operation: op.Name, Start: *status.StartedAt, End: *status.FinishedAt}
		}
	}
	return attempts, nil
}

// lastOf returns an instance's newest successful Backup, or an empty attempt.
func (h history) lastOf(instance string) attempt {
	for _, one := range h {
		if one.claim().Name != "" && one.Record.Instance(instance) != nil {
			return one
		}
	}
	return attempt{}
}

// selection picks a snapshot in the only way that VolSync can: the newest up to a time, and then some further back.
type selection struct {
	AsOf     metav1.Time `json:"asOf,omitzero"`
	Previous int32       `json:"previous,omitempty"`
}

// choice is a selection that passes over the Backups that did not succeed.
type choice struct {
	selection
	// expected is the Backup that it leads to, unless snapshots have been forgotten. It is empty if none is known.
	expected attempt
	// passedOver names the failed Backups in the way.
	passedOver []string
}

func (h history) choose(wanted selection) choice {
	chosen, stepsLeft := choice{selection: wanted}, wanted.Previous
	for _, one := range h {
		switch {
		case !wanted.AsOf.IsZero() && one.Start.After(wanted.AsOf.Time):
		case one.Snapshot == "":
			chosen.selection = selection{AsOf: metav1.NewTime(one.Start.Add(-time.Second)), Previous: stepsLeft}
			chosen.passedOver = append(chosen.passedOver, one.Operation)
		case stepsLeft == 0:
			chosen.expected = one
			return chosen
		default:
			stepsLeft--
		}
	}
	return chosen
}

// maker returns the Backup that stored a snapshot: the one that succeeded with it, or else the one that was running when it was taken.
func (h history) maker(snapshot string, taken time.Time) (attempt, bool) {
	i := slices.IndexFunc(h, func(one attempt) bool { return one.Snapshot == snapshot })
	if i < 0 {
		i = slices.IndexFunc(h, func(one attempt) bool {
			return !taken.Before(one.Start.Time) && (one.End.IsZero() || !taken.Truncate(time.Second).After(one.End.Time))
		})
	}
	if i < 0 {
		return attempt{}, false
	}
	return h[i], true
}
