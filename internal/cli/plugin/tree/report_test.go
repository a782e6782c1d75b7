package tree

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func flatten(nodes []view.Node) string {
	var parts []string
	for _, node := range nodes {
		parts = append(parts, strings.TrimSuffix(node.Name+" "+node.State.String()+" > "+flatten(node.Children), " > "))
	}
	return strings.Join(parts, ", ")
}

func TestFromReport(t *testing.T) {
	for _, test := range []struct{ chart, report, want string }{
		{"sourceType: oci", "{}", "OCIRepository/blog-source Not created > HelmRelease/blog Not created"},
		{
			"sourceType: oci, trackDigest: false", `
fluxObjects:
  - kind: HelmRelease
    name: blog
    conditions: [{type: Ready, status: "False", reason: RollbackSucceeded, message: rolled back}, {type: Released, status: "False", message: no table}]
  - {kind: HelmRepository, name: blog-source}
  - {kind: HelmChart, name: team-blog, suspended: true}
workloads: [{kind: Deployment, name: web, replicas: 2, availableReplicas: 1, cause: a quota}, {kind: StatefulSet, name: db}]`,
			"HelmRepository/blog-source Ready > HelmChart/team-blog Suspended > HelmRelease/blog Not ready (RollbackSucceeded): no table > " +
				"Deployment/web 1/2 ready: a quota, StatefulSet/db 0/0 ready",
		},
	} {
		instance, report := &appsv1alpha1.ApplicationInstance{}, &appsv1alpha1.ApplicationInstanceReport{}
		if err := yaml.UnmarshalStrict([]byte("spec: {release: {name: blog}, chart: {"+test.chart+"}}"), instance); err != nil {
			t.Fatal(err)
		}
		if err := yaml.UnmarshalStrict([]byte(test.report), report); err != nil {
			t.Fatal(err)
		}
		if got := flatten(FromReport(instance, report)); got != test.want {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}
