package plugin

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// newBackedUpWorld has the points of team/blog: an expired one, a failed one, and two good ones.
func newBackedUpWorld(t *testing.T) *world {
	w := newWorld(t)
	w.namespace("team", "now")
	w.point("stale", "team/blog", "now", time.Hour).Status.ExpiresAt = new(metav1.NewTime(time.Now().Add(-time.Minute)))
	failed := &w.point("broken", "team/blog", "now", 2*time.Hour).Status.Conditions[0]
	failed.Status, failed.Message = metav1.ConditionFalse, "Velero lost\x1b[2J it"
	snapshot := &w.point("tue", "team/blog", "now", 2*day).Status
	snapshot.Engine, snapshot.Consistency = opsv1alpha1.EngineSnapshot, opsv1alpha1.ConsistencyStopped
	velero := &w.point("mon", "team/blog", "now", 3*day).Status
	velero.SizeBytes, velero.Offsite, velero.ExpiresAt = 3<<29, true, new(metav1.NewTime(time.Now().Add(20*day+time.Hour)))
	w.point("other", "team/wiki", "now", time.Minute)
	return w
}

func TestBackupsListsWhatCanBeRestored(t *testing.T) {
	w := newBackedUpWorld(t)
	const want = `NAME  AGE  ENGINE    VERSION  SIZE   EXPIRES  OFFSITE  CONSISTENCY  HOLDS
tue   2d   snapshot  1.0.0    -      never    no       Stopped      Application
mon   3d   velero    1.0.0    1.5Gi  in 20d   yes      Crash        Application
`
	if got := w.run("backups blog", 0, "2 more can't be restored"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	w.run("backups blog --all", 0, "no: it has expired", "no: Velero lost it")
	if got := w.run("backups blog -o jsonpath={.items[*].metadata.name}", 0); got != "tue mon" {
		t.Errorf("-o lists %q", got)
	}
	w.point("wed", "team/blog", "now", day).Status.Conditions[0].Status = metav1.ConditionUnknown
	w.run("backups blog", 0, "Application unconfirmed:", "Application yes")
	w.run("backups shop", 1, "not found", "recover shop")
	w.instance("shop")
	w.run("backups shop", 0, "To take one: kubectl vworkspace backup shop --wait")
}

func TestStatusCountsNoExpiredBackup(t *testing.T) {
	w := newBackedUpWorld(t)
	w.instance("blog").Status.LastRestorePoint = &appsv1alpha1.LastRestorePoint{Name: "stale", TakenAt: metav1.Now()}
	w.put("operations", &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "nightly"}, Spec: opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup},
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhaseSucceeded, FinishedAt: new(metav1.Now())},
	})
	w.point("wed", "team/blog", "now", day).Status.Conditions[0].Status = metav1.ConditionUnknown
	w.run("status blog", 0, "Last backup: tue, 2d ago, by snapshot")
	delete(w.objects, "restorepoints/team/tue")
	delete(w.objects, "restorepoints/team/mon")
	w.run("status blog", 0, "Last backup: none")
	w.refused = []string{"GET restorepoints/team/"}
	w.run("status blog", 0, "Last backup: stale,")
}

func TestRestoreFromAPoint(t *testing.T) {
	w := newBackedUpWorld(t)
	w.run("restore blog --from latest", 1, "recover blog --from tue")
	w.instance("blog")
	for _, name := range []string{"nightly", "files"} {
		w.put("operations", &opsv1alpha1.Operation{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
			Spec:       opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero},
			Status:     opsv1alpha1.OperationStatus{Outputs: map[string]string{"restorePoint": name + "-1"}},
		})
	}
	w.objects["operations/team/files"].(*opsv1alpha1.Operation).Spec.Engine = opsv1alpha1.EngineVolSync
	const show = " --dry-run=client -o jsonpath={.spec.engine}{.spec.parameters}"
	for flags, want := range map[string]string{
		"--from latest":                    `snapshot{"inPlace":true,"restorePoint":"tue"}`,
		"--from latest --engine velero":    `velero{"inPlace":true,"restorePoint":"mon"}`,
		"--from rp/mon --in-place=false":   `velero{"restorePoint":"mon"}`,
		"--from tue -p pvc=copy":           `snapshot{"pvc":"copy","restorePoint":"tue"}`,
		"--from mon --release revert":      `velero{"inPlace":true,"release":"Revert","restorePoint":"mon"}`,
		"--from mon --restore-secrets=0":   `velero{"inPlace":true,"restorePoint":"mon","restoreSecrets":false}`,
		"--from nightly":                   `velero{"fromOperation":"nightly"}`,
		"--from nightly --restore-secrets": `velero{"fromOperation":"nightly","inPlace":true,"restoreSecrets":true}`,
		"--from files":                     `volsync{"restorePoint":"files-1"}`,
	} {
		if got := w.run("restore blog "+flags+show, 0); got != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
	w.run("restore blog --from latest --engine volsync", 1, "no volsync backup")
	w.run("restore blog --from wed", 1, "no restore point and no Operation", "backups blog")
	w.run("restore blog --undo back --release Revert", 1, "leave --release")
	w.run("restore blog --in-place --yes", 1, "restore blog --from tue --in-place -n team\n")
	w.run("restore blog --engine velero --dry-run=server", 1, "restore blog --from mon --engine=velero --dry-run=server -n team\n")

	w.objects["operations/team/latest"] = w.objects["operations/team/nightly"]
	w.run("restore blog --from latest"+show, 0, `{"fromOperation":"latest"}`)
}

func TestCompletionOfPoints(t *testing.T) {
	w := newBackedUpWorld(t)
	if got := w.run("__complete restore blog --from=", 0, "latest\t", "mon\ttaken 3d ago", "tue\t"); strings.Contains(got, "stale") {
		t.Errorf("an expired point is offered:\n%s", got)
	}
	w.run("__complete recover w", 0, "wiki\n")
}
