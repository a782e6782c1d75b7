package leftovers

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const restoreUID = "01900000-0000-7000-8000-000000000001"

func restore(phase opsv1alpha1.OperationPhase) []client.Object {
	op := operation(restoreUID, phase)
	op.Spec.Type = opsv1alpha1.TypeRestore
	return []client.Object{op}
}

// indexedCluster serves the cache's index and the server's field selector. If ourError is set, it answers every read of Operations.
func indexedCluster(ourError error, objects ...client.Object) client.Client {
	phaseOf := func(op client.Object) []string { return []string{string(op.(*opsv1alpha1.Operation).Status.Phase)} }
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).
		WithIndex(&opsv1alpha1.Operation{}, byUnfinishedUID, unfinishedUID).WithIndex(&opsv1alpha1.Operation{}, phaseField, phaseOf).
		WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if kind, _ := c.GroupVersionKindFor(list); kind.Kind != "OperationList" {
					return c.List(ctx, list, options...)
				} else if ourError != nil {
					return ourError
				}
				partial, wantsMetadata := list.(*metav1.PartialObjectMetadataList)
				if !wantsMetadata {
					return c.List(ctx, list, options...)
				}
				// The fake client can't select metadata by a field of the status.
				var whole opsv1alpha1.OperationList
				err := c.List(ctx, &whole, options...)
				for _, op := range whole.Items {
					partial.Items = append(partial.Items, metav1.PartialObjectMetadata{ObjectMeta: op.ObjectMeta})
				}
				return err
			},
		}).Build()
}

func releasedVolume() *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "volume"},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			ClaimRef:                      &corev1.ObjectReference{Namespace: "team", Name: "data", UID: "former-claim"},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased},
	}
}

// isLeftToBeDeleted reports whether the volume has been handed to its provisioner.
func isLeftToBeDeleted(t *testing.T, cluster client.Reader) bool {
	t.Helper()
	var volume corev1.PersistentVolume
	if err := cluster.Get(t.Context(), client.ObjectKey{Name: "volume"}, &volume); err != nil {
		t.Fatal(err)
	}
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func TestWhatIsStagedGoesOnceItsOperationHasEnded(t *testing.T) {
	running, failed := restore(opsv1alpha1.PhaseRunning), restore(opsv1alpha1.PhaseFailed)
	for name, c := range map[string]struct {
		cached, live []client.Object
		ourError     error
		wantRemoved  bool
	}{
		"finished":                    {cached: failed, live: failed, wantRemoved: true},
		"gone":                        {wantRemoved: true},
		"running":                     {cached: running, live: running},
		"running, and not yet cached": {live: running},
		"waiting in a restored store": {cached: failed, live: restore(opsv1alpha1.PhasePending)},
		"our server is down":          {ourError: apierrors.NewServiceUnavailable("down")},
		"our APIService is gone":      {ourError: apierrors.NewNotFound(schema.GroupResource{}, "")},
	} {
		volume := releasedVolume()
		volume.Labels = map[string]string{staging.Label: restoreUID}
		// Velero creates a namespace again without our labels.
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: policy.StagingNamespace(restoreUID)}}
		for kind, leftover := range map[string]client.Object{"volume": volume, "namespace": namespace} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				cache, live := indexedCluster(nil, append(c.cached, leftover)...), indexedCluster(c.ourError, append(c.live, leftover)...)
				s := &stagedSweeper{cache: cache, live: live, staged: map[schema.GroupVersionKind]client.Reader{staging.VolumeKind: cache}}
				if _, err := s.Reconcile(t.Context(), requestNamed(restoreUID)); (err != nil) != (c.ourError != nil) {
					t.Errorf("got %v", err)
				}
				isGone := apierrors.IsNotFound(live.Get(t.Context(), client.ObjectKeyFromObject(leftover), leftover))
				if isRemoved := isGone || kind == "volume" && isLeftToBeDeleted(t, live); isRemoved != c.wantRemoved {
					t.Errorf("removed = %v", isRemoved)
				}
			})
		}
	}
}

func TestAnOperationThatStagedNothingCostsNoRequest(t *testing.T) {
	// A read of the cluster would panic.
	cache := indexedCluster(nil, releasedVolume())
	s := &stagedSweeper{cache: cache, staged: map[schema.GroupVersionKind]client.Reader{staging.VolumeKind: cache}}
	if _, err := s.Reconcile(t.Context(), requestNamed(restoreUID)); err != nil {
		t.Error(err)
	}
}

func TestARetainedVolumeGoesOnceItsTimeHasPassed(t *testing.T) {
	type volume = corev1.PersistentVolume
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	until := func(text string) func(*volume) {
		return func(v *volume) { v.Annotations["ops.vworkspace.io/retain-until"] = text }
	}
	for name, c := range map[string]struct {
		// change is what the cache has yet to learn.
		change     func(*volume)
		operations []client.Object
		ourError   error
		wantEvent  string
		wantWait   time.Duration
	}{
		"due":                  {operations: restore(opsv1alpha1.PhaseSucceeded), wantEvent: "Normal RetentionEnded"},
		"prolonged":            {change: until("2030-01-01T13:00:00Z"), wantWait: time.Hour},
		"kept for ever":        {change: func(v *volume) { v.Annotations = nil }},
		"no time":              {change: until("tomorrow"), wantEvent: "Warning RetentionInvalid"},
		"no longer labelled":   {change: func(v *volume) { v.Labels = nil }},
		"in use":               {change: func(v *volume) { v.Status.Phase = corev1.VolumeBound }},
		"promised to a claim":  {change: func(v *volume) { v.Spec.ClaimRef.UID = "" }},
		"freed":                {change: func(v *volume) { v.Spec.ClaimRef = nil }},
		"a Restore still runs": {operations: restore(opsv1alpha1.PhaseRunning)},
		"our server is down":   {ourError: apierrors.NewServiceUnavailable("down")},
	} {
		t.Run(name, func(t *testing.T) {
			cached := releasedVolume()
			cached.Labels = map[string]string{"ops.vworkspace.io/retained-from": "team"}
			cached.Annotations = map[string]string{"ops.vworkspace.io/retain-until": "2030-01-01T12:00:00Z"}
			current := cached.DeepCopy()
			if c.change != nil {
				c.change(current)
			}
			live, recorder := indexedCluster(c.ourError, append(c.operations, current)...), events.NewFakeRecorder(10)
			clock := clocktesting.NewFakePassiveClock(now.Add(-time.Minute))
			s := &retainedSweeper{volumes: clusterOf(cached), events: recorder, clock: clock}
			if result, err := s.Reconcile(t.Context(), requestNamed("volume")); err != nil || result.RequeueAfter != time.Minute {
				t.Fatalf("a minute early, it looks again after %v: %v", result.RequeueAfter, err)
			}

			clock.SetTime(now)
			s.live = live
			result, err := s.Reconcile(t.Context(), requestNamed("volume"))
			if (err != nil) != (c.ourError != nil) || result.RequeueAfter != c.wantWait {
				t.Errorf("it looks again after %v: %v", result.RequeueAfter, err)
			}
			close(recorder.Events)
			if event := <-recorder.Events; !strings.HasPrefix(event, c.wantEvent) || c.wantEvent == "" && event != "" {
				t.Errorf("the Event is %q, want %q", event, c.wantEvent)
			}
			if isDeleted := isLeftToBeDeleted(t, live); isDeleted != (name == "due") {
				t.Errorf("deleted = %v", isDeleted)
			}
		})
	}
}
