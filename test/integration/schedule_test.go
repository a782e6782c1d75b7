package integration

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// scheduled is ann's schedule that upgrades instance app.
type scheduled struct {
	*harness.Env
	t        *testing.T
	schedule *opsv1alpha1.OperationSchedule
}

// newScheduled takes the extra attributes of ann's identity, if it has any.
func newScheduled(t *testing.T, cron string, approvals *opsv1alpha1.Approvals, extra map[string][]string) scheduled {
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	env.Create(t, env.Instance(namespace, "app"))
	schedule := &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "upgrade"},
		Spec: opsv1alpha1.OperationScheduleSpec{Schedule: cron, TimeZone: "Asia/Kolkata", Operation: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeUpgrade, TargetRef: opsv1alpha1.TargetReference{Name: "app"}, Approvals: approvals,
			Parameters: &runtime.RawExtension{Raw: []byte(`{"targetVersion":"1.1.0"}`)},
		}},
	}
	env.Bind(t, namespace, "ann", "vworkspace:operation:upgrade")
	config := rest.CopyConfig(env.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "ann", Extra: extra}
	ann, err := client.New(config, client.Options{Scheme: env.Client.Scheme()})
	harness.Must(t, err)
	harness.Must(t, ann.Create(t.Context(), schedule))
	env.AwaitCondition(t, schedule, "Ready", metav1.ConditionTrue, "Scheduled")
	return scheduled{env, t, schedule}
}

// newDaily returns a schedule whose ticks are half a day away, and the last of them. Its Operations wait for approval.
func newDaily(t *testing.T, extra map[string][]string) (scheduled, time.Time) {
	last := time.Now().Add(-12 * time.Hour).Truncate(time.Minute)
	cron := last.In(time.FixedZone("Asia/Kolkata", 5*3600+1800)).Format("4 15 * * *")
	return newScheduled(t, cron, &opsv1alpha1.Approvals{Required: new(true)}, extra), last
}

// owe makes the status what it was before a tick.
func (s scheduled) owe(tick time.Time) {
	s.t.Helper()
	patch := fmt.Appendf(nil, `{"status":{"lastScheduleTime":null,"nextScheduleTime":%q}}`, tick.UTC().Format(time.RFC3339))
	harness.Must(s.t, s.Client.Status().Patch(s.t.Context(), s.schedule, client.RawPatch(types.MergePatchType, patch)))
}

// onlyOperation waits until a tick is on record. It must be the only one that has run.
func (s scheduled) onlyOperation(tick time.Time) *opsv1alpha1.Operation {
	s.t.Helper()
	s.Await(s.t, s.schedule, func() error {
		if s.schedule.Status.LastScheduleTime == nil {
			return errors.New("it has not ticked")
		}
		return nil
	})
	var list opsv1alpha1.OperationList
	harness.Must(s.t, s.Client.List(s.t.Context(), &list, client.InNamespace(s.schedule.Namespace)))
	if status := s.schedule.Status; len(list.Items) != 1 || !status.LastScheduleTime.Time.Equal(tick) || !status.NextScheduleTime.Time.Equal(tick.Add(24*time.Hour)) {
		s.t.Fatalf("%d Operations and status %+v, want one for %s", len(list.Items), status, tick)
	}
	return &list.Items[0]
}

func TestScheduleTicksByTheClock(t *testing.T) {
	t.Parallel()
	s := newScheduled(t, "* * * * *", nil, nil)
	s.Await(t, s.schedule, func() error {
		if s.schedule.Status.LastScheduleTime == nil {
			return errors.New("it has not ticked")
		}
		return nil
	})
	s.Await(t, s.schedule, func() error {
		if s.schedule.Status.LastSuccessfulTime == nil {
			return errors.New("nothing has succeeded")
		}
		return nil
	})
	harness.Must(t, s.Client.Delete(t.Context(), s.Instance(s.schedule.Namespace, "app")))
	s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionFalse, "TargetNotFound")
}

// revoke takes ann's role away, and waits until the authorizer knows.
func (s scheduled) revoke() {
	s.t.Helper()
	var bindings rbacv1.RoleBindingList
	harness.Must(s.t, s.Client.List(s.t.Context(), &bindings, client.InNamespace(s.schedule.Namespace)))
	for _, binding := range bindings.Items {
		if binding.RoleRef.Name == "vworkspace:operation:upgrade" {
			harness.Must(s.t, s.Client.Delete(s.t.Context(), &binding))
		}
	}
	s.Eventually(s.t, func() error {
		if s.TryKubectl(s.t, "", "auth", "can-i", "create", "operations", "--as=ann", "--namespace", s.schedule.Namespace).Err == nil {
			return errors.New("ann still has the role")
		}
		return nil
	})
}

