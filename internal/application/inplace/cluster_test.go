package inplace_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// The claims of Deployment web and of StatefulSet db.
const (
	webClaim = "files"
	dbClaim  = "data-db-0"
)

// What a volume can hold. Each is followed by the claim's name.
const (
	backedUp = "A of "
	current  = "B of "
	partial  = "a part of A of "
)

var both = []string{dbClaim, webClaim}

// cluster is a world in which Kubernetes, Flux and the instance controller act, each a little at
// each tick. It ends the test as soon as data is lost, or the application runs on the wrong data.
type cluster struct {
	*ct.World
	// data is each directory's content, and used the content of those that the application has run on.
	data, used map[string]string
	// directoryOf is where the driver puts a claim's new volume, by default under the volume's name. Zone is where, if it has zones.
	directoryOf func(*corev1.PersistentVolumeClaim) string
	zone        string
	// With crashing, no Pod gets ready on the backup's data. With outOfSpace, nothing is provisioned.
	crashing, outOfSpace bool
	namespace            *claims.Namespace
	// readyAtRest is the instance's Ready condition while nothing holds it, by default True. IsStopped is its spec.stopped.
	readyAtRest string
	isStopped   bool
	// isUninstalled says that there is no release, and so no workload.
	isUninstalled bool
	// writes counts the changes since the last tick.
	writes int
	// refuse may answer one of the engine's writes in the cluster's place.
	refuse func(verb string, object client.Object) error
	// isTicking says that a write is the cluster's own.
	isTicking bool
}

const fastClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: csi.example.com}`

func newCluster(t *testing.T, engine engines.Engine) *cluster {
	t.Helper()
	ours := ct.Release("app")
	c := &cluster{data: map[string]string{}, used: map[string]string{}, World: ct.New(t, engine, fastClass,
		`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: app, labels: {app.vworkspace.io/application-instance: app}}}`,
		ct.Deployment("web", ours, webClaim), ct.StatefulSet("db", ours))}
	c.Client = interceptor.NewClient(c.Client.(client.WithWatch), c.interceptors())
	c.setVersion("1.0.0", "1.0.0")
	c.Patch(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}`)
	for name, labels := range map[string]string{webClaim: ours, dbClaim: "workload: db"} {
		c.Add(ct.Claim(name, labels))
		c.Patch(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, status: {phase: Bound},
  spec: {persistentVolumeReclaimPolicy: Delete, storageClassName: fast, capacity: {storage: 1Gi}, accessModes: [ReadWriteMany],
    csi: {volumeAttributes: {subDir: %[1]s}}, claimRef: {namespace: tenant, name: %[1]s, uid: %s}}}`, name, c.claim(name).UID))
		c.data[name] = current + name
	}
	c.tick()
	c.tick()
	return c
}

func (c *cluster) interceptors() interceptor.Funcs {
	write := func(verb string, object client.Object, do func() error) error {
		if c.refuse != nil && !c.isTicking {
			if err := c.refuse(verb, object); err != nil {
				return err
			}
		}
		c.writes++
		return do()
	}
	return interceptor.Funcs{
		Create: func(ctx context.Context, w client.WithWatch, object client.Object, options ...client.CreateOption) error {
			if slices.Contains(options, client.CreateOption(client.DryRunAll)) {
				return write("try", object, func() error { c.writes--; return nil })
			}
			return write("create", object, func() error { return w.Create(ctx, object, options...) })
		},
		Update: func(ctx context.Context, w client.WithWatch, object client.Object, options ...client.UpdateOption) error {
			return write("update", object, func() error { return w.Update(ctx, object, options...) })
		},
		Patch: func(ctx context.Context, w client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
			return write("patch", object, func() error { return w.Patch(ctx, object, patch, options...) })
		},
		Delete: func(ctx context.Context, w client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			return write("delete", object, func() error { return w.Delete(ctx, object, options...) })
		},
	}
}

func (c *cluster) setVersion(wanted, deployed string) {
	c.Patch(fmt.Sprintf(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  spec: {chart: {version: %s}}, status: {deployedVersion: %s}}`, wanted, deployed))
}

