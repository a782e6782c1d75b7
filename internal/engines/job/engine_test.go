package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
)

const everyReference = `
image: x
serviceAccountName: robot
env:
  - {name: A, valueFrom: {secretKeyRef: {name: one, key: k}}}
  - {name: B, valueFrom: {secretKeyRef: {name: one, key: other}}}
  - {name: C, valueFrom: {configMapKeyRef: {name: settings, key: k}}}
envFrom: [{secretRef: {name: two, optional: true}}, {configMapRef: {name: settings}}]
mounts: [{secret: three, path: /a}, {configMap: settings, path: /b}, {pvc: data, path: /c}, {pvc: data, path: /d, readOnly: true}]
`

func TestValidate(t *testing.T) {
	tests := []struct{ parameters, wantField string }{
		{everyReference, ""},
		{`serviceAccountName: vworkspace-deployer`, "serviceAccountName"},
		{`serviceAccountName: other/hunter2`, "serviceAccountName"},
		{`env: [{name: A=hunter2}]`, "env[0].name"},
		{`env: [{name: A, value: hunter2, valueFrom: {secretKeyRef: {name: s, key: k}}}]`, "env[0]"},
		{`env: [{name: A, valueFrom: {}}]`, "env[0].valueFrom"},
		{`env: [{name: A, valueFrom: {secretKeyRef: {name: "", key: k}}}]`, "env[0].valueFrom.secretKeyRef.name"},
		{`env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: "hunter2!"}}}]`, "env[0].valueFrom.secretKeyRef.key"},
		{`envFrom: [{prefix: A}]`, "envFrom[0]"},
		{`mounts: [{secret: s, pvc: p, path: /a}]`, "mounts[0]"},
		{`mounts: [{path: /a}]`, "mounts[0]"},
		{`mounts: [{pvc: p, path: a}]`, "mounts[0].path"},
		{`mounts: [{pvc: p, path: /a}, {pvc: q, path: /a/}]`, "mounts[1].path"},
		{`resources: {requests: {cpu: 2}, limits: {cpu: 500m}}`, "resources.requests.cpu"},
	}
	for _, test := range tests {
		errs := Engine{}.Templates()[0].Validate(nil, podruntest.Raw(t, test.parameters))
		var fields []string
		for _, err := range errs {
			fields = append(fields, strings.TrimPrefix(err.Field, "spec.parameters."))
		}
		if strings.Join(fields, " ") != test.wantField || strings.Contains(fmt.Sprint(errs), "hunter2") {
			t.Errorf("%s: got %v, want an error at %q that shows no value", test.parameters, errs, test.wantField)
		}
	}
}

