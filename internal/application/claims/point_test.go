package claims_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withPoint returns a world that lists a RestorePoint in a namespace, and that point.
func withPoint(t *testing.T, namespace string) (*ct.World, string) {
	t.Helper()
	w := ct.New(t, snapshot.New())
	point := ct.Point(w.Operation("nightly", opsv1alpha1.TypeBackup, ""), namespace, "")
	w.Add(point)
	return w, point
}

func pointPatch(status string) string {
	return `{apiVersion: ops.vworkspace.io/v1alpha1, kind: RestorePoint, metadata: {name: point}, status: {` + status + `}}`
}

func admitPoint(w *ct.World, restore *ct.Operation) engines.Admission {
	w.T.Helper()
	point, admission, err := claims.AdmitPoint(w.T.Context(), engines.Request{
		Operation: restore.Operation, Target: restore.Target, Reader: w.Client, ControllerNamespace: restore.ControllerNamespace,
	}, "point")
	w.Must(err)
	if (point == nil) != (len(admission.Errors) > 0) {
		w.T.Fatalf("point = %v, errors = %v", point, admission.Errors)
	}
	restore.Operation.Status.Admitted.Facts = admission.Facts
	return admission
}

func TestPointOfTheOwnNamespace(t *testing.T) {
	for status, want := range map[string]string{
		``:                               "",
		`source: {namespaceUID: former}`: "",
		`source: {instance: renamed}`:    "",
		`source: {instance: other}, chart: {release: other}`: "is of instance other",
		`source: {instance: other}, chart: null`:             "is of instance other",
		`engine: velero`:                                     "set spec.engine to velero",
		`conditions: [{type: Restorable, status: Unknown}]`:  "",
		`conditions: null`:                                   "not known to be Restorable",
		`conditions: [{type: Restorable, status: "False", reason: InProgress, message: Wait.}]`: "not Restorable (InProgress): Wait.",
	} {
		w, _ := withPoint(t, ct.Namespace)
		w.Patch(pointPatch(status))
		admission := admitPoint(w, w.Operation("back", opsv1alpha1.TypeRestore, "restorePoint: point"))
		if err := admission.Errors.ToAggregate(); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", status, err, want)
		}
		if len(admission.Rights) > 0 {
			t.Errorf("%s: rights = %v", status, admission.Rights)
		}
	}
}

func TestOnlyRestoreFromReachesAnotherNamespace(t *testing.T) {
	w, _ := withPoint(t, "prod")
	restore := w.RestoreFrom("test", "prod")
	restore.Operation.Labels = nil
	if err := admitPoint(w, restore).Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), "no such RestorePoint in namespace test") {
		t.Errorf("without the label: %v", err)
	}
}

func TestRightsDoNotTellWhetherAPointExists(t *testing.T) {
	const controllers = engines.DefaultKeptLogsNamespace
	for _, test := range []struct{ into, from string }{{"test", "prod"}, {"test", controllers}, {controllers, controllers}} {
		w, point := withPoint(t, test.from)
		restore := w.RestoreFrom(test.into, test.from)
		found := admitPoint(w, restore)
		w.Must(found.Errors.ToAggregate())
		if source := claims.SourceInstance(restore.Run); source != "app" {
			t.Errorf("the instance in the backup is %s", source)
		}
		w.Remove(point)
		missing, want := admitPoint(w, restore), claims.RightsIn(test.from, engines.ParametersPath("restorePoint"))
		if !reflect.DeepEqual(found.Rights, want) || !reflect.DeepEqual(missing.Rights, want) {
			t.Errorf("%+v: rights = %v, and without the point %v", test, found.Rights, missing.Rights)
		}
		w.Add(point)
		if err := admitPoint(w, restore).Errors.ToAggregate(); !strings.Contains(fmt.Sprint(err), "was created from") {
			t.Errorf("%+v: another point of that name: %v", test, err)
		}
	}
}

func TestPointIsCheckedAgainBeforeTheWork(t *testing.T) {
	w, point := withPoint(t, ct.Namespace)
	restore := w.Operation("back", opsv1alpha1.TypeRestore, "restorePoint: point")
	admitPoint(w, restore)
	check := func() engines.Result {
		failure, err := claims.CheckPoint(t.Context(), restore.Run)
		if w.Must(err); failure == nil {
			return engines.Result{}
		}
		return *failure
	}
	w.Want(check(), "/")
	w.Patch(pointPatch(`conditions: [{type: Restorable, status: "False", reason: Deleting}]`))
	w.Want(check(), "Failed/BackupNotUsable: Deleting")
	w.Remove(point)
	w.Want(check(), "Failed/BackupNotFound")
	w.Add(point)
	w.Want(check(), "Failed/BackupReplaced")
}
