package e2e

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

// This file has no build tag: its test needs no node, and runs with the unit tests.

// promisedRelease is one installation of chart awkward, as blog, that TestPromise backs up and restores by every method.
type promisedRelease struct {
	name, values string
	// claims are all that hold data, and neverBound is one that has no volume.
	claims     []string
	neverBound string
}

var promisedReleases = []promisedRelease{{
	name: "database",
	values: `
fsGroup: false
statefulSet: {enabled: true, replicas: 2, strategy: OnDelete, retention: {whenDeleted: Delete, whenScaled: Delete}}
daemonSet: {enabled: true}
job: {enabled: true}
affinity: {nearDatabase: true, spread: true}
claims: {shared: true, storageClass: directory-rounded, size: 20Mi}
passwords: {lookup: true, hook: true, immutable: true}`,
	claims: []string{"blog-data", "blog-shared", "data-blog-db-0", "data-blog-db-1"},
}, {
	name: "hooks",
	values: `
message: promised
rollout: promised
versionLabel: true
deployment: {strategy: RollingUpdate}
autoscaler: {enabled: true, minReplicas: 1}
claims: {data: false, kept: true}
passwords: {random: true}
hooks: {claim: true, phases: [pre-install, post-upgrade], fail: [pre-rollback], kind: Pod, seconds: 1, deletePolicy: [hook-succeeded]}
cache: {enabled: true}`,
	claims: []string{"blog-cache", "blog-hook", "blog-kept"},
}, {
	name: "idle claims",
	values: `
deployment: {replicas: 2}
cronJob: {enabled: true, paused: true, schedule: "*/1 * * * *"}
claims: {existingClaim: ` + existingClaim + `, unmounted: true, cronJob: true}`,
	claims: []string{existingClaim, "blog-cron", "blog-unmounted"},
}, {
	name: "late binding",
	values: `
fsGroup: false
deployment: {enabled: false}
statefulSet: {enabled: true}
claims: {storageClass: directory-wait, unmounted: true}`,
	claims: []string{"data-blog-db-0"}, neverBound: "blog-unmounted",
}}

// existingClaim is created before the release that names it.
const existingClaim = "brought-along"

const (
	neverRuns    = "the workload never becomes ready"
	neverApplies = "the deployer may not install it"
)

// unpromisedSwitches gives the reason for each switch that no release sets.
var unpromisedSwitches = map[string]string{
	"image":            "the node has no other image that behaves differently",
	"failure.message":  "only a container that fails shows it",
	"failure.exitCode": "as failure.message",
	"ingress.enabled":  "an Ingress touches no volume",
	"ingress.host":     "as ingress.enabled",

	"deployment.crash": neverRuns, "deployment.crashInit": neverRuns, "deployment.badImage": neverRuns, "deployment.unready": neverRuns,
	"statefulSet.crash": neverRuns, "statefulSet.crashInit": neverRuns, "statefulSet.badImage": neverRuns, "statefulSet.unready": neverRuns,
	"daemonSet.crash": neverRuns, "daemonSet.crashInit": neverRuns, "daemonSet.badImage": neverRuns, "daemonSet.unready": neverRuns,
	"affinity.unschedulable": neverRuns,

	"clusterRole": neverApplies, "widgets.enabled": neverApplies,
}

// switchesIn returns the values of a YAML document by their dotted paths.
func switchesIn(t *testing.T, document []byte) map[string]any {
	t.Helper()
	var values map[string]any
	if err := yaml.UnmarshalStrict(document, &values); err != nil {
		t.Fatal(err)
	}
	switches := map[string]any{}
	var add func(prefix string, values map[string]any)
	add = func(prefix string, values map[string]any) {
		for key, value := range values {
			if nested, isMapping := value.(map[string]any); isMapping {
				add(prefix+key+".", nested)
			} else {
				switches[prefix+key] = value
			}
		}
	}
	add("", values)
	return switches
}

func TestEveryAwkwardSwitchIsPromisedOrExcused(t *testing.T) {
	document, err := os.ReadFile("../charts/awkward/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defaults := switchesIn(t, document)
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		isSet := slices.ContainsFunc(promisedReleases, func(release promisedRelease) bool {
			value, isGiven := switchesIn(t, []byte(release.values))[name]
			return isGiven && !reflect.DeepEqual(value, defaults[name])
		})
		if isExcused := unpromisedSwitches[name] != ""; isSet == isExcused {
			t.Errorf("switch %s must either leave its default in one of promisedReleases, or have a reason in unpromisedSwitches", name)
		}
	}
	for name := range unpromisedSwitches {
		if _, exists := defaults[name]; !exists {
			t.Errorf("unpromisedSwitches names %s, which the chart lacks", name)
		}
	}
}
