//go:build e2e

package e2e

import (
	"strings"
	"testing"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestRecoverADeletedInstance(t *testing.T) {
	t.Parallel()
	for _, engine := range []opsv1alpha1.OperationEngine{opsv1alpha1.EngineSnapshot, opsv1alpha1.EngineVelero} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			r := newRecoveryTenant(t, engine)
			r.createFrom(appsv1alpha1.ValuesSourceInline, "{statefulSet: {enabled: true}, message: mine, "+passwordOfEachRender+"}")
			r.awaitWell()
			r.write("A", awkwardWeb, awkwardDatabase)
			passwords, point := r.passwords(), r.backUp()
			r.write("B", awkwardWeb, awkwardDatabase)

			r.remove(r.blog())
			r.kubectl("delete", "operations", "--all")
			r.wantObjects("persistentvolumeclaims", "persistentvolumeclaim/data-blog-db-0")
			harness.WantText(t, r.plugin(r.owner, "backups blog"), point, string(engine), cluster.SampleVersion, "Application")

			harness.WantText(t, r.plugin(r.owner, "recover blog --yes"+andWait), "claim data-blog-db-0 will be replaced")
			r.wantRunning("A", passwords, awkwardWeb, awkwardDatabase)
			r.wantRendered(cluster.SampleVersion, "mine")
			harness.WantText(t, r.plugin(r.owner, "status blog"), point)
		})
	}
}

func TestRecoverADeletedNamespace(t *testing.T) {
	t.Parallel()
	r := newRecoveryTenant(t, opsv1alpha1.EngineVelero)
	r.createFrom(appsv1alpha1.ValuesSourceSecret, "{statefulSet: {enabled: true}, message: mine, "+passwordOfEachRender+"}")
	r.awaitWell()
	r.write("A", awkwardWeb, awkwardDatabase)
	r.kubectl("annotate", "applicationinstance/blog", "ops.vworkspace.io/runcommand=job")
	r.plugin(r.owner, "schedule blog --cron=@yearly --name=yearly")
	r.plugin(r.owner, "schedule blog --cron=@yearly --name=chores --type=RunCommand --param=image=tools --param=command=true")
	passwords, point := r.passwords(), r.backUp()

	r.loseNamespace(point)
	r.refused(r.owner, "recover blog --yes", "forbidden")
	harness.WantText(t, r.plugin(r.User, "recover --all --yes"+andWait), r.namespace+"/chores", "Schedules to review")
	r.wantRunning("A", passwords, awkwardWeb, awkwardDatabase)
	r.wantRendered(cluster.SampleVersion, "mine")
	r.wantObjects("operationschedules", "operationschedule.ops.vworkspace.io/yearly")
	r.wantField("namespace/"+r.namespace, `{.metadata.labels.pod-security\.kubernetes\.io/enforce}`, "restricted")
	harness.WantText(t, r.plugin(r.User, "recover --all"), "nothing to write")

	r.rebind()
	if got := r.listed(); got != point {
		t.Errorf("the owner finds %q, want %s", got, point)
	}
}

func TestRestoreSecretsAfterTheNamespaceWasLost(t *testing.T) {
	t.Parallel()
	const values = "{" + passwordOfEachRender + "}"
	r := newRecoveryTenant(t, opsv1alpha1.EngineVelero)
	r.createFrom(appsv1alpha1.ValuesSourceInline, values)
	r.awaitWell()
	r.write("A", awkwardWeb)
	passwords, point := r.passwords(), r.backUp()
	former := r.loseNamespace(point)

	// As a GitOps tool would bring it back: empty, and with other passwords.
	r.kubectl("create", "namespace", r.namespace)
	r.kubectl("label", "namespace", r.namespace, appsv1alpha1.GateLabel+"="+appsv1alpha1.GateValue)
	r.rebind()
	r.createFrom(appsv1alpha1.ValuesSourceInline, values)
	r.awaitWell()
	if got := r.listed(); got != "" || r.passwords() == passwords {
		t.Fatalf("the new namespace has the points %q, or the former passwords", got)
	}
	r.refused(r.User, "recover blog --yes", "--annotate-existing")

	r.kubectl("annotate", "namespace", r.namespace, opsv1alpha1.RecoversAnnotation+"="+former)
	r.awaitPoint(r.namespace, point)
	harness.WantText(t, r.tryPlugin(r.owner, "restore blog --from=latest --dry-run=server").Stderr, "blog-random")
	r.plugin(r.owner, "restore blog --from=latest --restore-secrets --yes"+andWait)
	r.wantRunning("A", passwords, awkwardWeb)
}