func TestScheduleShowsALostRight(t *testing.T) {
	t.Parallel()
	s, last := newDaily(t, nil)
	s.revoke()
	s.owe(last)
	ready := s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionFalse, "OperationRefused")
	harness.WantText(t, ready.Message, "requester ann", "operations")
}

func TestScheduleWithALapsedIdentityIsRenewed(t *testing.T) {
	t.Parallel()
	s, last := newDaily(t, map[string][]string{"iam.gke.io/user-assertion": {"opaque"}})
	s.revoke()
	s.owe(last)
	ready := s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionFalse, "RequesterLapsed")
	harness.WantText(t, ready.Message, "annotate operationschedule upgrade --overwrite ops.vworkspace.io/renew=")

	bob := s.UserWithRoles(t, s.schedule.Namespace, "bob", "vworkspace:operation:upgrade")
	bob.Kubectl(t, "-n", s.schedule.Namespace, "annotate", "operationschedule", "upgrade", "--overwrite", "ops.vworkspace.io/renew=1")
	s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionTrue, "Scheduled")
	s.owe(last)
	if requester := s.onlyOperation(last).Status.RequestedBy.Username; requester != "bob" {
		t.Errorf("requested by %s", requester)
	}
}

func TestScheduleTicksThroughAWebhook(t *testing.T) {
	t.Parallel()
	s, last := newDaily(t, nil)
	var healthy atomic.Bool
	addWebhook(t, s.Env, s.schedule.Namespace, webhook{
		name: "ttl.example.com", group: opsv1alpha1.GroupName, verb: "CREATE", resource: "operations", isHealthy: healthy.Load,
		patch: `[{"op":"add","path":"/spec/ttlSecondsAfterFinished","value":3600}]`,
	})
	s.Eventually(t, func() error {
		probe := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: s.schedule.Namespace, Name: "probe"}}
		if err := s.Client.Create(t.Context(), probe, client.DryRunAll); !strings.Contains(fmt.Sprint(err), "ttl.example.com") {
			return fmt.Errorf("the webhook isn't called yet: %w", err)
		}
		return nil
	})

	s.owe(last)
	harness.WantText(t, s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionFalse, "TickFailing").Message, "ttl.example.com")
	healthy.Store(true)
	if s.onlyOperation(last).Spec.TTLSecondsAfterFinished == nil {
		t.Error("the webhook's TTL is missing")
	}
	s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionTrue, "Scheduled")
}

// This test kills the controller, so it runs alone.
func TestScheduleFiresOnceAcrossAFailover(t *testing.T) {
	s, last := newDaily(t, nil)
	// The controller's log goes on from its earlier runs.
	earlier := map[string]int{cluster.Controller: len(s.Log(t, cluster.Controller))}
	// Without the lease a successor starts at once, and can overlap with a leader that has yet to notice.
	s.RestartComponent(t, cluster.Controller, "--leader-elect=false")
	rival, err := s.Processes.Service(cluster.Controller)
	harness.Must(t, err)
	rival.Name, rival.Ready = "rival-controller", nil
	rival.Args = append(rival.Args, "--health-probe-bind-address=0", "--metrics-bind-address=0")
	harness.Must(t, s.Processes.Start(t.Context(), rival))
	t.Cleanup(func() { harness.Must(t, s.Processes.Stop(rival.Name)) })
	s.Eventually(t, func() error {
		for _, name := range []string{rival.Name, cluster.Controller} {
			if !strings.Contains(s.Log(t, name)[earlier[name]:], `"Starting workers" controller="operationschedule"`) {
				return fmt.Errorf("%s has not started", name)
			}
		}
		return nil
	})

	// Both find that three ticks were missed.
	s.owe(last.Add(-48 * time.Hour))
	first := s.onlyOperation(last)
	if first.Status.RequestedBy.Username != "ann" || len(first.OwnerReferences) > 0 {
		t.Errorf("requested by %s, owned by %v", first.Status.RequestedBy.Username, first.OwnerReferences)
	}

	// An unfinished Operation would hold a second one back.
	s.Kubectl(t, "patch", "operation", first.Name, "--namespace", first.Namespace, "--type=merge", `--patch={"spec":{"cancel":true}}`)
	s.AwaitCondition(t, first, "Cancelled", metav1.ConditionTrue, "")

	// Both die between creating the Operation and recording that.
	harness.Must(t, s.Processes.Kill(rival.Name))
	s.KillComponent(t, cluster.Controller)
	s.owe(last)
	s.StartComponent(t, cluster.Controller)
	if again := s.onlyOperation(last); again.UID != first.UID {
		t.Errorf("the tick ran again as %s", again.Name)
	}
	s.AwaitCondition(t, s.schedule, "Ready", metav1.ConditionTrue, "Scheduled")
}
