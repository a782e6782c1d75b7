package claims_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

func TestApplication(t *testing.T) {
	ours, theirs := ct.Release("app"), ct.Release("other")
	const (
		byLabel = "app.vworkspace.io/application-instance: app"
		release = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app},
  status: {inventory: {entries: [{id: tenant_db_postgresql.cnpg.io_Cluster, v: v1}]}}}`
	)
	ownedBy := func(cluster string) string {
		return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + cluster + `-1,
  ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: ` + cluster + `, uid: u}]}}`
	}
	tests := []struct {
		name            string
		objects         []string
		claims, missing string
	}{
		{"in the release", []string{ct.Claim("a", ours), ct.Claim("b", theirs), ct.Claim("c", "")}, "a", ""},
		{"a release of that name elsewhere", []string{ct.Claim("a", "helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: prod")}, "", ""},
		{"mounted", []string{ct.Deployment("web", ours, "a"), ct.Deployment("x", theirs, "b"), ct.Claim("a", ""), ct.Claim("b", "")}, "a", ""},
		{"mounted and lost", []string{ct.Deployment("web", ours, "a")}, "", "a"},
		{
			"a StatefulSet's, scaled away or lost, but not those of a like name",
			[]string{ct.StatefulSet("db", ours), ct.Claim("data-db-0", ""), ct.Claim("data-db-7", ""), ct.Claim("data-db-1-0", ""), ct.Claim("data-db-01", ""), ct.Claim("data-db-copy", "")},
			"data-db-0 data-db-7", "data-db-1",
		},
		{"mounted by a Pod that has ended", []string{`{apiVersion: v1, kind: Pod, metadata: {name: hook, labels: {` + ours + `}},
  spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]}, status: {phase: Succeeded}}`}, "", ""},
		{"an operator's", []string{release, ownedBy("db"), ownedBy("stranger")}, "db-1", ""},
		{"labelled, but not an Operation's copy", []string{ct.Claim("a", byLabel), ct.Claim("copy", byLabel+", ops.vworkspace.io/operation: uid")}, "a", ""},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := ct.New(t, nil, test.objects...)
			namespace, err := claims.Read(t.Context(), w.Client, ct.Namespace)
			w.Must(err)
			got := namespace.Application(w.Instance("app"))
			if strings.Join(got.Claims, " ") != test.claims || strings.Join(got.Missing, " ") != test.missing {
				t.Errorf("got %v, missing %v; want [%s], missing [%s]", got.Claims, got.Missing, test.claims, test.missing)
			}
		})
	}
}

// Backups in buckets hold this text, so every later release must read it.
func TestRecordFormat(t *testing.T) {
	const stored = `{"instances":[{"name":"app","release":"app","chart":"wiki","chartVersion":"1.0.0","claims":["a"],` +
		`"workloads":[{"kind":"Deployment","name":"web","selector":{"matchLabels":{"workload":"web"}},"pods":["web-pod"]}]}],` +
		`"claims":[{"name":"a","labels":{"tier":"db"},"annotations":{"meta.helm.sh/release-name":"app"},"accessModes":["ReadWriteMany"],"size":"1Gi","storageClassName":"fast"}]}`
	w := ct.New(t, nil, ct.Deployment("web", ct.Release("app"), "a"), ct.Pod("web", "a", ""), ct.Claim("a", "tier: db, velero.io/restore-name: old, ops.vworkspace.io/operation: old"))
	namespace, err := claims.Read(t.Context(), w.Client, ct.Namespace)
	w.Must(err)
	record := &claims.Record{Instances: []claims.InstanceRecord{namespace.RecordInstance(w.Instance("app"))}, Claims: []claims.ClaimRecord{claims.RecordClaim(namespace.Claim("a"))}}
	annotations, err := record.Annotations()
	w.Must(err)
	if diff := cmp.Diff(stored, annotations[claims.RecordAnnotation]); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(record, claims.ReadRecord(&metav1.ObjectMeta{Annotations: annotations}), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheOriginalNameRejoinsTheApplication(t *testing.T) {
	like := claims.ClaimRecord{
		Name: "a", Labels: map[string]string{"tier": "db"},
		Annotations: map[string]string{"meta.helm.sh/release-name": "app", "volume.kubernetes.io/selected-node": "edited-in"},
	}
	labels := map[string]string{"app.vworkspace.io/application-instance": "app", "ops.vworkspace.io/operation": "uid"}
	original, copied := like.New(ct.Namespace, "a", labels), like.New(ct.Namespace, "copy", labels)
	if original.Labels["tier"] != "db" || original.Annotations["meta.helm.sh/release-name"] != "app" || original.Annotations["volume.kubernetes.io/selected-node"] != "" {
		t.Errorf("original = %v %v", original.Labels, original.Annotations)
	}
	if !cmp.Equal(copied.Labels, labels) || len(copied.Annotations) > 0 {
		t.Errorf("copy = %v %v", copied.Labels, copied.Annotations)
	}
	w := ct.New(t, nil)
	w.Must(w.Client.Create(t.Context(), original))
	w.Must(w.Client.Create(t.Context(), copied))
	namespace, err := claims.Read(t.Context(), w.Client, ct.Namespace)
	w.Must(err)
	if got := namespace.Application(w.Instance("app")).Claims; !cmp.Equal(got, []string{"a"}) {
		t.Errorf("the application's claims are %v", got)
	}
}
