//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

const (
	lostTenants = 10
	// newClass is the new cluster's only StorageClass, and not its default.
	newClass = "replacement"
)

// lostTenant is what a tenant had in the cluster that is lost.
type lostTenant struct {
	namespace string
	source    appsv1alpha1.ValuesSource
	workloads []string
	// The rest is learnt from the first cluster.
	passwords, point, veleroBackup string
}

// in returns the tenant as it is in a cluster. Its owner has no rights yet.
func (l *lostTenant) in(t *testing.T, env *harness.Env) recoveryTenant {
	data := dataTenant{podTenant{env, t, l.namespace}, opsv1alpha1.EngineVelero}
	return recoveryTenant{awkwardTenant{data}, env.NewUser(t, "owner-of-"+l.namespace)}
}

func TestLostCluster(t *testing.T) {
	if os.Getenv("TEST_RECOVERY") != "1" {
		t.Skip("it takes many minutes; run make e2e-recovery")
	}
	sources := []appsv1alpha1.ValuesSource{
		appsv1alpha1.ValuesSourceInline, appsv1alpha1.ValuesSourceSecret, appsv1alpha1.ValuesSourceConfigMap,
	}
	var tenants []*lostTenant
	for i := range lostTenants {
		tenant := &lostTenant{namespace: fmt.Sprint("tenant-", i), source: sources[i%len(sources)], workloads: []string{awkwardWeb}}
		if i < len(sources) {
			tenant.workloads = append(tenant.workloads, awkwardDatabase)
		}
		tenants = append(tenants, tenant)
	}

	dir, err := os.MkdirTemp("", "vworkspace-test-")
	harness.Must(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			harness.Must(t, os.RemoveAll(dir))
		}
	})
	var lost *cluster.Cluster
	isBackedUp := t.Run("before", func(t *testing.T) {
		env := harness.Start(t, cluster.Options{Node: true, Dir: dir + "/lost"})
		lost = env.Cluster
		backUpTenants(t, env, tenants)
		wantApart(t, env, tenants)
	})
	if !isBackedUp {
		return
	}
	harness.Must(t, lost.LeaveRemains(dir+"/new"))
	t.Run("after", func(t *testing.T) {
		env := harness.Start(t, cluster.Options{Node: true, Dir: dir + "/new"})
		harness.Must(t, env.Client.DeleteAllOf(t.Context(), &storagev1.StorageClass{}))
		env.Create(t, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: newClass}, Provisioner: node.Driver})
		for _, tenant := range tenants {
			tenant.in(t, env).awaitPoint(cluster.SystemNamespace, tenant.point)
		}
		wantNameToGiveNothing(t, env, tenants[0])
		recoverTenants(t, env, tenants)
		wantApart(t, env, tenants)
	})
}

func backUpTenants(t *testing.T, env *harness.Env, tenants []*lostTenant) {
	for _, tenant := range tenants {
		labels := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue, "pod-security.kubernetes.io/enforce": "restricted"}
		env.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant.namespace, Labels: labels}})
		r := tenant.in(t, env)
		r.rebind()
		r.createFrom(tenant.source, fmt.Sprintf("{message: %s, claims: {storageClass: %s}, statefulSet: {enabled: %t}, %s}",
			tenant.namespace, node.StorageClass, len(tenant.workloads) > 1, passwordOfEachRender))
	}
	for _, tenant := range tenants {
		r := tenant.in(t, env)
		r.awaitWell()
		r.write(tenant.namespace, tenant.workloads...)
		tenant.passwords = r.passwords()
		r.plugin(r.owner, "schedule blog --cron=@yearly --name=yearly --keep=7")
		r.plugin(r.owner, r.backupLine()+" --name=last")
	}
	for _, tenant := range tenants {
		r := tenant.in(t, env)
		outputs := r.ends(r.named("last", opsv1alpha1.TypeBackup, ""), veleroBackedUp).Status.Outputs
		tenant.point, tenant.veleroBackup = outputs["restorePoint"], outputs["backupName"]
	}
}