func TestCloneUnderAnotherHost(t *testing.T) {
	t.Parallel()
	for engine, source := range map[opsv1alpha1.OperationEngine]appsv1alpha1.ValuesSource{
		opsv1alpha1.EngineVelero: appsv1alpha1.ValuesSourceSecret, opsv1alpha1.EngineSnapshot: appsv1alpha1.ValuesSourceInline,
	} {
		t.Run(string(engine), func(t *testing.T) {
			t.Parallel()
			original, clone := newRecoveryTenant(t, engine), newRecoveryTenant(t, engine)
			original.Bind(t, clone.namespace, original.owner.Name, "admin")
			original.createFrom(source, "{ingress: {enabled: true, host: blog.example.test}, message: mine, "+passwordOfEachInstall+"}")
			original.awaitWell()
			original.write("A", awkwardWeb)
			original.plugin(original.owner, "schedule blog --cron=@yearly")
			line := "clone blog --to-namespace=" + clone.namespace
			original.refused(original.owner, line, "To take one")
			passwords, point := original.passwords(), original.backUp()
			original.write("B", awkwardWeb)
			untouched := func() string {
				return original.podUIDs() + original.kubectl("get",
					"applicationinstance/blog", "helmrelease/blog", "ingress/blog", "pvc/blog-data",
					"--output=jsonpath={.items[*].metadata.uid} {.items[*].metadata.generation} {.items[*].spec}")
			}
			before := untouched()

			original.refused(original.owner, line, "blog.example.test")
			original.refused(clone.owner, line+" --host=copy.example.test", "forbidden")
			original.plugin(original.owner, line+" --host=copy.example.test --set=message=copied"+andWait)
			clone.wantRunning("A", passwords, awkwardWeb)
			clone.wantField("ingress/blog", "{.spec.rules[*].host}", "copy.example.test")
			clone.wantObjects("operationschedules")

			// Its own namespace's administrator, who has no right on the original, runs it like any other.
			clone.plugin(clone.owner, "upgrade blog --to="+cluster.SampleNewVersion+andWait)
			clone.write("C", awkwardWeb)
			if own, listed := clone.backUp(), clone.listed(); listed != own {
				t.Errorf("the clone has the points %q, want %s", listed, own)
			}
			clone.write("D", awkwardWeb)
			clone.plugin(clone.owner, "restore blog --from=latest --yes"+andWait)
			clone.wantRunning("C", passwords, awkwardWeb)
			clone.wantRendered(cluster.SampleNewVersion, "copied")

			clone.remove(clone.blog())
			original.wantRunning("B", passwords, awkwardWeb)
			if after, listed := untouched(), original.listed(); after != before || listed != point {
				t.Errorf("the original has the points %q, and is\n%s\nwant %s, and\n%s", listed, after, point, before)
			}
			original.plugin(original.owner, "restore blog --from=latest --yes"+andWait)
			original.wantRunning("A", passwords, awkwardWeb)
		})
	}
}

func TestRevertTwoUpgradesAndUndoIt(t *testing.T) {
	t.Parallel()
	const newest = "1.2.0"
	r := newRecoveryTenant(t, opsv1alpha1.EngineVelero)
	r.Helm(t, "push", "--plain-http", string(r.Chart(t, cluster.AwkwardChart, newest)), r.ChartRegistry())
	r.createFrom(appsv1alpha1.ValuesSourceInline, "{statefulSet: {enabled: true}, message: first, "+passwordOfEachInstall+"}")
	r.awaitWell()
	r.write("A", awkwardWeb, awkwardDatabase)
	oldPasswords, point := r.passwords(), r.backUp()

	r.plugin(r.owner, "upgrade blog --set=message=second --to="+cluster.SampleNewVersion+andWait)
	// The password is changed, in the Secret and in the data. New Pods see that at once.
	r.kubectl("patch", "secret/blog-lookup", `--patch={"stringData":{"password":"changed"}}`)
	for _, workload := range []string{awkwardWeb, awkwardDatabase} {
		r.exec(workload, "rm /data/password-lookup; printf changed > /data/password-lookup")
	}
	r.kubectl("delete", "pods", "--all")
	r.plugin(r.owner, "upgrade blog --set=message=third --to="+newest+andWait)
	r.write("B", awkwardWeb, awkwardDatabase)
	newPasswords := r.passwords()

	restore := r.plugin(r.owner, "restore blog --release=Revert --yes --output=name --from="+point+andWait)
	r.wantRunning("A", oldPasswords, awkwardWeb, awkwardDatabase)
	r.wantRendered(cluster.SampleVersion, "first")

	r.plugin(r.owner, "restore blog --yes --undo="+strings.TrimSpace(restore)+andWait)
	r.wantRunning("B", newPasswords, awkwardWeb, awkwardDatabase)
	r.wantRendered(newest, "third")
}
