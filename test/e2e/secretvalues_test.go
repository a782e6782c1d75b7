//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestSecretValuesAndDefaultsComeBackWithTheData(t *testing.T) {
	t.Parallel()
	r := newRecoveryTenant(t, opsv1alpha1.EngineSnapshot)
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}
	entry.Spec.Values = &appsv1alpha1.CatalogValues{Defaults: &runtime.RawExtension{Raw: []byte(`{"rollout":"former"}`)}}
	r.CreateForTest(t, entry)
	r.kubectl("create", "secret", "generic", "mine", "--from-literal=message=first")
	r.create("{"+passwordOfEachInstall+"}", func(spec *appsv1alpha1.ApplicationInstanceSpec) {
		spec.AppRef.CatalogID = entry.Name
		spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "mine", Key: "message", TargetPath: "message"}}
	})
	r.kubectl("annotate", "applicationinstance/blog", "ops.vworkspace.io/backup=snapshot", "ops.vworkspace.io/restore=snapshot")
	r.awaitWell()
	r.write("A", awkwardWeb)
	passwords := r.passwords()
	r.backUp()

	for _, flag := range []string{"--release=Revert", "--restore-secrets"} {
		r.kubectl("patch", "secret/mine", `--patch={"stringData":{"message":"second"}}`)
		r.Eventually(t, func() error {
			if got := r.kubectl("get", "configmap/blog", "--output=jsonpath={.data.message}"); got != "second" {
				return fmt.Errorf("the message is still %q", got)
			}
			return nil
		})
		r.awaitWell()
		r.plugin(r.owner, "restore blog --from=latest --yes "+flag+andWait)
		r.wantRendered(cluster.SampleVersion, "first")
		r.wantRunning("A", passwords, awkwardWeb)
	}

	entry.Spec.Values.Defaults.Raw = []byte(`{"rollout":"present"}`)
	entry.ResourceVersion = r.kubectl("get", "catalogentry/"+entry.Name, "--output=jsonpath={.metadata.resourceVersion}")
	harness.Must(t, r.Client.Update(t.Context(), entry))
	r.remove(r.blog())
	r.kubectl("delete", "secret/mine")
	r.plugin(r.owner, "recover blog --yes"+andWait)
	r.wantRunning("A", passwords, awkwardWeb)
	r.wantRendered(cluster.SampleVersion, "first")
	r.wantField("applicationinstance/blog", "{.status.catalogValues.defaults.rollout}", "former")
}