func TestAdmitAsksForTheRightsOfWhatWasSupplied(t *testing.T) {
	tests := []struct {
		supplied string
		want     []string
	}{
		{everyReference, []string{"get secrets tenant/one", "get secrets tenant/two", "get secrets tenant/three", "impersonate serviceaccounts tenant/robot"}},
		{`args: [only]`, nil},
	}
	for _, test := range tests {
		var got []string
		for _, right := range podruntest.New(t, everyReference).Admit(Engine{}, test.supplied).Rights {
			got = append(got, fmt.Sprintf("%s %s %s/%s", right.Verb, right.Resource, right.Namespace, right.Name))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestAdmitWarnsOfADeadlineBeyondTheTimeout(t *testing.T) {
	for seconds, want := range map[int]int{3600: 0, 3601: 1} {
		if got := podruntest.New(t, fmt.Sprint("activeDeadlineSeconds: ", seconds)).Admit(Engine{}, "{}").Warnings; len(got) != want {
			t.Errorf("%d seconds: got %q", seconds, got)
		}
	}
}

func start(t *testing.T, f *podruntest.Fixture) batchv1.JobSpec {
	t.Helper()
	f.Want(Engine{}.Start, engines.Running, "JobPending", "")
	job := &batchv1.Job{}
	f.Must(f.Client.Get(t.Context(), client.ObjectKey{Namespace: podruntest.Namespace, Name: f.ObjectName()}, job))
	return job.Spec
}

func TestDefaults(t *testing.T) {
	spec := start(t, podruntest.New(t, "image: x"))
	pod := spec.Template.Spec
	got := fmt.Sprintln(*spec.BackoffLimit, *spec.ActiveDeadlineSeconds, pod.ServiceAccountName, *pod.AutomountServiceAccountToken, spec.Template.Labels["velero.io/exclude-from-backup"])
	if want := "0 3660 vworkspace-operation-runner false true\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestThePodIsRestricted(t *testing.T) {
	template := start(t, podruntest.New(t, everyReference)).Template
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	level := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	if verdict := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &template.ObjectMeta, &template.Spec)); !verdict.Allowed {
		t.Error(verdict.ForbiddenDetail())
	}
	want := []corev1.VolumeMount{
		{Name: "mount-0", MountPath: "/a", ReadOnly: true}, {Name: "mount-1", MountPath: "/b", ReadOnly: true},
		{Name: "mount-2", MountPath: "/c"}, {Name: "mount-2", MountPath: "/d", ReadOnly: true},
	}
	if diff := cmp.Diff(want, template.Spec.Containers[0].VolumeMounts); diff != "" || len(template.Spec.Volumes) != 3 {
		t.Errorf("%d volumes, and mounts (-want +got):\n%s", len(template.Spec.Volumes), diff)
	}
}

func TestTextIsEscapedAgainstTheKubelet(t *testing.T) {
	container := start(t, podruntest.New(t, `{image: x, command: ["$(A)"], args: ["$$", "$$(A)", "$A ${A} $"], env: [{name: B, value: "é$(A)"}]}`)).Template.Spec.Containers[0]
	got := slices.Concat(container.Command, container.Args, []string{container.Env[0].Value})
	if want := []string{"$$(A)", "$$$", "$$$$(A)", "$A ${A} $", "é$$(A)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestThePodJoinsTheUserOfItsClaim(t *testing.T) {
	tests := []struct{ name, claim, podContext, containerContext, want string }{
		{"the Pod's identity", "data", "{runAsUser: 33, runAsGroup: 34, fsGroup: 35}", "{}", "33 34 [35] true"},
		{"the container's wins", "data", "{runAsUser: 33}", "{runAsUser: 70}", "70 65532 [] true"},
		{"never root", "data", "{runAsUser: 33, runAsGroup: 0, fsGroup: 0}", "{runAsUser: 0}", "65532 65532 [] true"},
		{"another claim", "other", "{runAsUser: 33}", "{}", "65532 65532 [] false"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := podruntest.New(t, everyReference)
			f.Add(&corev1.Pod{}, fmt.Sprintf(`{metadata: {name: app}, status: {phase: Running}, spec: {nodeName: node-1, securityContext: %s,
  volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}], containers: [{name: sidecar}, {securityContext: %s, volumeMounts: [{name: v}]}]}}`,
				test.podContext, test.claim, test.containerContext))
			pod := start(t, f).Template.Spec
			context := pod.SecurityContext
			got := fmt.Sprint(*context.RunAsUser, *context.RunAsGroup, context.SupplementalGroups, strings.Contains(pod.Affinity.String(), "node-1"))
			if got != test.want || context.FSGroup != nil {
				t.Errorf("got %s and fsGroup %v, want %s and none", got, context.FSGroup, test.want)
			}
		})
	}
}

func TestThePodJoinsTheUserOfAStoppedApplication(t *testing.T) {
	f := podruntest.New(t, everyReference)
	f.Add(&appsv1.Deployment{}, `{metadata: {name: app}, spec: {replicas: 0, template: {spec: {securityContext: {runAsUser: 33},
  volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{volumeMounts: [{name: v}]}]}}}}`)
	if got := *start(t, f).Template.Spec.SecurityContext.RunAsUser; got != 33 {
		t.Errorf("the command runs as %d, and the files are user 33's", got)
	}
}

func TestThePodRunsAsAUserOfItsNamespace(t *testing.T) {
	const unset = -1
	tests := []struct {
		name, users, application string
		user, group              int64
	}{
		{"a count", "1000650000/10000", "securityContext: {}", 1000650000, unset},
		{"a span", "5000-5999", "securityContext: {}", 5000, unset},
		{"never root", "0/10", "securityContext: {}", 1, unset},
		{"no range", "many", "securityContext: {}", 65532, 65532},
		{"the application's user", "5000/1000", "securityContext: {runAsUser: 5999}", 5999, unset},
		{"one that only its account may be", "5000/1000", "securityContext: {runAsUser: 6000, runAsGroup: 34}", 5000, 34},
		{"and with that account", "5000/1000", "serviceAccountName: robot, securityContext: {runAsUser: 33}", 33, unset},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := podruntest.New(t, everyReference)
			annotations := map[string]string{"openshift.io/sa.scc.uid-range": test.users}
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: podruntest.Namespace, Annotations: annotations}}
			f.Must(f.Client.Create(t.Context(), namespace))
			f.Add(&corev1.Pod{}, `{metadata: {name: app}, status: {phase: Running}, spec: {`+test.application+`,
  volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{volumeMounts: [{name: v}]}]}}`)
			got := start(t, f).Template.Spec.SecurityContext
			if user, group := *got.RunAsUser, ptr.Deref(got.RunAsGroup, unset); user != test.user || group != test.group {
				t.Errorf("it runs as %d:%d, want %d:%d", user, group, test.user, test.group)
			}
		})
	}
}
