package volsync

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

// workload is Deployment web, with more of a Pod's spec. In that, DATA stands for a mount of claim data.
func workload(spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {%s}}, spec: {selector: {matchLabels: {workload: web}},
  template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], %s}}}}`,
		ct.Release("app"), strings.ReplaceAll(spec, "DATA", "volumeMounts: [{name: data}]"))
}

// wantJSON compares the JSON of a value, without its quotes and what every mover has.
func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	text, err := json.Marshal(value)
	got := strings.NewReplacer(`"seccompProfile":{"type":"RuntimeDefault"}`, "", `"fsGroupChangePolicy":"OnRootMismatch",`, "", `"`, "").Replace(string(text))
	if got = strings.Trim(got, "{},"); err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestMoverIdentity(t *testing.T) {
	const user = "runAsUser:7,runAsGroup:8,runAsNonRoot:true"
	for name, test := range map[string]struct{ pod, patch, more, backup, restore, says string }{
		"the container that mounts the claim": {
			pod:    "containers: [{name: proxy, securityContext: {runAsUser: 5}}, {DATA, securityContext: {runAsUser: 7, runAsGroup: 8}}]",
			backup: user, restore: user, says: "belong to user 7",
		},
		"root": {pod: "containers: [{DATA}]", says: "a restore needs mover.runAsUser"},
		"set for a root workload": {
			pod: "containers: [{DATA}]", more: ", mover: {runAsUser: 33}", says: "belong to user 33",
			backup: "runAsUser:33,runAsNonRoot:true", restore: "runAsUser:33,runAsNonRoot:true,supplementalGroups:[33],fsGroup:33",
		},
		"the live volume keeps its modes": {
			pod: "securityContext: {runAsUser: 7, runAsGroup: 8, fsGroup: 9}", more: ", copyMethod: Direct",
			backup: user + ",supplementalGroups:[9]", restore: user + ",fsGroup:9",
		},
		"privileged": {
			pod: "securityContext: {runAsUser: 7}", patch: privileged, backup: "runAsUser:7", restore: "runAsUser:7", says: "snapshot a; the owner and mode",
		},
		"the platform's user": {
			pod: "securityContext: {runAsNonRoot: true, runAsGroup: 8}", backup: user, restore: user,
			patch: `{apiVersion: v1, kind: Namespace, metadata: {name: tenant, annotations: {openshift.io/sa.scc.uid-range: 7/100}}}`,
		},
		"the image's user": {
			pod: "containers: [{name: main, DATA, securityContext: {runAsNonRoot: true}}]", backup: user, restore: user,
			patch: `{apiVersion: v1, kind: Pod, metadata: {name: web-pod}, status: {containerStatuses: [{name: main, user: {linux: {uid: 7, gid: 8}}}]}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, data, workload(test.pod))
			if strings.Contains(test.patch, "web-pod") {
				w.Add(ct.Pod("web", "data", ""))
			}
			if test.patch != "" {
				w.Patch(test.patch)
			}
			first, source := w.begin("first", typeBackup, toBackUp+test.more)
			wantJSON(t, source.Spec.Restic.MoverSecurityContext, test.backup)
			w.forget(first)
			w.Want(w.backUp("a", test.more), "Succeeded/VolSyncSucceeded: "+test.says)
			_, destination := w.begin("back", typeRestore, repository+", pvc: copy")
			wantJSON(t, destination.Spec.Restic.MoverSecurityContext, test.restore)
		})
	}
}

func TestRestoreStartsFromTheBackupsSettings(t *testing.T) {
	w := newWorld(t, data, web)
	w.backUp("a", ", mover: {runAsGroup: 8, cpu: 500m}, cache: {storageClassName: small, accessMode: ReadWriteOncePod, capacity: 2Gi}")
	w.Remove(web)
	_, destination := w.begin("back", typeRestore, "pvc: copy, mover: {fsGroup: 9}, repository: {secretName: restic, customCA: {configMapName: ca, key: pem}}")
	got := destination.Spec.Restic
	wantJSON(t, got.MoverSecurityContext, "runAsUser:1000,runAsGroup:8,runAsNonRoot:true,fsGroup:9")
	wantJSON(t, []any{got.MoverResources, got.CacheStorageClassName, got.CacheAccessModes, got.CacheCapacity, got.CustomCA},
		"[{limits:{cpu:500m},requests:{cpu:500m}},small,[ReadWriteOncePod],2Gi,{configMapName:ca,key:pem}]")
}

func TestBackupThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	local, exclusive := ct.LocalClaim("data", ct.Release("app")), strings.Replace(data, "ReadWriteMany", "ReadWriteOncePod", 1)
	nonRoot := workload("securityContext: {runAsNonRoot: true}")
	for _, test := range []struct {
		objects    []string
		more, want string
	}{
		{[]string{local}, "", "Failed/VolumeNotCSI: copyMethod to Direct"},
		{[]string{local}, "copyMethod: Clone", "Failed/VolumeNotCSI: copyMethod to Direct"},
		{[]string{local}, "copyMethod: Direct", "Running/VolSyncInProgress"},
		{[]string{strings.Replace(data, "csi.example.com", "other", 1)}, "", "Failed/SnapshotClassNotFound: copyMethod to Direct"},
		{[]string{exclusive, ct.Pod("web", "data", "")}, "copyMethod: Direct", "Failed/ClaimInUse: ReadWriteOncePod"},
		{[]string{data, nonRoot}, "", "Failed/MoverUserUnknown: set mover.runAsUser"},
		{[]string{data, nonRoot}, "mover: {runAsUser: 7}", "Running/VolSyncInProgress"},
	} {
		w := newWorld(t, test.objects...)
		w.Want(w.Operation("nightly", typeBackup, toBackUp+", "+test.more).Begin(), test.want)
	}
}

func TestCacheCanBind(t *testing.T) {
	const (
		usual = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: usual, annotations: {` + defaultClassAnnotation + `: "true"}}}`
		eager = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}}`
	)
	single := strings.Replace(data, "ReadWriteMany", "ReadWriteOnce", 1)
	for _, test := range []struct {
		objects []string
		want    string
	}{
		{[]string{data, ct.LazyClass, usual}, "[,[ReadWriteOnce],1Gi]"},
		{[]string{data, eager}, "[fast,[ReadWriteMany],1Gi]"},
		{[]string{single, eager}, "[fast,[ReadWriteOnce],1Gi]"},
		{[]string{single, ct.LazyClass, usual}, "[fast,[ReadWriteOnce],1Gi]"},
		{[]string{single, strings.Replace(ct.LazyClass, "volumeB", "provisioner: "+noProvisioner+", volumeB", 1), usual}, "[,[ReadWriteOnce],1Gi]"},
		{[]string{strings.Replace(single, "1Gi", "500Gi", 1), eager, usual}, "[,[ReadWriteOnce],10Gi]"},
	} {
		_, source := newWorld(t, test.objects...).begin("nightly", typeBackup, toBackUp)
		got := source.Spec.Restic
		wantJSON(t, []any{got.CacheStorageClassName, got.CacheAccessModes, got.CacheCapacity}, test.want)
	}
}

func TestBackupPrunesAndFreesItsCache(t *testing.T) {
	w := newWorld(t, data)
	nightly, source := w.begin("nightly", typeBackup, toBackUp)
	wantJSON(t, source.Spec.Restic.PruneIntervalDays, "0")
	cache := child(source, "v1, kind: PersistentVolumeClaim", "mover-cache", "")
	other := child(&replication{}, "v1, kind: PersistentVolumeClaim", "another-cache", "")
	w.Add(cache, other)
	w.Patch(finished(nightly, "snapshot a saved"))
	if nightly.Observe(); w.Exists(cache) || !w.Exists(other) {
		t.Error("want only the Backup's own cache deleted")
	}
}

func TestNewClaimIsProvisionedWhereTheApplicationRuns(t *testing.T) {
	const inZone = "nodeSelectorTerms:[{matchExpressions:[{key:zone,operator:In,values:[%s]}]}]"
	zonal := `{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
  spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}}`
	w := newWorld(t, data, workload("nodeSelector: {zone: a}"))
	if _, destination := w.begin("eager", typeRestore, repository+", pvc: eager"); destination.Spec.Restic.MoverAffinity != nil {
		t.Error("the mover is tied to nodes that its volume may not be on")
	}
	w.Add(ct.LazyClass)
	for _, zone := range []string{"a", "b"} {
		w.backUp(zone, ", pvc: data")
		_, destination := w.begin("back-"+zone, typeRestore, repository+", pvc: copy-"+zone)
		wantJSON(t, destination.Spec.Restic.MoverAffinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, fmt.Sprintf(inZone, zone))
		w.Patch(zonal)
	}
}

func TestWhatIsNamedNeedsRights(t *testing.T) {
	const named = "repository: {secretName: restic, customCA: {%s: ca, key: pem}}, mover: {%s}"
	w := newWorld(t)
	for operation, want := range map[*ct.Operation]string{
		w.Operation("a", typeBackup, fmt.Sprintf(named, "secretName", "runAsUser: 0")+", retain: {daily: 1}"): "get secrets/ca, update applicationinstances/app",
		w.Operation("b", typeBackup, fmt.Sprintf(named, "configMapName", "cpu: 1m")+", retain: {daily: 1}"):   "get configmaps/ca",
		w.Operation("c", typeRestore, fmt.Sprintf(named, "secretName", "runAsUser: 0")):                       "get secrets/ca",
	} {
		var got []string
		for _, right := range operation.Admit().Rights[1:] {
			got = append(got, right.Verb+" "+right.Resource+"/"+right.Name)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
