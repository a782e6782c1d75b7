package velero

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// discardBudget is how long what was staged may take to go.
const discardBudget = 10 * time.Minute

// stagedRestore is the checkpoint of a Restore that is not in place, and stages the claims that were copied as files.
//
// Velero would fill them through the Pods that they were copied through, which may be a Job's that is not restored,
// or be unable to start, or lack the rights to remove Velero's mark. Helpers have none of these troubles.
type stagedRestore struct {
	steps.Position
	Files   stagePlan    `json:"files"`
	Area    staging.Area `json:"area"`
	Objects plan         `json:"objects"`
	// Pods are those through which a staged claim was copied. They come back without their copies.
	Pods []string `json:"pods"`
	// Verdict is the message with which the objects were restored.
	Verdict string `json:"verdict,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Format implements engines.Checkpoint.
func (stagedRestore) Format() engines.Format {
	return engines.Format{Kind: "VeleroRestore", Version: 2}
}

// readStagedRestore returns nil if the checkpoint is a plan.
func readStagedRestore(run engines.Run) (*stagedRestore, error) {
	if version, err := run.CheckpointVersion(); err != nil || version == (plan{}).Format().Version {
		return nil, err
	}
	state := &stagedRestore{}
	return state, run.Checkpoint(state)
}

func (r restore) runner(run engines.Run, state *stagedRestore) steps.Runner {
	h := handover{restore: r, run: run, stagedRestore: state}
	return steps.Runner{
		Run: run, Checkpoint: state, Position: &state.Position, UndoBudget: discardBudget,
		Procedure: steps.Procedure{
			{Name: "StagingVolumes", Do: h.stage, Undo: h.discard, UndoReason: "DiscardingVolumes"},
			{Name: "ReservingVolumes", Do: h.reserve},
			{Name: "RequestingObjects", Do: h.request, Stop: h.stopObjects, Reason: reason(restoreKind, "Queued")},
			{Name: "RestoringObjects", Do: h.awaitObjects, Stop: h.stopObjects, Reason: reason(restoreKind, "InProgress")},
			{Name: "ReleasingVolumes", Do: h.release, Final: true},
		},
	}
}

// planStagedRestore returns nil if no claim was copied as files, or if only Velero can provide the volumes:
// it knows a claim that has no record, and maps a StorageClass that this cluster lacks.
func (c *choice) planStagedRestore(ctx context.Context, run engines.Run) (*stagedRestore, error) {
	files := stagePlan{Backup: c.backup.Name, BackupUID: c.backup.UID, Source: c.source}
	for _, name := range c.claims {
		if claim := c.stored(name); claim.Method == inFiles {
			files.Claims = append(files.Claims, claim)
		}
	}
	if len(files.Claims) == 0 || !c.isRecorded {
		return nil, nil
	}
	files.Unwanted = c.othersThan(files.Claims)
	area, refused, err := staging.Layout(ctx, run, c.namespace, files.contents())
	if refused != nil || err != nil {
		return nil, err
	}
	if isPlaced, err := c.place(ctx, run, files, area); !isPlaced || err != nil {
		return nil, err
	}
	pods := sets.New[string]()
	for _, t := range c.copies {
		if slices.ContainsFunc(files.Claims, func(claim storedClaim) bool { return claim.Name == t.source().Name }) {
			pods.Insert(t.Spec.Pod.Name)
		}
	}
	return &stagedRestore{Files: files, Area: area, Pods: sets.List(pods)}, nil
}

// place gives each volume that needs a node the one on which it was copied. If that is gone, the application's own Pods
// choose best, and nothing is staged. But a claim that was copied through another Pod can be filled in no other way.
func (c *choice) place(ctx context.Context, run engines.Run, files stagePlan, area staging.Area) (isPlaced bool, err error) {
	var nodes corev1.NodeList
	if err := run.Client.List(ctx, &nodes); err != nil {
		return false, fmt.Errorf("listing nodes: %w", err)
	}
	lacksNode, needsHelper := false, false
	for i, volume := range area.Volumes {
		pod := files.claim(volume.Claim).Pod
		needsHelper = needsHelper || !slices.ContainsFunc(c.instances, func(instance claims.InstanceRecord) bool {
			return slices.ContainsFunc(instance.Workloads, func(w claims.WorkloadRecord) bool { return slices.Contains(w.Pods, pod) })
		})
		var class storagev1.StorageClass
		if err := run.Client.Get(ctx, client.ObjectKey{Name: volume.Class}, &class); err != nil {
			return false, fmt.Errorf("reading StorageClass %s: %w", volume.Class, err)
		}
		if ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
			continue
		}
		was := c.copies[slices.IndexFunc(c.copies, func(t transfer) bool { return t.Spec.Pod.Name == pod })].Spec.Node
		area.Volumes[i].Node = was
		lacksNode = lacksNode || !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == was && takesPods(node) })
	}
	if !lacksNode || !needsHelper {
		return !lacksNode, nil
	}
	refused, err := area.Place(ctx, run, c.namespace)
	return refused == nil, err
}

func takesPods(node corev1.Node) bool {
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, isReady)
}
