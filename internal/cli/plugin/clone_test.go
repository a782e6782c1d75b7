package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	cloneBlog = "clone blog --to-namespace staging "
	theClone  = "applicationinstances/staging/blog"
)

func newWorldToClone(t *testing.T, manifest string) *world {
	w := newWorld(t)
	w.namespace("team", "now")
	w.namespace("staging", "other")
	w.point("mon", "team/blog", "now", day)
	w.record("mon", manifest)
	return w
}

func TestACloneIsNobodysButItsOwn(t *testing.T) {
	w := newWorldToClone(t, `{schedules: [{metadata: {name: nightly}, spec: {operation: {type: Backup, targetRef: {name: blog}}}}],
		instance: {spec: {suspend: true, values: {inline: {db: db.team.svc, persistence: {storageClass: fast}}}}, metadata: {
			labels: {kustomize.toolkit.fluxcd.io/name: apps, tracked-by: argo},
			annotations: {ops.vworkspace.io/backup: velero, argocd.argoproj.io/tracking-id: apps, apps.vworkspace.io/adopt: "true"}}}}`)
	w.point("tue", "team/blog", "now", time.Hour).Status.Contents = opsv1alpha1.ContentsVolumes
	w.run(cloneBlog+"--storage-class-mapping fast=slow --set size=1", 0, "tue is newer, but it holds volumes", "blog created")
	w.wantWrites(theClone)
	w.wantStored(theClone, `"annotations":{"ops.vworkspace.io/backup":"velero"}`, `!"labels"`, "!suspend",
		`"restoreFrom":{"name":"mon","namespace":"team","storageClassMapping":{"fast":"slow"}}`,
		`"release":{"name":"blog","namespace":"staging"}`,
		`{"db":"db.staging.svc","persistence":{"storageClass":"slow"},"size":1}`)

	w.run(cloneBlog, 1, "already has an instance blog")
	w.run(cloneBlog+"--from tue", 1, "tue can't be cloned")
	w.run("clone blog --to-namespace nowhere", 1, "label namespace nowhere managed-by=vworkspace")
	w.point("lost", "former/blog", "gone", day)
	w.run(cloneBlog+"-n "+systemNamespace, 1, "Recover it first: kubectl vworkspace recover blog -n former")
	w.run("clone wiki --to-namespace staging", 1, "To take one: kubectl vworkspace backup wiki --wait -n team")
}

func TestACloneNeverTakesTheOriginalsHostUnasked(t *testing.T) {
	const (
		integrated = `{hosts: [a.test], instance: {spec: {integrations: {ingress: {enabled: true, host: a.test}},
			values: {inline: {url: "https://A.test:8443/x", mail: smtp.a.test, other: aa.test}}}}}`
		two    = `{hosts: [a.test, b.test], instance: {spec: {values: {inline: {hosts: [{name: a.test, path: /}], tls: {b.test: cert}}}}}}`
		pieced = `{hosts: [a.test], instance: {spec: {values: {inline: {name: a, domain: test}}}}}`
	)
	for _, test := range []struct {
		manifest, flags, refusal string
		want                     []string
	}{
		{integrated, "", "would take the original's host: a.test", nil},
		{integrated, "--set url=none", "would take the original's host: a.test", nil},
		{integrated, "--host c.test --set url=a.test", "would take the original's host: a.test", nil},
		{integrated, "--host https://c.test", "no host name", nil},
		{integrated, "--host z.test=c.test", "doesn't serve z.test", nil},
		{integrated, "--host c.test", "", []string{`"host":"c.test"`, "https://c.test:8443/x", `"smtp.a.test"`, `"aa.test"`}},
		{integrated, "--host a.test", "", []string{`"host":"a.test"`}},
		{integrated, "--allow-same-host", "", []string{`"host":"a.test"`}},
		{two, "--host c.test", "write OLD=NEW for each", nil},
		{two, "--host a.test=c.test", "would take the original's host: b.test", nil},
		{two, "--set hosts[0].name=c.test --host b.test=d.test", "", []string{`[{"name":"c.test","path":"/"}]`, `{"d.test":"cert"}`}},
		{pieced, "--host c.test", "don't spell out", nil},
		{pieced, "--set name=c --allow-same-host", "", []string{`"name":"c"`}},
		{"{}", "--host c.test", "records no host", nil},
	} {
		w := newWorldToClone(t, test.manifest)
		if test.refusal != "" {
			w.run(cloneBlog+test.flags, 1, test.refusal)
			w.wantWrites()
		} else {
			w.run(cloneBlog+test.flags, 0)
			w.wantStored(theClone, test.want...)
		}
	}
}

