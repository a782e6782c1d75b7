package validation

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestValidateCluster(t *testing.T) {
	window := func(fields string) string {
		return `{spec: {namespacePolicies: [{name: p, maintenanceWindows: [` + fields + `]}]}}`
	}
	policy := func(fields string) string { return `{spec: {namespacePolicies: [{name: p, ` + fields + `}]}}` }
	for text, want := range map[string]string{
		`{}`: "",
		window(`{schedule: "0 2 29 2 *", duration: 4h, timeZone: Europe/Berlin, types: [Upgrade]}`):                         "",
		window(`{schedule: "0 2 30 2 *", timeZone: Local, types: [upgrade]}`):                                               "schedule timeZone types[0] duration",
		window(`{schedule: "TZ=UTC", duration: 1d, timeZone: Mars/Olympus}`):                                                "schedule timeZone duration",
		window(`{schedule: "@every 1h", duration: 1h}`):                                                                     "schedule",
		window(`{schedule: "* * * * * *", duration: 1h}`):                                                                   "schedule",
		`{spec: {clusterId: "a b", chartSources: {allowed: [good.example]}, inlineSecrets: Ignore}}`:                        "clusterId allowed[0] inlineSecrets",
		`{spec: {namespacePolicies: [{name: p, allowedOperationTemplates: ["*", runCommand.job, "backup.*"]}, {name: p}]}}`: "allowedOperationTemplates[2] name",
		`{spec: {namespacePolicies: [{name: p, namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}}]}}`:       "operator",
		`{spec: {namespacePolicies: [{name: p, retainVolumesFor: 168h}]}}`:                                                  "",
		`{spec: {namespacePolicies: [{name: p, retainVolumesFor: 7d}, {name: q, retainVolumesFor: 0s}]}}`:                   "retainVolumesFor retainVolumesFor",
		policy(`recoveryPointObjective: 26h, limits: {unfinishedOperations: 1, storedBytes: 1.5Gi}`):                        "",
		policy(`recoveryPointObjective: 1d, limits: {unfinishedOperations: 0, storedBytes: 64m}`):                           "recoveryPointObjective unfinishedOperations storedBytes",
		policy(`limits: {storedBytes: 0}, history: {keepAtLeast: 1h, keepAtMost: 60m}`):                                     "",
		policy(`limits: {storedBytes: -1Ki}, history: {keepAtLeast: 2h, keepAtMost: 1h}`):                                   "storedBytes keepAtMost",
		policy(`limits: {storedBytes: "1e2000000000"}, history: {keepAtLeast: 30d, keepAtMost: -1h}`):                       "storedBytes keepAtLeast keepAtMost",
		`{status: {managedNamespaces: [{name: a}, {name: a}]}}`:                                                             "name",
	} {
		cluster := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "local"}}
		if err := yaml.UnmarshalStrict([]byte(text), cluster); err != nil {
			t.Fatal(err)
		}
		opsv1alpha1.SetObjectDefaults_Cluster(cluster)
		errs := append(ValidateCluster(cluster), ValidateClusterStatus(cluster)...)
		var got []string
		for _, err := range errs {
			got = append(got, err.Field[strings.LastIndex(err.Field, ".")+1:])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s:\n got %v\nwant errors at %q", text, errs, want)
		}
	}
}
