package charttest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Short forms for the table. A claim is written pvc/<name>.
const (
	web      = "Deployment/app "
	db       = "StatefulSet/app-db "
	agent    = "DaemonSet/app-agent "
	pod      = ".spec.template.spec"
	image    = pod + ".containers[0].image"
	script   = pod + ".containers[0].command[2]"
	probe    = pod + ".containers[0].readinessProbe.exec.command[2]"
	inits    = pod + ".initContainers[*].name"
	mounts   = pod + ".containers[0].volumeMounts[*].mountPath"
	claims   = "..claimName"
	hook     = `.metadata.annotations.helm\.sh/hook`
	failing  = `; printf '%s\n' "$FAILURE" >&2; exit 3`
	missing  = "registry.test/missing:1"
	notReady = "echo never ready; exit 1"

	defaultObjects = "ConfigMap/app Deployment/app Service/app pvc/app-data"
	dbObjects      = "StatefulSet/app-db Service/app-db "
)

type fields map[string]string

// switches gives, for some values, the objects that come and go, and the fields that show the effect.
var switches = []struct {
	values, adds, removes string
	want                  fields
}{
	{values: "{}", want: fields{web + claims: "app-data", web + mounts: "/tmp /data", web + inits: "", web + pod + ".affinity": ""}},
	{values: "{image: other, message: hi, rollout: again}",
		want: fields{web + image: "other", "ConfigMap/app .data.message": "hi", web + "..annotations.rollout": "again"}},
	{values: "versionLabel: true", want: fields{web + `.metadata.labels.app\.kubernetes\.io/version`: "1.0.0"}},
	{values: "{fsGroup: false, cache: {enabled: true}}", adds: "Deployment/app-cache pvc/app-cache",
		want: fields{web + "..fsGroup": "", "Deployment/app-cache ..fsGroup": "1000"}},

	{values: "ingress: {enabled: true, host: blog.test}", adds: "Ingress/app", want: fields{"Ingress/app .spec.rules[0].host": "blog.test"}},

	{values: "deployment: {enabled: false}", removes: "Deployment/app Service/app pvc/app-data"},
	{values: "deployment: {replicas: 0, strategy: RollingUpdate}",
		want: fields{web + ".spec.replicas": "0", web + ".spec.strategy.type": "RollingUpdate"}},
	{values: "deployment: {crash: true}", want: fields{web + script: "echo starting" + failing, web + probe: notReady}},
	{values: `{deployment: {crashInit: true}, failure: {message: "it's $(HOME)", exitCode: 42}}`, want: fields{
		web + pod + ".initContainers[0].command[2]":   `true; printf '%s\n' "$FAILURE" >&2; exit 42`,
		web + pod + ".initContainers[0].env[0].value": "it's $$(HOME)",
	}},
	{values: "deployment: {badImage: true, unready: true}", want: fields{web + image: missing, web + probe: notReady}},

	{values: "statefulSet: {enabled: true}", adds: dbObjects,
		want: fields{db + ".spec.volumeClaimTemplates[*].metadata.name": "data", db + pod + ".volumes[*].name": "tmp"}},
	{values: "statefulSet: {enabled: true, replicas: 2, strategy: OnDelete, retention: {whenDeleted: Delete, whenScaled: Delete}}",
		adds: dbObjects, want: fields{
			db + ".spec.replicas": "2", db + ".spec.updateStrategy.type": "OnDelete",
			db + "..whenDeleted": "Delete", db + "..whenScaled": "Delete",
		}},
	{values: "statefulSet: {enabled: true, crash: true, crashInit: true}", adds: dbObjects,
		want: fields{db + script: "echo starting" + failing, db + inits: "init", web + inits: ""}},
	{values: "statefulSet: {enabled: true, badImage: true, unready: true}", adds: dbObjects,
		want: fields{db + image: missing, db + probe: notReady}},
	{values: "daemonSet: {enabled: true, crash: true, crashInit: true}", adds: "DaemonSet/app-agent",
		want: fields{agent + script: "echo starting" + failing, agent + inits: "init"}},
	{values: "daemonSet: {enabled: true, badImage: true, unready: true}", adds: "DaemonSet/app-agent",
		want: fields{agent + image: missing, agent + probe: notReady}},

	{values: `cronJob: {enabled: true, paused: true, schedule: "@daily"}`, adds: "CronJob/app-cron CronJob/app-paused",
		want: fields{
			"CronJob/app-cron .spec.schedule": "@daily", "CronJob/app-cron .spec.suspend": "", "CronJob/app-paused .spec.suspend": "true",
		}},
	{values: "job: {enabled: true}", adds: "Job/app-job", want: fields{"Job/app-job " + claims: "app-data", "Job/app-job " + hook: ""}},
	{values: "autoscaler: {enabled: true, minReplicas: 3}", adds: "HorizontalPodAutoscaler/app",
		want: fields{web + ".spec.replicas": "", "HorizontalPodAutoscaler/app .spec.minReplicas": "3"}},
	{values: "affinity: {nearDatabase: true, spread: true, unschedulable: true}", want: fields{
		web + `..podAffinity..app\.kubernetes\.io/component`:     "db",
		web + `..podAntiAffinity..app\.kubernetes\.io/component`: "web",
		web + "..nodeAffinity..key":                              "awkward.test/no-such-label",
	}},

	{values: "claims: {storageClass: slow, size: 1Gi}",
		want: fields{"pvc/app-data .spec.storageClassName": "slow", "pvc/app-data ..storage": "1Gi"}},
	{values: "claims: {data: false}", removes: "pvc/app-data", want: fields{web + claims: "", web + mounts: "/tmp /data"}},
	{values: "claims: {existingClaim: mine}", removes: "pvc/app-data", want: fields{web + claims: "mine"}},
	{values: "{claims: {shared: true}, statefulSet: {enabled: true}}", adds: dbObjects + "pvc/app-shared",
		want: fields{web + claims: "app-data app-shared", db + claims: "app-shared", db + mounts: "/tmp /data /shared"}},
	{values: "claims: {kept: true}", adds: "pvc/app-kept",
		want: fields{`pvc/app-kept .metadata.annotations.helm\.sh/resource-policy`: "keep", web + claims: "app-data app-kept"}},
	{values: "claims: {unmounted: true, cronJob: true}", adds: "pvc/app-unmounted pvc/app-cron CronJob/app-cron",
		want: fields{web + claims: "app-data", "CronJob/app-cron " + claims: "app-cron"}},

	{values: "passwords: {lookup: true, random: true, hook: true, immutable: true}",
		adds: "Secret/app-lookup Secret/app-random Secret/app-hook", want: fields{
			web + mounts:                   "/tmp /data /secrets/hook /secrets/lookup /secrets/random",
			web + "..secretName":           "app-hook app-lookup app-random",
			"Secret/app-lookup .immutable": "true", "Secret/app-random .immutable": "true", "Secret/app-hook " + hook: "pre-install",
		}},

	{values: "hooks: {phases: [pre-install, post-delete], fail: [post-delete, pre-upgrade], seconds: 5}",
		adds: "Job/app-pre-install Job/app-post-delete Job/app-pre-upgrade", want: fields{
			"Job/app-pre-upgrade " + hook:   "pre-upgrade",
			"Job/app-pre-install " + script: "echo running the pre-install hook; sleep 5",
			"Job/app-post-delete " + script: "echo running the post-delete hook; sleep 5" + failing,
		}},
	{values: "hooks: {phases: [test], kind: Pod, deletePolicy: [hook-succeeded, hook-failed]}", adds: "Pod/app-test",
		want: fields{"Pod/app-test " + hook + "-delete-policy": "hook-succeeded,hook-failed"}},
	{values: "hooks: {claim: true}", adds: "pvc/app-hook",
		want: fields{"pvc/app-hook " + hook: "pre-install", web + claims: "app-data app-hook"}},

	{values: "clusterRole: true", adds: "ClusterRole/team-app"},
	{values: "cache: {enabled: true}", adds: "Deployment/app-cache pvc/app-cache",
		want: fields{"Deployment/app-cache " + claims: "app-cache"}},
	{values: "widgets: {enabled: true}", adds: "CustomResourceDefinition/widgets.awkward.test Widget/app"},
}