func TestACloneGetsAChangedCopyOfItsValues(t *testing.T) {
	const copied = "secrets/staging/values"
	w := newWorldToClone(t, `{hosts: [a.test]}`)
	w.manifests["mon"].Instance.Spec.Values = &appsv1alpha1.ValuesSpec{SecretRef: &appsv1alpha1.KeyReference{Name: "values", Key: "v"}}
	w.run(cloneBlog+"--host c.test", 1, "only the backup still has Secret values")
	w.record("mon", "{instance: {spec: {integrations: {ingress: {host: a.test}}}}}")
	w.run(cloneBlog+"--host c.test --allow-same-host --dry-run -o yaml", 0, "spec.integrations alone", "host: c.test")
	w.manifests["mon"].Instance.Spec.Integrations = nil
	file := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(file, []byte("host: c.test"), 0o600); err != nil {
		t.Fatal(err)
	}
	w.run(cloneBlog+"--allow-same-host --dry-run -f "+file, 0, "Secret values, with the clone's values, would be written")

	original := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "values", Labels: map[string]string{"app.kubernetes.io/instance": "apps"}},
		Data:       map[string][]byte{"v": []byte("{host: a.test, password: hunter2}"), "other": []byte("db.team.svc")},
	}
	w.put("secrets", original)
	w.run(cloneBlog, 1, "would take the original's host")
	if got := w.run(cloneBlog+"--host c.test --dry-run=server -o yaml", 0); strings.Contains(got, "hunter2") {
		t.Errorf("a dry run prints the Secret:\n%s", got)
	}
	w.refused = []string{"POST applicationinstances/staging/"}
	w.run(cloneBlog+"--host c.test", 1, "forbidden")
	w.wantWrites()

	w.refused = nil
	w.run(cloneBlog+"--host c.test", 0)
	w.wantWrites(copied, theClone)
	w.wantStored(copied, `!"labels"`)
	data := w.objects[copied].(*corev1.Secret).Data
	if string(data["v"]) != "host: c.test\npassword: hunter2\n" || string(data["other"]) != "db.staging.svc" {
		t.Errorf("the copy holds %q", data)
	}

	// An interrupted clone goes on, and another overwrites nothing.
	delete(w.objects, theClone)
	w.run(cloneBlog+"--host d.test", 1, "other content")
	w.run(cloneBlog+"--host c.test", 0)
	w.wantWrites(theClone)
}

func TestACloneMindsAHostThatIsNewerThanTheBackup(t *testing.T) {
	for _, recorded := range []string{"{hosts: [a.test]}", "{}"} {
		w := newWorldToClone(t, recorded)
		reference := &appsv1alpha1.KeyReference{Name: "values", Key: "v"}
		w.manifests["mon"].Instance.Spec.Values = &appsv1alpha1.ValuesSpec{ConfigMapRef: reference}
		w.put("configmaps", &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "values"}, Data: map[string]string{"v": "host: b.test"},
		})
		w.instance("blog").Status.Endpoints = []appsv1alpha1.Endpoint{{URL: "https://b.test", Type: "ingress"}}
		w.run(cloneBlog+"--set size=1", 1, "would take the original's host: b.test")
		w.run(cloneBlog+"--host c.test", 0)
		w.wantStored("configmaps/staging/values", `host: c.test`)
	}
}

func TestACloneMindsAHostInSecretValues(t *testing.T) {
	w := newWorldToClone(t, `{hosts: [a.test], instance: {spec: {values: {inline: {host: a.test}}, secretValues: [
		{name: site, key: url, targetPath: url}, {name: passwords, key: db, targetPath: db}, {name: gone, key: v}]}}}`)
	for name, data := range map[string]map[string][]byte{"site": {"url": []byte("https://a.test/")}, "passwords": {"db": []byte("hunter2")}} {
		w.put("secrets", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Data: data})
	}
	w.run(cloneBlog+"--set host=c.test", 1, "would take the original's host: a.test")
	w.run(cloneBlog+"--host c.test", 0, "Secret gone can't be read here")
	// The passwords that open the data come with the backup.
	w.wantWrites("secrets/staging/site", theClone)
	if url := w.objects["secrets/staging/site"].(*corev1.Secret).Data["url"]; string(url) != "https://c.test/" {
		t.Errorf("the copy holds %s", url)
	}
}
