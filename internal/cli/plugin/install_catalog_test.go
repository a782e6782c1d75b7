package plugin

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	installWiki  = "install docs --catalog wiki --host docs.example.com"
	wikiInstance = "applicationinstances/team/docs"
	wikiSecret   = "secrets/team/docs-generated"
)

func worldWithCatalog(t *testing.T) (*world, *appsv1alpha1.CatalogEntry) {
	w := newWorld(t)
	w.namespace("team", "team-uid")
	entry := &appsv1alpha1.CatalogEntry{
		ObjectMeta: metav1.ObjectMeta{Name: "wiki"},
		Spec: appsv1alpha1.CatalogEntrySpec{
			Chart:    &appsv1alpha1.CatalogChart{URL: "oci://registry.example.com/charts", Name: "wiki-chart"},
			Versions: &appsv1alpha1.VersionRules{Forbidden: []string{"3.0.0"}},
			Install: &appsv1alpha1.CatalogInstall{
				Version: "1.0.0", DeletionPolicy: appsv1alpha1.DeletionPolicyKeepData,
				Capabilities:    map[string]string{"backup": "velero", "restore": "velero"},
				GeneratedValues: []string{"admin.password", "db.password"},
			},
		},
	}
	for _, version := range []string{"4.0.0-rc.1", "3.0.0", "2.0.0", "1.0.0"} {
		entry.Status.Versions = append(entry.Status.Versions, appsv1alpha1.ChartVersion{Version: version})
	}
	w.put("catalogentries", entry)
	return w, entry
}

func (w *world) passwords(keys ...string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "docs-generated"}, Data: map[string][]byte{}}
	for _, key := range keys {
		secret.Data[key] = []byte("former")
	}
	w.put("secrets", secret)
}

func TestInstallFromTheCatalog(t *testing.T) {
	w, _ := worldWithCatalog(t)
	printed := w.run(installWiki+" --set replicas=2 -o yaml", 0, "new Secret docs-generated")
	w.wantWrites(wikiSecret, wikiInstance)
	w.wantStored(wikiInstance,
		`"catalogId":"wiki"`, `"sourceType":"oci","url":"oci://registry.example.com/charts","name":"wiki-chart","version":"1.0.0"`,
		`"ops.vworkspace.io/backup":"velero"`, `"ops.vworkspace.io/upgrade":"helm"`, `"deletionPolicy":"KeepData"`,
		`"host":"docs.example.com"`, `"inline":{"replicas":2}`, `{"name":"docs-generated","key":"db.password","targetPath":"db.password"}`)
	w.wantStored(wikiSecret, "!ownerReferences")
	data := w.objects[wikiSecret].(*corev1.Secret).Data
	if len(data) != 2 || string(data["admin.password"]) == string(data["db.password"]) {
		t.Errorf("the Secret holds %q, want two passwords that differ", data)
	}
	for _, password := range data {
		if !regexp.MustCompile(`^[a-z][A-Z0-9]{26}$`).Match(password) || strings.Contains(printed, string(password)) {
			t.Errorf("the password %s is unfit, or was printed", password)
		}
	}
}

func TestInstallChoosesTheVersionAndTheCapabilities(t *testing.T) {
	w, entry := worldWithCatalog(t)
	const show = installWiki + " --dry-run=client -o jsonpath=[{.spec.chart.version}]{.metadata.annotations}"
	w.run(show+" --version 1.5.0 --capability backup=snapshot --capability restore=", 0,
		`[1.5.0]{"ops.vworkspace.io/backup":"snapshot","ops.vworkspace.io/upgrade":"helm"}`)
	entry.Spec.Install.Version = ""
	w.run(show, 0, "[2.0.0]")
	entry.Status.Versions = nil
	w.run(show, 1, "lists no version", "--version")
	w.run("install docs --catalog wikki", 1, "Did you mean wiki?")
	w.run("__complete install docs --catalog w", 0, "wiki\toci://")
	entry.Spec.Chart = nil
	w.run(show, 1, "names no chart")
}

func TestInstallWithAChartSaysThatNothingIsGenerated(t *testing.T) {
	w, _ := worldWithCatalog(t)
	w.run("install docs --chart oci://registry.example.com/charts/wiki-chart --version 1.0.0 --catalog-id wiki", 0, "only --catalog wiki")
	w.wantWrites(wikiInstance)
}

func TestInstallNeverChangesPasswords(t *testing.T) {
	w, _ := worldWithCatalog(t)
	w.passwords("admin.password")
	w.run(installWiki, 1, "no password under db.password", "patch secret docs-generated")
	w.wantWrites()
	w.passwords("admin.password", "db.password")
	w.run(installWiki, 0, "already holds")
	w.wantWrites(wikiInstance)
}

func TestInstallOnKeptData(t *testing.T) {
	w, _ := worldWithCatalog(t)
	w.put("persistentvolumeclaims", &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "docs-data", Annotations: map[string]string{
			appsv1alpha1.ClaimOfAnnotation: "docs", policy.KeptVersionAnnotation: "0.9.0",
		}},
		Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "volume"},
	})
	w.run(installWiki, 1, "has left data in docs-data", "admin.password, db.password")
	w.wantWrites()
	w.run("install other --catalog wiki", 0)
	w.passwords("admin.password", "db.password")
	w.run(installWiki+" --version 2.0.0 --dry-run=server", 0, "version 0.9.0 last ran on the kept data")
	w.run(installWiki, 0)
	w.wantStored(wikiInstance, `"version":"0.9.0"`)
}

func TestInstallLeavesNothingWithoutAnInstance(t *testing.T) {
	w, _ := worldWithCatalog(t)
	for _, mode := range []string{"client", "server"} {
		if printed := w.run(installWiki+" -o yaml --dry-run="+mode, 0, "docs-generated"); strings.Contains(printed, "kind: Secret") {
			t.Errorf("a dry run printed the Secret:\n%s", printed)
		}
		w.wantWrites()
	}
	for _, request := range []string{"POST applicationinstances/team/", "GET " + wikiSecret, "POST secrets/team/"} {
		w.refused = []string{request}
		w.run(installWiki, 1, "forbidden")
		w.wantWrites()
	}
	w.refused = nil

	// The dry run passes, and the request itself doesn't. Only a refusal proves that there is no instance.
	for _, test := range []struct {
		code       int
		keepsThere bool
	}{{http.StatusForbidden, false}, {http.StatusGatewayTimeout, true}} {
		runAgainst(t, http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/applicationinstances") && !r.URL.Query().Has("dryRun") {
				response.WriteHeader(test.code)
				return
			}
			w.ServeHTTP(response, r)
		}), installWiki, 1)
		if isThere := w.objects[wikiSecret] != nil; isThere != test.keepsThere {
			t.Errorf("after a %d, the Secret is there: %t", test.code, isThere)
		}
	}
}

func TestSecretKeys(t *testing.T) {
	seen := map[string]bool{}
	for _, path := range []string{"a.b", `a\.b`, "a_.b", "a/.b", `\..a`, "päss", strings.Repeat("a", 300), strings.Repeat("a", 301)} {
		key := secretKey(path)
		if problems := validation.IsConfigMapKey(key); len(problems) > 0 || seen[key] {
			t.Errorf("%s has the key %s, which is taken or unfit: %v", path, key, problems)
		}
		seen[key] = true
	}
	// A reinstall must find what an earlier release has stored.
	if key := secretKey(`a\.b`); key != "a_.b-49ef7f86" {
		t.Errorf("the key has become %s", key)
	}
}
