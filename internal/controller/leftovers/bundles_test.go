package leftovers

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestShelvesOfARestoreGoWhenNothingNeedsThem(t *testing.T) {
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: old, labels: {ops.vworkspace.io/retained-from: tenant},
  annotations: {ops.vworkspace.io/retained-by: %s}}}`
	for name, test := range map[string]struct{ status, retainedBy, want string }{
		"running":                     {"{phase: Running}", "other", "[replaced restore]"},
		"its volume is retained":      {"{phase: Succeeded, outputs: {retainedVolumes: old}}", "back", "[replaced]"},
		"its volume has gone":         {"{phase: Succeeded, outputs: {retainedVolumes: old}}", "other", "[]"},
		"it replaced no volume":       {"{phase: Succeeded}", "other", "[replaced]"},
		"deleted, its volume is not":  {"", "back", "[replaced]"},
		"deleted, and its volume too": {"", "other", "[]"},
	} {
		w := ct.New(t, snapshot.New(), fmt.Sprintf(volume, test.retainedBy))
		run := w.Operation("back", opsv1alpha1.TypeRestore, "fromOperation: a").Run
		for _, purpose := range []bundle.Purpose{bundle.ToRestore, bundle.Replaced} {
			w.Must(bundle.ShelfOf(run, purpose).Put(t.Context(), run, bundle.Captured{}))
		}
		restore := `{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, metadata: {name: back}, status: ` + test.status + `}`
		if test.status == "" {
			w.Remove(restore)
		} else {
			w.Patch(restore)
		}
		sweeper := &bundleSweeper{secrets: w.Client, live: w.Client, namespace: run.ControllerNamespace}
		_, err := sweeper.Reconcile(t.Context(), requestNamed(ct.Namespace))
		left, listErr := listMetadata(t.Context(), w.Client, "Secret", run.ControllerNamespace)
		w.Must(errors.Join(err, listErr))
		purposes := sets.New[string]()
		for _, secret := range left {
			purposes.Insert(secret.Labels[bundle.PurposeLabel])
		}
		if got := fmt.Sprint(sets.List(purposes)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