// wantNameToGiveNothing checks that whoever gets a lost namespace's name doesn't get its backups.
func wantNameToGiveNothing(t *testing.T, env *harness.Env, tenant *lostTenant) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: tenant.namespace, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue},
	}}
	env.Create(t, namespace)
	r := tenant.in(t, env)
	r.rebind()
	r.placeholder()
	if listed := r.listed(); listed != "" {
		t.Errorf("the name alone gives the points %s", listed)
	}
	wantOutOfReach(r, tenant, cluster.SystemNamespace)
	r.refused(r.User, "recover --all --yes", "--annotate-existing")
	r.remove(namespace)
}

func recoverTenants(t *testing.T, env *harness.Env, tenants []*lostTenant) {
	anyone := tenants[0].in(t, env)
	anyone.refused(env.User, "recover --all -A --yes", "--storage-class-mapping "+node.StorageClass+"=CLASS")
	line := "recover --all -A --yes --wait --timeout=20m --storage-class-mapping=" + node.StorageClass + "=" + newClass
	anyone.plugin(env.User, line)
	for _, tenant := range tenants {
		r := tenant.in(t, env)
		r.wantRunning(tenant.namespace, tenant.passwords, tenant.workloads...)
		r.wantRendered(cluster.SampleVersion, tenant.namespace)
		r.wantField("applicationinstance/blog", "{.spec.values.source}", string(tenant.source))
		r.wantField("pvc", "{.items[*].spec.storageClassName}", strings.TrimSpace(strings.Repeat(newClass+" ", len(tenant.workloads))))
		schedule := &opsv1alpha1.OperationSchedule{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.namespace, Name: "yearly"}}
		r.AwaitCondition(t, schedule, "Ready", metav1.ConditionTrue, "Scheduled")
		r.wantField("operationschedule/yearly", "{.spec.schedule} {.spec.successfulHistoryLimit}", "@yearly 7")
		r.rebind()
	}
	harness.WantText(t, anyone.plugin(env.User, line), "nothing to write")
}

// wantApart checks that each tenant finds its own point, and can't reach its neighbour's.
func wantApart(t *testing.T, env *harness.Env, tenants []*lostTenant) {
	for i, tenant := range tenants {
		r, neighbour := tenant.in(t, env), tenants[(i+1)%len(tenants)]
		var own opsv1alpha1.RestorePointList
		harness.Must(t, r.owner.Client.List(t.Context(), &own, client.InNamespace(tenant.namespace)))
		if len(own.Items) != 1 || own.Items[0].Name != tenant.point {
			t.Errorf("%s has the points %v, want only %s", tenant.namespace, own.Items, tenant.point)
		}
		wantOutOfReach(r, neighbour, neighbour.namespace)
	}
}

// wantOutOfReach checks that a tenant can neither see nor restore another's point, which is in a namespace.
func wantOutOfReach(r recoveryTenant, other *lostTenant, namespace string) {
	r.t.Helper()
	ctx := r.t.Context()
	wantForbidden := func(what string, err error) {
		r.t.Helper()
		if !apierrors.IsForbidden(err) {
			r.t.Errorf("%s, %s of %s: got %v, want a 403", r.owner.Name, what, other.point, err)
		}
	}
	for _, scope := range []string{namespace, cluster.SystemNamespace, metav1.NamespaceAll} {
		wantForbidden("listing the namespace", r.owner.Client.List(ctx, &opsv1alpha1.RestorePointList{}, client.InNamespace(scope)))
	}
	_, err := r.owner.Clientset.OpsV1alpha1().RestorePoints(namespace).GetManifest(ctx, other.point, metav1.GetOptions{})
	wantForbidden("reading the manifest", err)

	instance := r.Instance(r.namespace, "copy")
	instance.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Namespace: namespace, Name: other.point}
	wantForbidden("starting an instance", r.owner.Client.Create(ctx, instance))
	wantForbidden("restoring the Velero backup",
		r.owner.Client.Create(ctx, r.named("", opsv1alpha1.TypeRestore, "backupName: "+other.veleroBackup)))
	err = r.owner.Client.Create(ctx, r.named("", opsv1alpha1.TypeRestore, "restorePoint: "+other.point))
	if !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
		r.t.Errorf("%s, restoring %s by name: got %v, want a refusal", r.owner.Name, other.point, err)
	}
}
