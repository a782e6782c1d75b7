package staging

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagevolume "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Place chooses a node for each volume whose storage has a topology, so that it is provisioned where the application can use it.
func (a Area) Place(ctx context.Context, run engines.Run, namespace *claims.Namespace) (*engines.Result, error) {
	t, err := readTopology(ctx, run, namespace)
	if err != nil {
		return nil, err
	}
	for i := range a.Volumes {
		v := &a.Volumes[i]
		var class storagev1.StorageClass
		if err := run.Client.Get(ctx, client.ObjectKey{Name: v.Class}, &class); err != nil {
			return nil, fmt.Errorf("reading StorageClass %s: %w", v.Class, err)
		}
		waitsForNode := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
		if present := t.volumes[v.Claim]; !waitsForNode && (present == nil || present.Spec.NodeAffinity == nil) {
			continue
		}
		if v.Node, err = t.nodeFor(ctx, v.Claim); err != nil {
			return nil, err
		}
		if v.Node == "" && waitsForNode {
			return failure(reasonUnreachable,
				"StorageClass %s provisions a volume only for a node, and none is ready on which claim %s could be used",
				v.Class, v.Claim), nil
		}
	}
	return nil, nil
}

// CheckReach refuses new volumes, given by their claims' names, that would leave a workload without the node that it has now.
func CheckReach(
	ctx context.Context, run engines.Run, namespace *claims.Namespace, volumes map[string]*corev1.PersistentVolume,
) (*engines.Result, error) {
	t, err := readTopology(ctx, run, namespace)
	if err != nil {
		return nil, err
	}
	after := maps.Clone(t.volumes)
	maps.Copy(after, volumes)
	for _, claim := range slices.Sorted(maps.Keys(volumes)) {
		if volumes[claim].Spec.NodeAffinity == nil {
			continue
		}
		nodes, err := t.nodes(ctx)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(nodes, t.fits(claim, t.volumes)) && !slices.ContainsFunc(nodes, t.fits(claim, after)) {
			return failure(reasonUnreachable,
				"volume %s is out of reach of every node on which the Pods of claim %s can run", volumes[claim].Name, claim), nil
		}
	}
	return nil, nil
}

// topology is where a namespace's workloads can run.
type topology struct {
	reader    client.Reader
	namespace *claims.Namespace
	// volumes holds the present volume of each of the application's bound claims.
	volumes map[string]*corev1.PersistentVolume
	// listed is read only if some storage has a topology.
	listed *corev1.NodeList
}

func readTopology(ctx context.Context, run engines.Run, namespace *claims.Namespace) (*topology, error) {
	t := &topology{reader: run.Client, namespace: namespace, volumes: map[string]*corev1.PersistentVolume{}}
	for _, name := range namespace.Application(run.Target).Claims {
		volume, err := claims.Volume(ctx, run.Client, namespace.Claim(name))
		if err != nil {
			return nil, err
		}
		if volume != nil {
			t.volumes[name] = volume
		}
	}
	return t, nil
}

// nodes returns those that take new Pods.
func (t *topology) nodes(ctx context.Context) ([]corev1.Node, error) {
	if t.listed == nil {
		var list corev1.NodeList
		if err := t.reader.List(ctx, &list); err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		list.Items = slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return node.Spec.Unschedulable })
		t.listed = &list
	}
	return t.listed.Items, nil
}

// nodeFor returns a node on which a claim can be used, or nothing.
// It prefers one that runs its Pods, and then one that runs the namespace's.
func (t *topology) nodeFor(ctx context.Context, claim string) (string, error) {
	nodes, err := t.nodes(ctx)
	if err != nil {
		return "", err
	}
	fits := t.fits(claim, t.volumes)
	for _, pod := range slices.Concat(t.namespace.Users(claim), t.namespace.Pods) {
		if slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName && fits(node) }) {
			return pod.Spec.NodeName, nil
		}
	}
	if i := slices.IndexFunc(nodes, fits); i >= 0 {
		return nodes[i].Name, nil
	}
	// A volume whose own node is gone is restored on another.
	others := maps.Clone(t.volumes)
	delete(others, claim)
	if i := slices.IndexFunc(nodes, t.fits(claim, others)); i >= 0 {
		return nodes[i].Name, nil
	}
	return "", nil
}

// fits returns a test of whether the Pods that use a claim could run on a node, with these volumes.
func (t *topology) fits(claim string, volumes map[string]*corev1.PersistentVolume) func(corev1.Node) bool {
	users := slices.DeleteFunc(slices.Clone(t.namespace.Workloads), func(w claims.Workload) bool { return !w.Uses(claim) })
	return func(node corev1.Node) bool {
		for name, volume := range volumes {
			isNeeded := name == claim || slices.ContainsFunc(users, func(w claims.Workload) bool { return mountsBoth(w, claim, name) })
			if isNeeded && storagevolume.CheckNodeAffinity(volume, node.Labels) != nil {
				return false
			}
		}
		return !slices.ContainsFunc(users, func(w claims.Workload) bool { return !canRunOn(w.Pod, node) })
	}
}

// mountsBoth reports whether a Pod of a workload that has one claim has the other too. A StatefulSet's claims pair up by their ordinals.
func mountsBoth(w claims.Workload, claim, other string) bool {
	if w.Template(other) == nil {
		return w.Uses(other)
	}
	return w.Template(claim) != nil && strings.HasSuffix(other, claim[strings.LastIndex(claim, "-"):])
}

func canRunOn(pod corev1.PodSpec, node corev1.Node) bool {
	// A selector that can't be parsed matches nothing, as for the scheduler.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod}).Match(&node)
	keepsPodsOut := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	const mayCompareNumbers = true
	_, isTainted := schedulinghelpers.FindMatchingUntoleratedTaint(
		klog.Background(), node.Spec.Taints, pod.Tolerations, keepsPodsOut, mayCompareNumbers)
	return matches && !isTainted
}
