// Package chart checks what the chart renders. The tests in test/e2e install it.
package chart

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	securityapi "k8s.io/pod-security-admission/api"
	securitypolicy "k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	artifacts = "../../../artifacts"
	ha        = "--values=" + artifacts + "/chart/values-ha.yaml"
)

func template(t *testing.T, args ...string) (string, error) {
	t.Helper()
	cache, err := tools.Open(io.Discard)
	harness.Must(t, err)
	helm, err := cache.Find(t.Context(), tools.Helm())
	harness.Must(t, err)
	args = append([]string{"template", "release", artifacts + "/chart", "--namespace=platform"}, args...)
	out, _, err := process.Command{Path: helm, Args: args}.Output(t.Context())
	return out, err
}

// decode returns objects by kind and name. Kubernetes' own kinds are decoded strictly, and others as metadata.
func decode(t *testing.T, manifests string) map[string]metav1.Object {
	t.Helper()
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests)))
	objects := map[string]metav1.Object{}
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		harness.Must(t, err)
		head := &metav1.PartialObjectMetadata{}
		harness.Must(t, yaml.Unmarshal(document, head))
		if head.Kind == "" {
			continue
		}
		object, _, err := decoder.Decode(document, nil, nil)
		if runtime.IsNotRegisteredError(err) {
			object, err = head, nil
		}
		harness.Must(t, err)
		key := head.Kind + "/" + head.Name
		if objects[key] != nil {
			t.Errorf("%s appears twice", key)
		}
		objects[key] = object.(metav1.Object)
	}
}

func TestRBACIsWhatTheTestsRunUnder(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(artifacts + "/rbac/*")
	harness.Must(t, err)
	var tested []string
	for _, path := range paths {
		content, err := os.ReadFile(path)
		harness.Must(t, err)
		tested = append(tested, strings.ReplaceAll(string(content), "vworkspace-system", "platform"))
	}
	rendered, err := template(t)
	harness.Must(t, err)
	got, kept := decode(t, rendered), []string{}
	for key, object := range got {
		if object.GetAnnotations()["helm.sh/resource-policy"] == "keep" && object.GetLabels()["vworkspace.io/keep"] == "true" {
			kept = append(kept, key)
		}
		if object.(runtime.Object).GetObjectKind().GroupVersionKind().Group != rbacv1.GroupName {
			delete(got, key)
		}
		delete(object.GetAnnotations(), "helm.sh/resource-policy")
		for _, label := range []string{"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/version", "vworkspace.io/keep"} {
			delete(object.GetLabels(), label)
		}
	}
	emptyIsNil := cmp.FilterValues(func(a, b map[string]string) bool { return len(a)+len(b) == 0 }, cmp.Ignore())
	if diff := cmp.Diff(decode(t, strings.Join(tested, "\n---\n")), got, emptyIsNil); diff != "" {
		t.Errorf("-tested +rendered:\n%s", diff)
	}
	slices.Sort(kept)
	if diff := cmp.Diff([]string{
		"ClusterRole/vworkspace:deployer", "ClusterRole/vworkspace:deployer:base", "ClusterRole/vworkspace:operation-runner",
		"PersistentVolumeClaim/vworkspace-apiserver-data",
	}, kept); diff != "" {
		t.Errorf("what an uninstall keeps, -want +got:\n%s", diff)
	}
}

func TestPoliciesAreWhatTheTestsRunUnder(t *testing.T) {
	t.Parallel()
	policies, err := os.ReadDir(artifacts + "/policy")
	harness.Must(t, err)
	for _, policy := range policies {
		tested, err := os.ReadFile(artifacts + "/policy/" + policy.Name())
		harness.Must(t, err)
		rendered, err := template(t, "--namespace=vworkspace-system", "--show-only=templates/"+policy.Name())
		harness.Must(t, err)
		got := decode(t, rendered)
		for _, object := range got {
			object.SetLabels(nil)
		}
		if diff := cmp.Diff(decode(t, string(tested)), got); diff != "" {
			t.Errorf("%s, -tested +rendered:\n%s", policy.Name(), diff)
		}
	}
}

func TestVeleroGuardLooksInVelerosNamespace(t *testing.T) {
	t.Parallel()
	tested, err := os.ReadFile(artifacts + "/policy/velero-guard.yaml")
	harness.Must(t, err)
	rendered, err := template(t, "--show-only=templates/velero-guard.yaml", "--set=veleroNamespace=backups")
	harness.Must(t, err)
	got := decode(t, rendered)
	for _, object := range got {
		object.SetLabels(nil)
	}
	if diff := cmp.Diff(decode(t, strings.Replace(string(tested), "namespace: velero", "namespace: backups", 1)), got); diff != "" {
		t.Errorf("-tested +rendered:\n%s", diff)
	}
}

