package plugin

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	recoverAll   = "recover --all -A --yes "
	theNamespace = "namespaces//team"
	theInstance  = "applicationinstances/team/blog"
	theSchedule  = "operationschedules/team/nightly"
	twoSchedules = `{schedules: [
		{metadata: {name: nightly}, spec: {schedule: "@daily", operation: {type: Backup, targetRef: {name: blog}}}},
		{metadata: {name: vacuum}, spec: {schedule: "@daily\e[2J", operation: {type: RunCommand, engine: job, targetRef: {name: blog}}}}]}`
)

func TestRecoverALostNamespace(t *testing.T) {
	w := newWorld(t)
	w.point("mon", "team/blog", "lost", day)
	tuesday := w.point("tue", "team/blog", "lost", time.Hour)
	tuesday.Status.Volumes = []opsv1alpha1.RestorePointVolume{{Name: "data", StorageClassName: "old"}}
	w.point("wed", "team/blog", "lost", time.Minute).Status.Contents = opsv1alpha1.ContentsVolumes
	w.put("storageclasses", &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
	w.record("tue", twoSchedules)
	w.record("tue", `{namespaceLabels: {kustomize.toolkit.fluxcd.io/name: tenants, sharding.fluxcd.io/key: one},
		namespaceAnnotations: {ops.vworkspace.io/allowed-types: "Backup,Restore", ops.vworkspace.io/recovers: theirs},
		instance: {spec: {suspend: true, values: {inline: {persistence: {storageClass: old}}}},
			metadata: {namespace: other, labels: {tier: gold}, annotations: {apps.vworkspace.io/adopt: "true"}}}}`)

	w.run(recoverAll, 1, "--storage-class-mapping old=CLASS", "not recovered: team/blog")
	w.wantWrites()
	const mapped = "recover --all -A --storage-class-mapping old=new "
	w.run(mapped, 1, "team create lost", "team/blog create tue", "wed is newer, and passed over", "team/vacuum RunCommand", "[y/N]")
	w.wantWrites()
	w.run(mapped+"--dry-run -o yaml", 0, "kind: Namespace", "kind: ApplicationInstance", "kind: OperationSchedule")
	w.run(mapped+"--dry-run=server", 0, "Namespace team created (server dry run)")
	w.wantWrites()

	// It goes on after an interruption at each of its writes.
	w.refused = []string{"POST applicationinstances/team/"}
	w.run(mapped+"--yes", 1)
	w.wantWrites(theNamespace)
	w.run(mapped, 1, "team/blog the server would refuse it")
	w.refused = []string{"POST operationschedules/team/"}
	w.run(mapped+"--yes", 1, "but not its schedule nightly")
	w.wantWrites(theInstance)
	w.refused = nil
	w.run(mapped+"--yes", 0, "team/blog exists tue")
	w.wantWrites(theSchedule)
	w.run(mapped, 0, "nothing to write", "team/vacuum RunCommand")

	w.wantStored(theNamespace, `"labels":{"managed-by":"vworkspace","sharding.fluxcd.io/key":"one"}`,
		`{"ops.vworkspace.io/allowed-types":"Backup,Restore","ops.vworkspace.io/recovers":"lost"}`)
	w.wantStored(theInstance, `"restoreFrom":{"name":"tue","storageClassMapping":{"old":"new"}}`, `"storageClass":"new"`,
		"gold", "!adopt", "!suspend")
}

func TestRecoverADeletedInstanceAsATenant(t *testing.T) {
	w := newWorld(t)
	w.namespace("team", "now")
	w.point("mon", "team/blog", "now", 30*day)
	w.point("tue", "team/blog", "now", 29*day)
	w.point("other", "team/wiki", "now", time.Hour)
	w.refused = []string{"GET restorepoints//", "GET namespaces//team", "GET storageclasses//"}
	w.run("recover shop", 1, "no restore point of shop", "administrator")
	w.run("recover blog --from mon --yes", 0)
	w.wantWrites(theInstance)
	w.wantStored(theInstance, `"restoreFrom":{"name":"mon"}`)

	w.instance("wiki")
	w.run("recover wiki --yes", 1, "the instance exists")
	w.wantWrites()
}

func TestRecoverGivesNoNamespaceAnothersBackups(t *testing.T) {
	w := newWorld(t)
	w.point("first", "team/wiki", "earlier", 2*time.Hour)
	w.point("second", "team/blog", "later", time.Hour)
	w.run("recover wiki --yes", 1, "an earlier namespace had this name too", "--former-uid earlier")
	w.wantWrites()
	w.run("recover wiki --former-uid earlier --dry-run", 0, "team create earlier")
	w.run(recoverAll+"--dry-run", 0, "team create later", "--former-uid earlier")

	w.namespace("team", "now")
	w.run(recoverAll, 1, "the namespace exists", "--annotate-existing --former-uid later")
	w.wantWrites()
	w.run(recoverAll+"--annotate-existing", 0, "team annotate later")
	w.wantWrites(theNamespace, theInstance)
	w.run(recoverAll+"--annotate-existing", 0, "--former-uid earlier")
	w.wantWrites()
	w.run(recoverAll+"--annotate-existing --former-uid earlier", 0)
	w.wantStored(theNamespace, `"later,earlier"`)
}

func TestRecoverLeavesWhatWasDeletedOnPurpose(t *testing.T) {
	w := newWorld(t)
	w.namespace("alive", "now")
	w.point("a", "alive/gone", "now", 40*day)
	w.point("b", "team/blog", "lost", 40*day)
	w.point("c", "team/doubtful", "lost", 43*day)
	w.point("d", "team/retired", "lost", 60*day)
	w.point("e", "team/rare", "lost", 60*day)
	w.point("f", "former/blog", "long-lost", 60*day)
	w.record("d", `{schedules: [{metadata: {name: d}, spec: {schedule: "@daily", operation: {type: Backup, targetRef: {name: retired}}}}]}`)
	w.record("e", `{schedules: [{metadata: {name: e}, spec: {schedule: "@monthly", operation: {type: Backup, targetRef: {name: rare}}}}]}`)
	w.run(recoverAll, 0, "alive/gone ! its namespace was not lost", "team/retired ! it was last backed up",
		"former/blog ! it was last backed up",
		"team/doubtful it was last backed up")
	w.wantWrites(theNamespace, theInstance, "applicationinstances/team/doubtful",
		"applicationinstances/team/rare", "operationschedules/team/e")
	w.run(recoverAll+"--include-deleted", 0)
	w.wantWrites("namespaces//former", "applicationinstances/alive/gone", "applicationinstances/former/blog",
		"applicationinstances/team/retired", "operationschedules/team/d")
}

func TestRecoverOverridesNoCatalogUnasked(t *testing.T) {
	w := newWorld(t)
	w.point("mon", "team/blog", "lost", day)
	w.put("catalogentries", &appsv1alpha1.CatalogEntry{
		ObjectMeta: metav1.ObjectMeta{Name: "blog"},
		Spec:       appsv1alpha1.CatalogEntrySpec{Versions: &appsv1alpha1.VersionRules{Forbidden: []string{"1.0.0"}}},
	})
	w.run(recoverAll, 1, "is forbidden", "--override-catalog")
	w.wantWrites()
	w.run(recoverAll+"--override-catalog", 0, "overrides the catalog")
	w.wantWrites(theNamespace, theInstance)
}

func TestOneFailureStopsNoOtherTenant(t *testing.T) {
	w := newWorld(t)
	w.point("a", "a/blog", "a", day).Status.Contents = opsv1alpha1.ContentsVolumes
	w.point("b", "b/blog", "b", day)
	w.record("b", "{instance: {metadata: {name: another}}}")
	w.point("p", "b/plain", "b", day)
	w.record("p", "{instance: {spec: {mode: placeholder}}}")
	w.point("c", "c/blog", "c", day)
	w.point("d", "team/blog", "d", day)
	w.refused = []string{"POST applicationinstances/c/"}
	w.run(recoverAll, 1, "without the instance's manifest", "not recovered: a/blog, b/blog, b/plain, c/blog\n")
	w.wantWrites("namespaces//c", theNamespace, theInstance)
}

func TestRecoverTakesOneClusterOfASharedBucket(t *testing.T) {
	w := newWorld(t)
	w.point("a", "team/blog", "a", day).Status.Source.ClusterID = "east"
	w.point("b", "shop/blog", "b", day).Status.Source.ClusterID = "west"
	w.run(recoverAll, 1, "east and west", "--from-cluster")
	w.wantWrites()
	w.run(recoverAll+"--from-cluster east", 0)
	w.wantWrites(theNamespace, theInstance)
}

func TestRecoverFollowsEachApplication(t *testing.T) {
	w := newWorld(t)
	w.namespace("team", "now")
	for name, ready := range map[string]metav1.Condition{
		"blog": {Status: metav1.ConditionFalse, Reason: appsv1alpha1.ReasonHelmReleaseFailed, Message: "bad values"},
		"shop": {Status: metav1.ConditionUnknown, Reason: appsv1alpha1.ReasonRestoring},
		"wiki": {Status: metav1.ConditionTrue},
	} {
		w.point(name, "team/"+name, "now", day)
		instance := w.instance(name)
		ready.Type, instance.Spec.RestoreFrom = appsv1alpha1.ConditionReady, &appsv1alpha1.RestoreFrom{Name: name}
		instance.Status.Conditions = []metav1.Condition{ready}
		if name == "blog" {
			degraded := metav1.Condition{Type: appsv1alpha1.ConditionDegraded, Status: metav1.ConditionTrue}
			instance.Status.Conditions = append(instance.Status.Conditions, degraded)
		}
	}
	got := w.run("recover --all --wait --timeout 1s", 1, "bad values", "gave up waiting", "not recovered: team/blog, team/shop\n")
	if !strings.Contains(got, "team/wiki:\nReady") {
		t.Errorf("the last one was not followed:\n%s", got)
	}
}

func TestRecoverRunsNoOtherVersionOnKeptData(t *testing.T) {
	w := newWorld(t)
	w.namespace("team", "now")
	w.point("mon", "team/blog", "now", day)
	kept := map[string]string{appsv1alpha1.ClaimOfAnnotation: "blog", policy.KeptVersionAnnotation: "2.0.0"}
	w.put("persistentvolumeclaims", &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data", Annotations: kept}})
	w.run("recover blog --yes", 1, "last used by version 2.0.0, and the backup is of 1.0.0")
	w.wantWrites()
	kept[policy.KeptVersionAnnotation] = "1.0.0"
	w.run("recover blog --yes", 0, "runs on the kept data")
	w.wantStored("applicationinstances/team/blog", `"deletionPolicy":"KeepData"`)
}

func TestRecoverFailsWithItsRestore(t *testing.T) {
	w := newWorld(t)
	w.namespace("team", "now")
	w.point("mon", "team/blog", "now", day)
	instance := w.instance("blog")
	instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Name: "mon"}
	instance.Status.Restore = &appsv1alpha1.RestoreStatus{Phase: appsv1alpha1.RestoreDone, Operation: "first"}
	instance.Status.Conditions = []metav1.Condition{{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	w.put("operations", &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "first"},
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseFailed, Conditions: []metav1.Condition{
			{Type: opsv1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Reason: "HookFailed", Message: "hook rescan exited with code 1"},
		}},
	})
	w.run("recover blog --yes --wait", 1, "hook rescan exited with code 1", "not recovered: team/blog")
}