func get[T any, P interface {
	*T
	client.Object
}](c *cluster, namespace, name string) P {
	c.T.Helper()
	object := P(new(T))
	if err := c.Client.Get(c.T.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		c.Must(client.IgnoreNotFound(err))
		return nil
	}
	return object
}

func (c *cluster) claim(name string) *corev1.PersistentVolumeClaim {
	return get[corev1.PersistentVolumeClaim](c, ct.Namespace, name)
}

func (c *cluster) volume(name string) *corev1.PersistentVolume {
	return get[corev1.PersistentVolume](c, "", name)
}

func (c *cluster) update(object client.Object) { c.Must(c.Client.Update(c.T.Context(), object)) }

func (c *cluster) updateStatus(object client.Object) {
	c.writes++
	c.Must(c.Client.Status().Update(c.T.Context(), object))
}

// tick reports whether anything has changed since the last one.
func (c *cluster) tick() bool {
	c.isTicking = true
	c.Clock.SetTime(c.Clock.Now().Add(time.Second))
	var (
		all  corev1.PersistentVolumeClaimList
		pods corev1.PodList
	)
	c.Must(c.Client.List(c.T.Context(), &all))
	c.Must(c.Client.List(c.T.Context(), &pods))
	c.namespace = &claims.Namespace{Pods: pods.Items}
	for _, claim := range all.Items {
		if claim.Namespace == ct.Namespace {
			c.namespace.Claims = append(c.namespace.Claims, claim)
		}
	}
	volumes := c.reclaim(all.Items)
	if !c.isUninstalled {
		c.runWorkloads()
	}
	c.bind(all.Items, volumes)
	if !c.isUninstalled {
		c.runFlux()
	}
	for directory, content := range c.used {
		if c.data[directory] != content {
			c.T.Fatalf("directory %s held %q when the application ran on it, and now holds %q", directory, content, c.data[directory])
		}
	}
	hasChanged := c.writes > 0
	c.isTicking, c.writes = false, 0
	return hasChanged
}

func (c *cluster) runWorkloads() {
	web := get[appsv1.Deployment](c, ct.Namespace, "web")
	pods, ready := c.runPod("web-1-x", webClaim, web.Spec.Replicas, metav1.OwnerReference{Kind: "ReplicaSet", Name: "web-1"})
	if web.Status.Replicas != pods || web.Status.ReadyReplicas != ready {
		web.Status.Replicas, web.Status.ReadyReplicas = pods, ready
		c.updateStatus(web)
	}
	db := get[appsv1.StatefulSet](c, ct.Namespace, "db")
	if *db.Spec.Replicas > 0 && c.claim(dbClaim) == nil {
		c.Add(ct.PendingClaim(dbClaim, "workload: db"))
	}
	if *db.Spec.Replicas == 0 && db.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		c.T.Fatal("the StatefulSet was stopped under a policy that deletes its claims")
	}
	pods, ready = c.runPod("db-0", dbClaim, db.Spec.Replicas, metav1.OwnerReference{Kind: "StatefulSet", Name: db.Name, UID: db.UID})
	if db.Status.Replicas != pods || db.Status.ReadyReplicas != ready {
		db.Status.Replicas, db.Status.ReadyReplicas = pods, ready
		c.updateStatus(db)
	}
}

