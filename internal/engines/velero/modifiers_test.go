package velero

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

// modified applies a Restore's stored rules to an object as Velero does, and counts the rules that fail.
func modified[T any](w *ct.World, restore, resource, object string) (result T, failures int) {
	w.T.Helper()
	var stored corev1.ConfigMap
	w.Must(w.Client.Get(w.T.Context(), client.ObjectKey{Namespace: installed.namespace, Name: restore}, &stored))
	var all struct {
		ResourceModifierRules []struct {
			Conditions conditions
			Patches    []struct{ Operation, From, Path, Value string }
		}
	}
	w.Must(json.Unmarshal([]byte(stored.Data["rules.yaml"]), &all))
	original, err := yaml.YAMLToJSON([]byte(object))
	w.Must(err)
	var named struct{ Metadata struct{ Name string } }
	w.Must(json.Unmarshal(original, &named))
	apply := func(document []byte, operation, from, path, value string) ([]byte, error) {
		if value != "" {
			value = `, "value": ` + value
		}
		one, err := jsonpatch.DecodePatch([]byte(`[{"op": "` + operation + `", "from": "` + from + `", "path": "` + path + `"` + value + `}]`))
		w.Must(err)
		return one.Apply(document)
	}
	current := original
	for _, rule := range all.ResourceModifierRules {
		isMet := rule.Conditions.GroupResource == resource && regexp.MustCompile(rule.Conditions.ResourceNameRegex).MatchString(named.Metadata.Name)
		if !isMet || slices.ContainsFunc(rule.Conditions.Matches, func(m match) bool {
			_, err := apply(original, "test", "", m.Path, `"`+m.Value+`"`)
			return err != nil
		}) {
			continue
		}
		next, err := current, error(nil)
		for _, p := range rule.Patches {
			if err == nil {
				next, err = apply(next, p.Operation, p.From, p.Path, p.Value)
			}
		}
		if err != nil {
			failures++
			continue
		}
		current = next
	}
	w.Must(yaml.UnmarshalStrict(current, &result))
	return result, failures
}

// awkwardPod is a Pod after Velero's own actions. All that is the tenant's has the word "own" in it.
const awkwardPod = `{apiVersion: v1, kind: Pod,
  metadata: {namespace: tenant, name: web-pod, labels: {own: own}, finalizers: [own], annotations: {post.hook.restore.velero.io/command: own}},
  spec: {
    initContainers: [
      {name: restore-wait, image: velero, command: [/helper], args: [uid], securityContext: {seLinuxOptions: {type: own}, runAsUser: 7}},
      {name: own-hook, image: own}],
    containers: [{name: own, image: own, resources: {limits: {own/gpu: 1}}, envFrom: [{secretRef: {name: own}}]}],
    ephemeralContainers: [{name: own}], imagePullSecrets: [{name: own}], serviceAccountName: own, priorityClassName: own,
    runtimeClassName: own, schedulerName: own, schedulingGates: [{name: own}], resourceClaims: [{name: own}], nodeSelector: {own: own},
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: own}]}}, tolerations: [{key: own}],
    topologySpreadConstraints: [{topologyKey: own}], readinessGates: [{conditionType: own}], hostname: own, hostNetwork: true,
    activeDeadlineSeconds: 1, securityContext: {fsGroup: 7},
    volumes: [{name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}, {name: scratch, emptyDir: {}},
      {name: own, secret: {secretName: own}}]}}`

var tenantsOwn = regexp.MustCompile(`"own|hostNetwork|activeDeadline|fsGroup|"readOnly"|"runAsUser":7`)

func wantNothingOfTheTenants(t *testing.T, object any) {
	t.Helper()
	text, err := json.Marshal(object)
	if kept := tenantsOwn.Find(text); err != nil || kept != nil {
		t.Errorf("%s is kept in %s (%v)", kept, text, err)
	}
}