func expandClaims(text string) string {
	return strings.ReplaceAll(text, "pvc/", "PersistentVolumeClaim/")
}

func TestAwkwardSwitches(t *testing.T) {
	names := func(list string) []string { return strings.Fields(expandClaims(list)) }
	for _, test := range switches {
		t.Run(test.values, func(t *testing.T) {
			rendered := render(t, test.values)
			want := sets.List(sets.New(names(defaultObjects)...).Insert(names(test.adds)...).Delete(names(test.removes)...))
			if got := slices.Sorted(maps.Keys(rendered)); !slices.Equal(got, want) {
				t.Errorf("got objects %v, want %v", got, want)
			}
			for reference, want := range test.want {
				if got := rendered.field(t, expandClaims(reference)); got != want {
					t.Errorf("%s is %q, want %q", reference, got, want)
				}
			}
		})
	}
}

func TestEveryAwkwardSwitchHasACase(t *testing.T) {
	defaults, err := common.ReadValuesFile(awkwardDir + "/values.yaml")
	must(t, err)
	untested := sets.New(keyPaths(defaults)...)
	for _, test := range switches {
		values, err := common.ReadValues([]byte(test.values))
		must(t, err)
		untested.Delete(keyPaths(values)...)
	}
	if untested.Len() > 0 {
		t.Errorf("no case sets %v", sets.List(untested))
	}
}

// keyPaths returns the dotted path of each value that isn't a mapping.
func keyPaths(values map[string]any) []string {
	var paths []string
	for key, value := range values {
		nested, isMapping := value.(map[string]any)
		if !isMapping {
			paths = append(paths, key)
		}
		for _, path := range keyPaths(nested) {
			paths = append(paths, key+"."+path)
		}
	}
	return paths
}

func TestAwkwardSchemaNamesABadValue(t *testing.T) {
	for values, want := range map[string]string{
		"statefulset: {enabled: true}": "statefulset",
		"claims: {shard: true}":        "shard",
		"hooks: {fail: [upgrade]}":     "/hooks/fail",
		"failure: {exitCode: 0}":       "/failure/exitCode",
	} {
		if _, err := renderFiles(values, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one that names %s", values, err, want)
		}
	}
}