// runPod moves a workload's one Pod on, and counts it as it was before.
func (c *cluster) runPod(name, claimName string, replicas *int32, owner metav1.OwnerReference) (pods, ready int32) {
	wanted, claim := ptr.Deref(replicas, 1) > 0, c.namespace.Claim(claimName)
	i := slices.IndexFunc(c.namespace.Pods, func(pod corev1.Pod) bool { return pod.Name == name })
	if i < 0 {
		if wanted {
			pod := podOn(name, claimName)
			owner.Controller = new(true)
			pod.Labels, pod.OwnerReferences = map[string]string{"workload": strings.Split(name, "-")[0], appsv1.DefaultDeploymentUniqueLabelKey: "1"}, []metav1.OwnerReference{owner}
			c.Must(c.Client.Create(c.T.Context(), pod))
		}
		return 0, 0
	}
	pod := c.namespace.Pods[i].DeepCopy()
	switch {
	case !wanted:
		c.Must(c.Client.Delete(c.T.Context(), pod))
	case pod.Spec.NodeName != "":
		if !c.crashing || !strings.HasPrefix(c.data[c.directory(claim)], backedUp) {
			ready = 1
		}
	case claim != nil && claim.DeletionTimestamp == nil && claim.Status.Phase == corev1.ClaimBound:
		content := c.data[c.directory(claim)]
		if content != backedUp+claimName && content != current+claimName {
			c.T.Fatalf("Pod %s started on %q", name, content)
		}
		c.used[c.directory(claim)] = content
		pod.Spec.NodeName = "node"
		c.update(pod)
	}
	return 1, ready
}

func podOn(name, claim string) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: name},
		Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{Name: "data", VolumeSource: source}}},
	}
}

// runFlux corrects drift at every chance, and does the instance controller's part in holding the release.
func (c *cluster) runFlux() {
	release := get[helmv2.HelmRelease](c, ct.Namespace, "app")
	held := flux.HeldBy(release) != "" && !flux.MayRedeploy(release)
	switch {
	case release.Status.ObservedGeneration == release.Generation && release.Spec.Suspend && held:
		return
	case release.Spec.Suspend != held:
		release.Spec.Suspend = held
		release.Generation++
		c.update(release)
	case release.Status.ObservedGeneration != release.Generation:
		release.Status.ObservedGeneration = release.Generation
		c.update(release)
		conditions := `{type: Suspended, status: "False", reason: Active}, {type: Ready, ` + cmp.Or(c.readyAtRest, `status: "True"`) + `}`
		if held {
			conditions = `{type: Suspended, status: "True", reason: OperationInProgress}, {type: Ready, status: Unknown}`
		}
		c.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, status: {conditions: [` + conditions + `]}}`)
	}
	if c.isStopped || release.Spec.Suspend && release.Status.ObservedGeneration == release.Generation {
		return
	}
	if web := get[appsv1.Deployment](c, ct.Namespace, "web"); ptr.Deref(web.Spec.Replicas, 1) == 0 {
		web.Spec.Replicas = nil
		c.update(web)
	}
	if c.claim(webClaim) == nil {
		c.Add(ct.PendingClaim(webClaim, ct.Release("app")))
	}
}

// wantRunning checks that the application runs, with this content in the named claims and its current data in any other.
func (c *cluster) wantRunning(content string, names ...string) {
	c.T.Helper()
	for range 4 {
		c.tick()
	}
	for _, name := range []string{webClaim, dbClaim} {
		want := current + name
		if slices.Contains(names, name) {
			want = content + name
		}
		claim, users := c.claim(name), c.namespace.Users(name)
		if got := c.data[c.directory(claim)]; got != want || claim.DeletionTimestamp != nil || len(users) != 1 || users[0].Spec.NodeName == "" {
			c.T.Errorf("claim %s holds %q for %d Pods, want %q for a running one", name, got, len(users), want)
		}
	}
	if release := get[helmv2.HelmRelease](c, ct.Namespace, "app"); release.Spec.Suspend {
		c.T.Error("the release is still suspended")
	}
	if policy := get[appsv1.StatefulSet](c, ct.Namespace, "db").Spec.PersistentVolumeClaimRetentionPolicy; policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		c.T.Errorf("the StatefulSet is left with whenScaled: %s", policy.WhenScaled)
	}
}