func TestHelperKeepsNothingOfTheApplicationsPod(t *testing.T) {
	s := newStaging(t, "", "", copyThrough("web-pod", "data", "data", withFiles), copyThrough("web-pod", "scratch", "", withFiles))
	s.area.Volumes[0].Node = "far"
	s.request()
	helper, failures := modified[corev1.Pod](s.World, s.name, podsResource, awkwardPod)
	wantNothingOfTheTenants(t, helper)
	wait := helper.Spec.InitContainers[0]
	if failures > 0 || helper.Namespace != "tenant" || helper.Name != "web-pod" || len(helper.Spec.InitContainers) != 1 || wait.Name != waitContainer {
		t.Fatalf("Velero would fill nothing through %+v (%d failures)", helper, failures)
	}
	for _, container := range []corev1.Container{wait, helper.Spec.Containers[0]} {
		if got := container.Image + " " + strings.Join(slices.Concat(container.Command, container.Args), " "); got != "velero /helper uid" {
			t.Errorf("container %s runs %q", container.Name, got)
		}
	}
	if diff := cmp.Diff([]corev1.VolumeMount{{Name: "data", MountPath: "/restores/data"}}, wait.VolumeMounts); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if security := wait.SecurityContext; *security.RunAsUser != 0 || !slices.Contains(security.Capabilities.Add, "DAC_OVERRIDE") {
		t.Errorf("it could not remove Velero's mark from a volume of mode 0700: %+v", security)
	}
	if !slices.ContainsFunc(helper.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "scratch" && v.DownwardAPI != nil }) {
		t.Errorf("Velero would restore the scratch volume too: %+v", helper.Spec.Volumes)
	}
	if !strings.Contains(helper.Spec.Affinity.String(), "far") || len(helper.Spec.Tolerations) != 1 {
		t.Errorf("it may not reach its volume's node: %+v", helper.Spec)
	}

	for name, pod := range map[string]string{
		"a neighbour's":      strings.Replace(awkwardPod, "web-pod", "web-pod-2", 1),
		"one without copies": strings.Replace(awkwardPod, "restore-wait", "own-init", 1),
	} {
		unused, _ := modified[corev1.Pod](s.World, s.name, podsResource, pod)
		wantNothingOfTheTenants(t, unused)
		if unused.Name != unusedName(s.op.Run) || len(unused.Spec.SchedulingGates) == 0 {
			t.Errorf("%s would run: %+v", name, unused)
		}
	}
}

// restoredClaim is a claim after Velero's own actions.
func restoredClaim(name, more string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `, labels: {own: own}, annotations: {own: own}},
  spec: {storageClassName: own, volumeName: own, resources: {requests: {storage: 1Mi}}, ` + more + `}}`
}

func TestDataMoverGetsTheAreasClaimAndNoNeighbours(t *testing.T) {
	s := newStaging(t, "snapshotMoveData: true", "", upload("data"), upload("theirs"))
	s.area.Volumes[0].Node = "far"
	s.request()
	const selector = "selector: {matchLabels: {velero.io/dynamic-pv-restore: x, own: own}}"
	claim, failures := modified[corev1.PersistentVolumeClaim](s.World, s.name, claimsResource, restoredClaim("data", selector))
	wantNothingOfTheTenants(t, claim)
	got := []string{
		claim.Name, *claim.Spec.StorageClassName, claim.Spec.Resources.Requests.Storage().String(),
		claim.Annotations[selectedNodeAnnotation], claim.Spec.Selector.MatchLabels[moverLabel],
	}
	if diff := cmp.Diff([]string{"data", "fast", "1Gi", "far", "x"}, got); diff != "" || failures > 0 {
		t.Errorf("%d failures, -want +got:\n%s", failures, diff)
	}
	if !s.hasClaim("theirs") || s.hasClaim("data") {
		t.Error("the data mover copies exactly the claims that don't exist")
	}
	for _, other := range []string{restoredClaim("theirs", selector), restoredClaim("data", "")} {
		claim, _ = modified[corev1.PersistentVolumeClaim](s.World, s.name, claimsResource, other)
		if !s.hasClaim(claim.Name) || !cmp.Equal(claim.Spec, placeholderSpec()) {
			t.Errorf("it is no placeholder: %+v", claim)
		}
	}
}
