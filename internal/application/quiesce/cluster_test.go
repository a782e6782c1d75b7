package quiesce_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

const (
	instance = `{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, `
	release  = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease,
  metadata: {name: app, labels: {app.vworkspace.io/application-instance: app}},
  status: {inventory: {entries: [{id: tenant_web_apps_Deployment, v: v1}, {id: tenant_db_apps_StatefulSet, v: v1}]}}}`
	// Hook lock locks the Pod that it runs in, and unlock unlocks it.
	entry = `{apiVersion: apps.vworkspace.io/v1alpha1, kind: CatalogEntry, metadata: {name: another-id},
  spec: {chart: {name: wiki, url: "oci://charts.example"}, hooks: {
    beforeBackup: [{name: lock-web, podSelector: {matchLabels: {workload: web}}, command: [lock]},
                   {name: lock-db, podSelector: {matchLabels: {workload: db}}, command: [lock]}],
    afterBackup: [{name: unlock-db, podSelector: {matchLabels: {workload: db}}, command: [unlock]},
                  {name: unlock-web, podSelector: {matchLabels: {workload: web}}, command: [unlock]}]}}}`
	webPod, dbPod = "web-1-x", "db-0"
)

// cluster is a world in which Kubernetes, Flux, the instance controller, the containers and the storage act, each a little at each tick.
type cluster struct {
	*ct.World
	// locked is the Pods that a hook has paused. They fail their probes.
	locked map[string]bool
	// commands take one tick each. ran lists the names of those that were started, and exits the code for each name.
	commands map[string]*command
	ran      []string
	exits    map[string]int
	// cutAtRest says, for each snapshot that is cut, whether nothing could write at that moment.
	cutAtRest map[string]bool
	// With isStorageStuck no snapshot is cut, and with isUploading none gets ready.
	isStorageStuck, isUploading bool
	// refuse may answer one of the engine's writes in the cluster's place.
	refuse    func(object client.Object) error
	writes    int
	isTicking bool
}

type command struct {
	engines.Command
	status engines.CommandStatus
}

func newCluster(t *testing.T, engine engines.Engine) *cluster {
	t.Helper()
	ours := ct.Release("app")
	c := &cluster{
		locked: map[string]bool{}, commands: map[string]*command{}, exits: map[string]int{}, cutAtRest: map[string]bool{},
		World: ct.New(t, engine, release, entry, ct.Deployment("web", ours, "files"), ct.StatefulSet("db", ours),
			ct.Claim("files", ours), ct.Claim("data-db-0", "")),
	}
	c.Patch(instance + `spec: {chart: {url: "oci://charts.example"}}}`)
	c.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1}}`)
	c.Add(fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, uid: web-1-uid,
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: %s, controller: true}]}}`,
		get[appsv1.Deployment](c, "web").UID))
	write := func(object client.Object, do func() error) error {
		if c.refuse != nil && !c.isTicking {
			if err := c.refuse(object); err != nil {
				return err
			}
		}
		c.writes++
		return do()
	}
	c.Client = interceptor.NewClient(c.Client.(client.WithWatch), interceptor.Funcs{
		Create: func(ctx context.Context, w client.WithWatch, object client.Object, options ...client.CreateOption) error {
			return write(object, func() error { return w.Create(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, w client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return write(object, func() error { return w.Patch(ctx, object, patch, options...) })
		},
		Delete: func(ctx context.Context, w client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			return write(object, func() error { return w.Delete(ctx, object, options...) })
		},
	})
	c.settle()
	return c
}

func get[T any, P interface {
	*T
	client.Object
}](c *cluster, name string) P {
	c.T.Helper()
	object := P(new(T))
	if err := c.Client.Get(c.T.Context(), client.ObjectKey{Namespace: ct.Namespace, Name: name}, object); err != nil {
		c.Must(client.IgnoreNotFound(err))
		return nil
	}
	return object
}

func (c *cluster) exec(_ context.Context, wanted engines.Command) engines.CommandStatus {
	if c.commands[wanted.ID] == nil {
		c.commands[wanted.ID] = &command{Command: wanted}
		c.ran = append(c.ran, hookName(wanted))
	}
	return c.commands[wanted.ID].status
}

func hookName(of engines.Command) string {
	return of.Argv[0] + "-" + strings.Split(of.Pod, "-")[0]
}

func (c *cluster) settle() {
	for c.tick() {
		continue
	}
}

// tick reports whether anything has changed since the last one.
func (c *cluster) tick() bool {
	c.isTicking = true
	for _, running := range c.commands {
		if !running.status.HasEnded {
			running.status = engines.CommandStatus{HasEnded: true, ExitCode: c.exits[hookName(running.Command)]}
			c.locked[running.Pod] = running.Argv[0] == "lock" || running.status.ExitCode != 0
		}
	}
	c.runStorage()
	c.runWorkloads()
	c.runFlux()
	hasChanged := c.writes > 0
	c.isTicking, c.writes = false, 0
	return hasChanged
}

func (c *cluster) snapshots() []snapshotv1.VolumeSnapshot {
	var list snapshotv1.VolumeSnapshotList
	c.Must(c.Client.List(c.T.Context(), &list))
	return list.Items
}

func (c *cluster) isAtRest() bool {
	return !slices.ContainsFunc([]string{webPod, dbPod}, func(pod string) bool { return get[corev1.Pod](c, pod) != nil && !c.locked[pod] })
}

// runStorage moves one snapshot on, so that two are never of one moment.
func (c *cluster) runStorage() {
	for _, snapshot := range c.snapshots() {
		switch {
		case snapshot.Status == nil && !c.isStorageStuck:
			snapshot.Status = &snapshotv1.VolumeSnapshotStatus{CreationTime: new(metav1.NewTime(c.Clock.Now()))}
			c.cutAtRest[snapshot.Name] = c.isAtRest()
		case snapshot.Status != nil && snapshot.Status.ReadyToUse == nil && !c.isUploading:
			snapshot.Status.ReadyToUse = new(true)
		default:
			continue
		}
		c.writes++
		c.Must(c.Client.Update(c.T.Context(), &snapshot))
		return
	}
}

func (c *cluster) runWorkloads() {
	web, db := get[appsv1.Deployment](c, "web"), get[appsv1.StatefulSet](c, "db")
	if *db.Spec.Replicas == 0 && get[corev1.Pod](c, webPod) != nil && !c.Instance("app").Spec.Stopped {
		c.T.Error("the database was stopped under the application")
	}
	pods, ready := c.runPod(webPod, "files", web.Spec.Replicas, metav1.OwnerReference{Kind: "ReplicaSet", Name: "web-1", UID: "web-1-uid"})
	if web.Status.Replicas != pods || web.Status.ReadyReplicas != ready {
		web.Status.Replicas, web.Status.ReadyReplicas = pods, ready
		c.updateStatus(web)
	}
	pods, ready = c.runPod(dbPod, "data-db-0", db.Spec.Replicas, metav1.OwnerReference{Kind: "StatefulSet", Name: "db", UID: db.UID})
	if db.Status.Replicas != pods || db.Status.ReadyReplicas != ready {
		db.Status.Replicas, db.Status.ReadyReplicas = pods, ready
		c.updateStatus(db)
	}
}

func (c *cluster) updateStatus(object client.Object) {
	c.writes++
	c.Must(c.Client.Status().Update(c.T.Context(), object))
}

// runPod moves a workload's one Pod on, and counts it. As in Kubernetes, one that is ending is not counted, but still writes.
func (c *cluster) runPod(name, claim string, replicas *int32, owner metav1.OwnerReference) (pods, ready int32) {
	pod, isWanted := get[corev1.Pod](c, name), ptr.Deref(replicas, 1) > 0
	switch {
	case pod == nil && isWanted:
		owner.Controller = new(true)
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		c.Must(c.Client.Create(c.T.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{owner},
				Labels: map[string]string{"workload": strings.Split(name, "-")[0], appsv1.DefaultDeploymentUniqueLabelKey: "1"}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}, Volumes: []corev1.Volume{{Name: "data", VolumeSource: source}}},
		}))
		return 1, 0
	case pod == nil:
		return 0, 0
	case !isWanted:
		if pod.Status.Message += "."; len(pod.Status.Message) < 4 {
			c.updateStatus(pod)
		} else {
			c.Must(c.Client.Delete(c.T.Context(), pod))
		}
		return 0, 0
	}
	condition := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
	if !c.locked[name] {
		condition.Status, ready = corev1.ConditionTrue, 1
	}
	if !slices.Contains(pod.Status.Conditions, condition) {
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{condition}
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: running}}
		c.updateStatus(pod)
	}
	return 1, ready
}

// runFlux corrects drift at every chance, and does the instance controller's part in holding the release.
func (c *cluster) runFlux() {
	release := get[helmv2.HelmRelease](c, "app")
	if isHeld := flux.HeldBy(release) != ""; release.Spec.Suspend != isHeld {
		release.Spec.Suspend = isHeld
		c.Must(c.Client.Update(c.T.Context(), release))
		reason := map[bool]string{true: "OperationInProgress", false: "Active"}[isHeld]
		c.Patch(instance + `status: {conditions: [{type: Suspended, reason: ` + reason + `}]}}`)
	}
	if !release.Spec.Suspend && ptr.Deref(get[appsv1.Deployment](c, "web").Spec.Replicas, 1) == 0 && !c.Instance("app").Spec.Stopped {
		c.T.Error("the release is resumed, and Flux finds its workloads stopped")
	}
}

// isRunning reports whether the application serves, and nothing holds it.
func (c *cluster) isRunning() bool {
	return get[appsv1.Deployment](c, "web").Status.ReadyReplicas == 1 && get[appsv1.StatefulSet](c, "db").Status.ReadyReplicas == 1 &&
		flux.HeldBy(get[helmv2.HelmRelease](c, "app")) == ""
}
