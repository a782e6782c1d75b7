package flux

import (
	"encoding/json"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestMessages(t *testing.T) {
	const forbidden = `x is forbidden: User "u" cannot get resource `
	fromSecret := func(in *Input) {
		in.Instance.Spec.Values = &appsv1alpha1.ValuesSpec{SecretRef: &appsv1alpha1.KeyReference{Name: "values", Key: "values.yaml"}}
	}
	for _, tc := range []struct {
		name, message string
		// secret says whether values come from a Secret now, and earlier whether they once did.
		secret, earlier bool
		want, unwanted  string
	}{
		{name: "relayed", message: "bad\x1b[2J\nvalue\n\nLast Helm logs:\n12:00", want: "bad [2J value", unwanted: "12:00"},
		{name: "bounded", message: strings.Repeat("é", maxRelayed) + "tail", want: "é...", unwanted: "tail"},
		{name: "withheld", secret: true, message: "execution error at (a.yaml:1): aHVudGVyMg==", want: "refused the values", unwanted: "aHVudGVyMg"},
		{name: "earlier Secret", earlier: true, message: "was hunter2", want: "/namespaces/team/applicationinstances/blog/report", unwanted: "hunter2"},
		{name: "cluster scope", secret: true, message: forbidden + `"clusterroles" in API group "rbac.authorization.k8s.io" at the cluster scope`,
			want: "get clusterroles.rbac.authorization.k8s.io at the cluster scope", unwanted: `User "u"`},
		{name: "own namespace", message: forbidden + `"widgets" in API group "example.com" in the namespace "team"`, want: aggregationLabel, unwanted: "another namespace"},
		{name: "namespace from a Secret", secret: true, message: forbidden + `"configmaps" in API group "" in the namespace "hunter2"`, want: "-n NAMESPACE create rolebinding", unwanted: "hunter2"},
		{name: "kind from a Secret", secret: true, message: forbidden + `"hunter2" in API group "" at the cluster scope`, want: "ClusterRoleBinding", unwanted: "hunter2"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			first, second := sampleInput(), sampleInput()
			if tc.earlier {
				fromSecret(&first)
			}
			if tc.secret {
				fromSecret(&second)
			}
			release := Release(second, stored(Release(first, nil), 1))
			release.Status.Conditions = []metav1.Condition{
				{Type: helmv2.ReleasedCondition, Status: metav1.ConditionFalse, Reason: helmv2.UpgradeFailedReason, Message: tc.message},
				{Type: fluxmeta.ReconcilingCondition, Status: metav1.ConditionTrue, Message: tc.message},
			}
			cached, err := json.Marshal(stored(release, 2))
			if err != nil || !strings.Contains(string(cached), tc.want) || strings.Contains(string(cached), tc.unwanted) {
				t.Errorf("want %q and no %q in %s (%v)", tc.want, tc.unwanted, cached, err)
			}
		})
	}
}
