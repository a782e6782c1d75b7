package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// foreignRelease creates a HelmRelease of the sample chart that no instance has made.
func (a *app) foreignRelease(name string, change func(*helmv2.HelmReleaseSpec)) *helmv2.HelmRelease {
	a.t.Helper()
	interval := metav1.Duration{Duration: time.Hour}
	release := &helmv2.HelmRelease{ObjectMeta: a.named(name), Spec: helmv2.HelmReleaseSpec{
		Interval: interval,
		ChartRef: &helmv2.CrossNamespaceSourceReference{Kind: sourcev1.OCIRepositoryKind, Name: name + "-source"},
	}}
	change(&release.Spec)
	a.env.Create(a.t, a.foreignSource(name+"-source"), release)
	return release
}

func (a *app) foreignSource(name string) *sourcev1.OCIRepository {
	return &sourcev1.OCIRepository{ObjectMeta: a.named(name), Spec: sourcev1.OCIRepositorySpec{
		URL:       a.Spec.Chart.URL + "/" + cluster.SampleChart,
		Reference: &sourcev1.OCIRepositoryRef{Tag: cluster.SampleVersion},
		Interval:  metav1.Duration{Duration: time.Hour},
	}}
}

func TestInstanceAdopts(t *testing.T) {
	t.Parallel()
	a := newApp(t).inline(`{"message":"ours"}`)
	release := a.foreignRelease("app", func(spec *helmv2.HelmReleaseSpec) {
		spec.Values = &apiextensionsv1.JSON{Raw: []byte(`{"message":"theirs","leftover":true}`)}
	})
	a.env.AwaitCondition(t, release, "Ready", metav1.ConditionTrue, "")
	uid := a.shown().UID
	owner := &corev1.ConfigMap{ObjectMeta: a.named("former-owner")}
	a.env.Create(t, owner)
	a.patchRelease(fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q}]}}`, owner.Name, owner.UID))
	a.create().expect("Blocked=True/ReleaseConflict", appsv1alpha1.AdoptAnnotation).expect("Ready=False/ReleaseConflict")
	a.annotate(appsv1alpha1.AdoptAnnotation, "true").ready()
	a.equal("values", string(a.release().Spec.Values.Raw), `{"message":"ours"}`)
	a.equal("owners", len(a.release().OwnerReferences), 0)
	a.equal("message", a.shown().Data["message"], "ours")
	a.equal("ConfigMap's UID", a.shown().UID, uid)
}

func TestInstanceConflicts(t *testing.T) {
	t.Parallel()
	// A suspended HelmRelease installs nothing, which keeps these quick.
	suspended := func(name string, change func(*helmv2.HelmReleaseSpec)) func(*app) {
		return func(a *app) {
			a.foreignRelease(name, func(spec *helmv2.HelmReleaseSpec) {
				spec.Suspend = true
				change(spec)
			})
		}
	}
	for _, tc := range []struct {
		name, phrase string
		arrange      func(*app)
	}{
		{"release name", `named "old"`, suspended("app", func(s *helmv2.HelmReleaseSpec) { s.ReleaseName = "old" })},
		{"target", "target namespace", suspended("app", func(s *helmv2.HelmReleaseSpec) { s.ReleaseName, s.TargetNamespace = "app", "default" })},
		{"storage", "storage namespace", suspended("app", func(s *helmv2.HelmReleaseSpec) { s.StorageNamespace = "default" })},
		{"chart", `chart is "other"`, suspended("app", func(s *helmv2.HelmReleaseSpec) {
			s.ChartRef, s.Chart = nil, &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{
				Chart: "other", SourceRef: helmv2.CrossNamespaceObjectReference{Kind: sourcev1.HelmRepositoryKind, Name: "other"},
			}}
		})},
		{"other HelmRelease", "another name", suspended("other", func(s *helmv2.HelmReleaseSpec) { s.ReleaseName = "app" })},
		{"source", "OCIRepository app-source", func(a *app) { a.env.Create(a.t, a.foreignSource("app-source")) }},
		{"plain Helm", "has no HelmRelease", func(a *app) {
			a.env.Helm(a.t, "-n", a.Namespace, "install", "app", a.env.ChartDir(cluster.SampleChart))
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			a := newApp(t)
			tc.arrange(a)
			snapshot := func() string {
				return a.kubectl("get", "helmreleases,ocirepositories,secrets", "-ojsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {.metadata.labels}{end}")
			}
			before := snapshot()
			a.Annotations[appsv1alpha1.AdoptAnnotation] = "true"
			a.create().expect("Blocked=True/ReleaseConflict", tc.phrase).remove()
			a.equal("the others' objects", snapshot(), before)
		})
	}
}

func TestInstanceTakesNoForeignObject(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.env.Create(t, &corev1.ConfigMap{ObjectMeta: a.named("app"), Data: map[string]string{"message": "theirs"}})
	a.create().expect("Ready=False/HelmReleaseFailed", "ownership").remove()
	a.equal("message", a.shown().Data["message"], "theirs")
}

func TestInstanceSaysHowToGrantRights(t *testing.T) {
	t.Parallel()
	const template = `
{{- if .Values.elsewhere }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: guest, namespace: {{ .Values.elsewhere }} } }
{{- else }}
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: {{ .Release.Namespace }} }, value: 1}
{{- end }}`
	a := newApp(t)
	elsewhere := a.env.Namespace(t)
	a.Spec.Chart.URL = a.env.Registry().Push(t, a.env.ChartFromFiles(t, cluster.SampleChart, cluster.SampleVersion, map[string]string{"templates/object.yaml": "# One object.\n" + template})).URL
	account := a.Namespace + ":" + appsv1alpha1.DeployerServiceAccount

	// The advice is given even where Flux's message is withheld.
	b := a.sibling("global")
	b.Spec.Chart.URL = a.Spec.Chart.URL
	b.refer(appsv1alpha1.ValuesSourceSecret).store("values.yaml", "{}").create()
	a.inline(`{"elsewhere":"` + elsewhere + `"}`).create()
	b.expect("Ready=False/HelmReleaseFailed", "withheld", "priorityclasses.scheduling.k8s.io", "ClusterRoleBinding", account)
	a.expect("Ready=False/HelmReleaseFailed", "kubectl -n "+elsewhere+" create rolebinding NAME --clusterrole=vworkspace:deployer --serviceaccount="+account)

	a.env.Bind(t, elsewhere, "system:serviceaccount:"+account, "vworkspace:deployer")
	a.annotate(appsv1alpha1.RetryAnnotation, "1").ready().remove()
}

func TestInstanceRetriesStalledRelease(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.kubectl("create", "quota", "none", "--hard=services=0")
	a.env.Eventually(t, func() error {
		if a.kubectl("get", "quota/none", "-ojsonpath={.status.hard.services}") != "0" {
			return errors.New("the quota is not in force")
		}
		return nil
	})
	a.create().expect("Ready=False/HelmReleaseFailed", "quota")
	a.awaitRelease("has stalled", func(r *helmv2.HelmRelease) bool { return meta.IsStatusConditionTrue(r.Status.Conditions, "Stalled") })
	a.kubectl("delete", "quota/none")
	a.annotate(appsv1alpha1.RetryAnnotation, "1").ready()
}

func TestInstanceAccountsAreKept(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	const deployer, runner = appsv1alpha1.DeployerServiceAccount, opsv1alpha1.RunnerServiceAccount
	intact := func() {
		t.Helper()
		a.env.Eventually(t, func() error {
			for name, role := range map[string]string{deployer: "vworkspace:deployer", runner: "vworkspace:operation-runner"} {
				key, binding := client.ObjectKey{Namespace: a.Namespace, Name: name}, &rbacv1.RoleBinding{}
				if err := errors.Join(a.env.Client.Get(t.Context(), key, &corev1.ServiceAccount{}), a.env.Client.Get(t.Context(), key, binding)); err != nil {
					return err
				}
				if binding.RoleRef.Name != role || len(binding.Subjects) != 1 || binding.Subjects[0].Name != name {
					return fmt.Errorf("wrong binding: %+v", binding)
				}
			}
			return nil
		})
	}
	intact()
	a.kubectl("delete", "serviceaccount/"+deployer, "rolebinding/"+runner, "--wait=false")
	a.kubectl("patch", "rolebinding/"+deployer, "--type=json", "-p", `[{"op":"add","path":"/subjects/-","value":{"kind":"User","name":"guest"}}]`)
	intact()

	a.kubectl("label", "namespace", a.Namespace, appsv1alpha1.GateLabel+"-")
	a.kubectl("delete", "rolebinding/"+runner)
	a.kubectl("create", "rolebinding", runner, "--clusterrole=view", "--user=guest")
	a.kubectl("label", "namespace", a.Namespace, appsv1alpha1.GateLabel+"="+appsv1alpha1.GateValue)
	intact()

	for request, want := range map[string]string{
		"create deployments.apps": "yes", "create applicationinstances": "no", "patch helmreleases": "no", "create operations": "no",
		"bind roles": "no", "escalate roles": "no", "impersonate serviceaccounts": "no", "create resourcequotas": "no",
	} {
		args := append([]string{"-n", a.Namespace, "auth", "can-i", "--as=system:serviceaccount:" + a.Namespace + ":" + deployer}, strings.Fields(request)...)
		a.equal("may the deployer "+request, strings.TrimSpace(a.env.TryKubectl(t, "", args...).Stdout), want)
	}
}
