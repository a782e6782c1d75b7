package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// fromGit is an instance that a GitOps loop keeps, in a namespace whose policy guards edits and asks for approval.
type fromGit struct {
	*opTarget
	git *harness.GitOps
}

func newFromGit(t *testing.T) fromGit {
	env := harness.Shared(t)
	instance := env.Instance(env.Namespace(t), "blog")
	instance.Spec.Values.Inline.Raw = []byte(`{"message":"first"}`)
	robot := env.UserWithRoles(t, instance.Namespace, "robot", "vworkspace:edit", "vworkspace:operation:upgrade")
	g := fromGit{&opTarget{env, t, instance}, robot.StartGitOps(t, instance)}
	g.awaitReady()
	return g
}

func (g fromGit) commitValues(values string) {
	g.t.Helper()
	g.git.Commit(func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values.Inline.Raw = []byte(values) })
}

func (g fromGit) awaitReady() {
	g.t.Helper()
	g.AwaitCondition(g.t, g.instance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

func (g fromGit) awaitFailedEdit() {
	g.t.Helper()
	g.AwaitCondition(g.t, g.instance, appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonEditFailed)
}

// awaitUpgrade returns the Upgrade of the newest edit, once it waits for approval.
func (g fromGit) awaitUpgrade() *opsv1alpha1.Operation {
	g.t.Helper()
	g.AwaitCondition(g.t, g.instance, appsv1alpha1.ConditionReady, metav1.ConditionUnknown, appsv1alpha1.ReasonAwaitingUpgrade)
	var waiting *opsv1alpha1.Operation
	g.Await(g.t, g.instance, func() error {
		held := g.instance.Status.HeldEdit
		for _, op := range g.upgrades() {
			if held != nil && op.Name == held.Operation && strings.Contains(string(op.Spec.Parameters.Raw), fmt.Sprint(held.Revision)) {
				waiting = &op
				return nil
			}
		}
		return fmt.Errorf("the held edit %+v has no Upgrade", held)
	})
	g.await(waiting, "Blocked/AwaitingApproval")
	if by := waiting.Status.RequestedBy.Username; !strings.Contains(by, "robot") {
		g.t.Errorf("the Upgrade is requested by %s, and not by the editor", by)
	}
	return waiting
}

func (g fromGit) approve(op *opsv1alpha1.Operation) {
	g.t.Helper()
	g.Kubectl(g.t, "patch", "operation/"+op.Name, "-n", op.Namespace, "--as=approver", "--as-group=system:masters",
		"--type=merge", `--patch={"spec":{"approvals":{"decision":"Approved"}}}`)
}

func (g fromGit) upgrades() []opsv1alpha1.Operation {
	g.t.Helper()
	var all opsv1alpha1.OperationList
	harness.Must(g.t, g.Client.List(g.t.Context(), &all, client.InNamespace(g.instance.Namespace)))
	return all.Items
}

// wantAtRest checks that all Upgrades end, and that for several rounds of the loop no other begins and a message stays deployed.
func (g fromGit) wantAtRest(message string) {
	g.t.Helper()
	check := func() error {
		if slices.ContainsFunc(g.upgrades(), func(op opsv1alpha1.Operation) bool { return !op.Status.Phase.Terminal() }) {
			return fmt.Errorf("an Upgrade of %s is unfinished", g.instance.Name)
		}
		return g.checkShown(message)
	}
	g.Eventually(g.t, check)
	g.Consistently(g.t, 2*time.Second, check)
}

func (g fromGit) checkShown(message string) error {
	var rendered corev1.ConfigMap
	if err := g.Client.Get(g.t.Context(), client.ObjectKeyFromObject(g.instance), &rendered); err != nil || rendered.Data["message"] == message {
		return err
	}
	return fmt.Errorf("%q is deployed, want %q", rendered.Data["message"], message)
}

func (g fromGit) wantOutcomes(want ...appsv1alpha1.RevisionOutcome) {
	g.t.Helper()
	g.Await(g.t, g.instance, func() error {
		var got []appsv1alpha1.RevisionOutcome
		for _, revision := range g.instance.Status.Revisions {
			got = append(got, revision.Outcome)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the revisions are %v, want %v", got, want)
		}
		return nil
	})
}

// It has the Cluster to itself.
func TestGuardedEditsFromGit(t *testing.T) {
	const deployed, failed, superseded = appsv1alpha1.RevisionDeployed, appsv1alpha1.RevisionFailed, appsv1alpha1.RevisionSuperseded
	harness.Shared(t).CreateForTest(t, &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "guarded"}, Spec: opsv1alpha1.ClusterSpec{
		ChartSources: &opsv1alpha1.ChartSources{Insecure: []string{harness.Shared(t).ChartRegistry()}},
		NamespacePolicies: []opsv1alpha1.NamespacePolicy{
			{Name: "all", GuardEdits: true, AllowedOperationTemplates: []string{"*"}, RequireApproval: []string{"*"}},
		},
	}})
	for name, story := range map[string]func(fromGit){
		"a bad version": func(g fromGit) {
			g.git.Commit(func(instance *appsv1alpha1.ApplicationInstance) {
				instance.Spec.Chart.Version = cluster.SampleNewVersion
				instance.Spec.Values.Inline.Raw = []byte(`{"message":"bad","fail":{"applyAtVersion":"1.1.0"}}`)
			})
			g.approve(g.awaitUpgrade())
			g.awaitFailedEdit()
			g.wantAtRest("first")
			if i := g.instance; len(g.upgrades()) != 1 || i.Status.DeployedVersion != cluster.SampleVersion {
				g.t.Errorf("after %d attempts, %s is deployed", len(g.upgrades()), i.Status.DeployedVersion)
			}
			g.commitValues(`{"message":"mended"}`)
			g.approve(g.awaitUpgrade())
			g.awaitReady()
			g.wantDeployed(cluster.SampleNewVersion, "mended")
			g.wantOutcomes(deployed, failed, deployed)
		},
		"a second edit while the first waits": func(g fromGit) {
			g.commitValues(`{"message":"second"}`)
			g.awaitUpgrade()
			g.commitValues(`{"message":"third"}`)
			third := g.awaitUpgrade()
			harness.Must(g.t, g.checkShown("first"))
			g.approve(third)
			g.awaitReady()
			g.wantAtRest("third")
			g.wantOutcomes(deployed, superseded, deployed)
		},
		"a second edit while the first runs": func(g fromGit) {
			g.git.CommitVersion("9.9.9")
			missing := g.awaitUpgrade()
			g.approve(missing)
			g.AwaitCondition(g.t, g.instance, appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonChartUnreachable)
			g.git.CommitVersion(cluster.SampleNewVersion)
			g.await(missing, "Failed")
			g.approve(g.awaitUpgrade())
			g.awaitReady()
			g.wantDeployed(cluster.SampleNewVersion, "first")
		},
		"an edit that is reverted while it waits": func(g fromGit) {
			g.commitValues(`{"message":"second"}`)
			g.awaitUpgrade()
			g.commitValues(`{"message":"first"}`)
			g.awaitReady()
			g.wantAtRest("first")
			if runs := g.Kubectl(g.t, "get", "secrets", "-n", g.instance.Namespace, "-l=owner=helm", "-o=name"); strings.Count(runs, "secret/") != 1 {
				g.t.Errorf("Helm has run again: %s", runs)
			}
		},
		"a deleted Upgrade": func(g fromGit) {
			g.commitValues(`{"message":"second"}`)
			harness.Must(g.t, g.Client.Delete(g.t.Context(), g.awaitUpgrade()))
			g.awaitFailedEdit()
			g.wantAtRest("first")
			g.git.Commit(func(instance *appsv1alpha1.ApplicationInstance) {
				instance.Annotations[appsv1alpha1.RetryAnnotation] = "1"
			})
			g.approve(g.awaitUpgrade())
			g.awaitReady()
			g.wantDeployed(cluster.SampleVersion, "second")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(newFromGit(t))
		})
	}
}
