// Package localcluster tests make run, the harness and the sample chart.
package localcluster

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, cluster.Options{
		Without: []string{cluster.APIServer, cluster.Controller, cluster.HelmController},
	}))
}

func TestUsersHoldOnlyWhatTheyAreGiven(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	viewer := env.UserWithRoles(t, namespace, "viewer", "view")
	harness.WantText(t, viewer.Kubectl(t, "auth", "whoami"), "viewer")
	harness.Must(t, viewer.Client.List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(namespace)))
	harness.WantText(t, viewer.TryKubectl(t, "", "-n", namespace, "get", "secrets").Stderr, "Forbidden")

	reader := env.UserWithRules(t, namespace, "reader",
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"list"}})
	reader.Kubectl(t, "-n", namespace, "get", "secrets")
	if err := reader.Client.List(t.Context(), &corev1.SecretList{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing every namespace's Secrets gave %v", err)
	}
}

func TestFluxReadsEachKindOfRepository(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	chart := env.ChartFromFiles(t, "tiny", "0.1.0", map[string]string{"values.yaml": "{}"})
	tests := map[string]struct {
		repository           func(testing.TB) *harness.Repository
		omitCA, omitPassword bool
		wantRefusal          string
	}{
		"plain registry":   {repository: func(testing.TB) *harness.Repository { return env.Registry() }},
		"private registry": {repository: env.PrivateRegistry},
		"no password":      {repository: env.PrivateRegistry, omitPassword: true, wantRefusal: "UNAUTHORIZED"},
		"classic":          {repository: env.HelmRepository},
		"classic with TLS": {repository: env.TLSHelmRepository},
		"no CA":            {repository: env.TLSHelmRepository, omitCA: true, wantRefusal: "unknown authority"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := env.Namespace(t)
			repository := test.repository(t).Push(t, chart)
			var ca, password *meta.LocalObjectReference
			if repository.CA != nil && !test.omitCA {
				ca = &meta.LocalObjectReference{Name: "ca"}
				env.Create(t, repository.CASecret(namespace, ca.Name))
			}
			if repository.Password != "" && !test.omitPassword {
				password = &meta.LocalObjectReference{Name: "password"}
				env.Create(t, repository.CredentialsSecret(namespace, password.Name))
			}
			object := metav1.ObjectMeta{Namespace: namespace, Name: "source"}
			hourly := metav1.Duration{Duration: time.Hour}
			var source client.Object = &sourcev1.HelmRepository{ObjectMeta: object, Spec: sourcev1.HelmRepositorySpec{
				URL: repository.URL, Interval: hourly, CertSecretRef: ca,
			}}
			if strings.HasPrefix(repository.URL, "oci://") {
				source = &sourcev1.OCIRepository{ObjectMeta: object, Spec: sourcev1.OCIRepositorySpec{
					URL: repository.URL + "/tiny", Interval: hourly, CertSecretRef: ca, SecretRef: password,
					Reference: &sourcev1.OCIRepositoryRef{Tag: "0.1.0"},
				}}
			}
			env.Create(t, source)
			if test.wantRefusal == "" {
				env.AwaitCondition(t, source, "Ready", metav1.ConditionTrue, "")
			} else {
				harness.WantText(t, env.AwaitCondition(t, source, "Ready", metav1.ConditionFalse, "").Message, test.wantRefusal)
			}
		})
	}
}

func TestSampleChart(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	upgrade := func(version, values string) string {
		return env.Run(t, env.HelmCommand("upgrade", "--install", "--wait", "--plain-http", "-n", namespace,
			"blog", env.ChartRegistry()+"/"+cluster.SampleChart, "--version", version, "--set", values)).Stderr
	}
	values := "ingress.enabled=true,ingress.tls=true,fail.applyAtVersion=" + cluster.SampleNewVersion
	upgrade(cluster.SampleVersion, values)
	env.Kubectl(t, "-n", namespace, "get", "service/blog", "ingress/blog", "configmap/blog")
	harness.WantText(t, upgrade(cluster.SampleVersion, "fail.render=marker"), `fail with "marker"`)
	harness.WantText(t, upgrade(cluster.SampleNewVersion, values), "not a valid key")
	env.Helm(t, "-n", namespace, "rollback", "blog")
	harness.WantText(t, env.Helm(t, "-n", namespace, "history", "blog"), "failed", "Rollback to 1")
}

func TestComponentsComeLateAndComeBack(t *testing.T) {
	env := harness.Start(t, cluster.Options{Without: cluster.Optional()})
	harness.WantText(t, env.TryKubectl(t, "", "get", "ocirepositories").Stderr, "doesn't have a resource type")
	harness.Must(t, env.Add(t.Context(), cluster.FluxCRDs, cluster.SourceController))
	harness.Must(t, env.Client.List(t.Context(), &sourcev1.OCIRepositoryList{}))

	ready := env.Probe("http://" + env.Addr(cluster.SourceController) + "/readyz")
	t.Run("killed", func(t *testing.T) {
		env.KillComponent(t, cluster.SourceController)
		if ready(t.Context()) == nil {
			t.Error("it still answers")
		}
	})
	harness.Must(t, ready(t.Context()))
	t.Run("with a flag", func(t *testing.T) {
		env.RestartComponent(t, cluster.SourceController, "--log-encoding=console")
		harness.WantText(t, env.Log(t, cluster.SourceController), "\tINFO\t")
	})
	service, err := env.Processes.Service(cluster.SourceController)
	harness.Must(t, err)
	if args := strings.Join(service.Args, " "); strings.Contains(args, "console") {
		t.Errorf("a test's flag outlived it: %s", args)
	}
}