func TestOptions(t *testing.T) {
	t.Parallel()
	security, err := securitypolicy.NewEvaluator(securitypolicy.DefaultChecks(), nil)
	harness.Must(t, err)
	for name, tc := range map[string]struct {
		args []string
		// has and lacks hold objects' keys, or text.
		has, lacks []string
		privileged bool
	}{
		"default": {
			has:   []string{"Secret/vworkspace-apiserver-tls", "NetworkPolicy/vworkspace-apiserver", "FlowSchema/vworkspace-apiserver", "type: Recreate"},
			lacks: []string{"PodDisruptionBudget/vworkspace-apiserver", "insecureSkip", "cert-manager.io/v1", "vworkspace-system"},
		},
		"no guard of Flux's objects": {
			args: []string{"--set=fluxGuard.enabled=false"},
			has:  []string{"ValidatingAdmissionPolicyBinding/vworkspace-staging-guard"}, lacks: []string{"vworkspace-flux-guard"},
		},
		"no guards": {
			args:  []string{"--set=fluxGuard.enabled=false,recoversGuard.enabled=false,stagingGuard.enabled=false,veleroGuard.enabled=false"},
			lacks: []string{"ValidatingAdmissionPolicy"},
		},
		"values of an earlier release": {
			args: []string{"--set=fluxGuard=null,stagingGuard=null"},
			has: []string{
				"ValidatingAdmissionPolicyBinding/vworkspace-flux-guard", "ValidatingAdmissionPolicyBinding/vworkspace-staging-guard",
			},
		},
		"snapshots": {has: []string{"--snapshot-interval=6h", "--snapshot-keep=28"}, lacks: []string{"--snapshot-dir"}},
		"snapshots with the values of an earlier release": {
			args: []string{"--set=storage.snapshots=null"}, has: []string{"--snapshot-interval=6h", "--snapshot-keep=28"},
		},
		"no snapshots": {args: []string{"--set=storage.snapshots.enabled=false"}, lacks: []string{"--snapshot-"}},
		"snapshots on a claim": {
			args: []string{"--set=storage.snapshots.existingClaim=far,storage.snapshots.interval=1h,storage.snapshots.keep=10000"},
			has:  []string{"--snapshot-interval=1h", "--snapshot-keep=10000\n", "--snapshot-dir=/var/lib/vworkspace-snapshots", `claimName: "far"`},
		},
		"high availability": {
			args:  []string{ha},
			has:   []string{"PodDisruptionBudget/vworkspace-apiserver", "--etcd-certfile="},
			lacks: []string{"PersistentVolumeClaim/vworkspace-apiserver-data", "--data-dir", "--snapshot-"},
		},
		"cert-manager": {
			args:  []string{"--set=tls.certManager.enabled=true"},
			has:   []string{"Issuer/vworkspace-apiserver-ca", "inject-ca-from: platform/vworkspace-apiserver", "--tls-cert-file="},
			lacks: []string{"ClusterRole/vworkspace:apiserver:tls", "--self-issued"},
		},
		"own issuer, claim and priority": {
			args:  []string{"--set=tls.certManager.enabled=true,tls.certManager.issuerRef.name=mine,storage.volume.existingClaim=old,priorityClassName=high"},
			has:   []string{"name: mine", `claimName: "old"`, `priorityClassName: "high"`},
			lacks: []string{"Issuer/vworkspace-apiserver-ca", "PersistentVolumeClaim/vworkspace-apiserver-data", "vworkspace-critical"},
		},
		"host network": {
			args: []string{ha, "--set=apiserver.hostNetwork=true,apiserver.port=10260"},
			has:  []string{"ClusterFirstWithHostNet", "--secure-port=10260", "maxSurge: 0"}, lacks: []string{"8443"}, privileged: true,
		},
		"IDs left to the platform": {
			args:  []string{"--set=podSecurityContext.runAsUser=null,podSecurityContext.runAsGroup=null,podSecurityContext.fsGroup=null"},
			lacks: []string{"65532"},
		},
		"no repository is read": {args: []string{"--set=controller.catalogInterval=0"}, has: []string{"- --catalog-interval=0\n"}},
		"text stays text": {
			args: []string{`--set-json=apiserver.extraArgs=["--a=b: c\nd"]`, "--set-string=apiserver.approvalClaimSecret=123", "--namespace=456"},
			has:  []string{`- "--a=b: c\nd"`, `secretName: "123"`},
		},
		"monitoring": {
			args: []string{"--set=serviceMonitor.enabled=true,serviceMonitor.labels.team=a,prometheusRule.enabled=true"},
			has:  []string{"ServiceMonitor/vworkspace-apiserver", "ServiceMonitor/vworkspace-controller", "team: a", "alert: VWorkspaceAPIServerDown", "{{ $labels.namespace }}"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rendered, err := template(t, tc.args...)
			harness.Must(t, err)
			objects := decode(t, rendered)
			for _, part := range slices.Concat(tc.has, tc.lacks) {
				if found := objects[part] != nil || strings.Contains(rendered, part); found != slices.Contains(tc.has, part) {
					t.Errorf("%s: found is %t", part, found)
				}
			}
			for _, component := range []string{"apiserver", "controller"} {
				pod := objects["Deployment/vworkspace-"+component].(*appsv1.Deployment).Spec.Template
				level := securityapi.LevelVersion{Level: securityapi.LevelRestricted, Version: securityapi.LatestVersion()}
				result := securitypolicy.AggregateCheckResults(security.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
				if !result.Allowed && (!tc.privileged || component == "controller") {
					t.Errorf("the %s is not restricted: %s", component, result.ForbiddenDetail())
				}
			}
		})
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	const bySchema = "specifications of the schema"
	for value, want := range map[string]string{
		"apiserver.replicas=2":                      "needs an external etcd",
		"apiserver.replica=2":                       bySchema,
		"apiserver.port=443":                        bySchema,
		"storage.etcd.endpoints={https://etcd:1}":   "set both",
		"storage.etcd.clientSecret=etcd":            "set both",
		"storage.etcd.endpoints={http://etcd:2379}": bySchema,
		"storage.snapshots.keep=0":                  bySchema,
		"storage.snapshots.interval=1d":             bySchema,
		"controller.catalogInterval=60":             bySchema,
		"tls.lifetime=90d":                          bySchema,
		"tls.certManager.issuerRef.name=mine":       "needs tls.certManager.enabled",
	} {
		if _, err := template(t, "--set="+value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
}
