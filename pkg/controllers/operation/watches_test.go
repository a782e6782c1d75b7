package operation

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestWhoIsWoken(t *testing.T) {
	tests := []struct {
		name string
		act  func(*rig)
		want string
	}{
		{"progress", func(b *rig) { b.engine.says("Observe", engines.Running, "Halfway") }, ""},
		{"an ending", func(b *rig) { b.engine.says("Observe", engines.Succeeded, "Done") }, "a child queued"},
		{"a cancellation", func(b *rig) { b.edit("a", cancel) }, "a child queued"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			b := newRig(t)
			b.create("a", opsv1alpha1.TypeMigration)
			b.create("queued", opsv1alpha1.TypeBackup)
			b.create("beside", opsv1alpha1.TypeRunCommand)
			b.run("a", "queued", "beside")
			b.create("child", opsv1alpha1.TypeBackup, childOf(b.get("a")))
			old := b.get("a")
			test.act(b)
			b.run("a")
			var woken []string
			for _, request := range b.r.forOperation(old, b.get("a")) {
				woken = append(woken, request.Name)
			}
			if slices.Sort(woken); strings.Join(woken, " ") != test.want {
				t.Errorf("woken: %q, want %q", woken, test.want)
			}
		})
	}
}

// A child whose parent has succeeded falls back behind what it had been ahead of.
func TestLosingAPlaceWakesThoseBehind(t *testing.T) {
	b := newRig(t)
	b.create("parent", opsv1alpha1.TypeRunbook)
	b.create("running", opsv1alpha1.TypeBackup)
	b.run("parent", "running")
	b.create("older", opsv1alpha1.TypeBackup)
	b.create("child", opsv1alpha1.TypeUpgrade, childOf(b.get("parent")))
	if after := b.run("child", "older"); after != resync {
		t.Errorf("a queued Operation looks again after %v", after)
	}
	b.want("older", "Pending/ConflictingOperation")
	old := b.get("child")
	b.engine.says("Observe", engines.Succeeded, "Done")
	b.run("parent", "child")
	if woken := b.r.forOperation(old, b.get("child")); !slices.Contains(woken, requestFor(b.get("older"))) {
		t.Errorf("woken: %v", woken)
	}
}

func TestQueueIsFairAcrossNamespaces(t *testing.T) {
	queue := newFairQueue("", workqueue.DefaultTypedItemBasedRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	for key := range strings.FieldsSeq("flood/1 flood/2 flood/3 flood/1 flood/4 quiet/1 other/1 quiet/2") {
		namespace, name, _ := strings.Cut(key, "/")
		queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}})
	}
	var served []string
	for queue.Len() > 0 {
		request, _ := queue.Get()
		served = append(served, request.String())
		queue.Done(request)
	}
	if got, want := strings.Join(served, " "), "flood/1 quiet/1 other/1 flood/2 quiet/2 flood/3 flood/4"; got != want {
		t.Errorf("served %s, want %s", got, want)
	}
}

func TestWatchesLastAsLongAsTheWait(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeBackup)
	waits := func(run engines.Run) engines.Result {
		return engines.Result{Outcome: engines.Running, WakeOn: run.WatchAll(engines.PodKind)}
	}
	b.engine.answers["Observe"], b.engine.answers["Stop"] = waits, waits
	if b.run("a"); len(b.watched) != 1 {
		t.Fatalf("watching %v", b.watched)
	}
	// The engine is abandoned, and so never reports an end.
	b.edit("a", cancel)
	b.run("a")
	b.served = false
	b.pass(abandonAfter)
	b.run("a")
	if b.want("a", "Cancelled/CancelRequested"); len(b.watched) > 0 {
		t.Errorf("still watching %v", b.watched)
	}
}

func TestCacheKeepsTheFactThatTheQueueReads(t *testing.T) {
	op := &opsv1alpha1.Operation{}
	op.Status.Admitted = &opsv1alpha1.Admitted{Facts: map[string]string{policy.FactNeedsPods: "a hook", "other": "x"}}
	if _, err := trim(op); err != nil || len(op.Status.Admitted.Facts) != 1 || op.Status.Admitted.Facts[policy.FactNeedsPods] != "a hook" {
		t.Errorf("the facts are %v: %v", op.Status.Admitted.Facts, err)
	}
}
