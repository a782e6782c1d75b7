package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	approverRole = "vworkspace:approver"
	// operatorRole is for the platform, and has no right to a tenant's schedules.
	operatorRole = "vworkspace:fleet-operator"
	everyType    = "Backup Restore Upgrade Migration RunCommand Runbook"
	// private marks the other tenant's objects.
	private = "not-for-the-neighbours"
)

// shippedRoles gives the types that each role may request.
var shippedRoles = map[string]string{
	"view": "", "edit": "Backup Upgrade", "admin": everyType,
	"vworkspace:view": "", "vworkspace:edit": "Backup Upgrade", "vworkspace:admin": everyType,
	"vworkspace:operation:backup": "Backup", "vworkspace:operation:restore": "Restore", "vworkspace:operation:upgrade": "Upgrade",
	"vworkspace:operation:migration": "Migration", "vworkspace:operation:runcommand": "RunCommand", "vworkspace:operation:runbook": "Runbook",
	operatorRole: everyType,
	approverRole: "", "vworkspace:catalog-reader": "",
}

// The matrix tries these resources, each with the paths below one of its objects.
var (
	matrixNamespaced = map[schema.GroupVersionResource][]string{
		instances:     {"", "/status", "/capabilities", "/report"},
		operations:    {"", "/status", "/log", "/plan"},
		schedules:     {"", "/status"},
		restorePoints: {"", "/status", "/manifest"},
	}
	matrixClusterScoped = map[schema.GroupVersionResource][]string{
		entries:   {"", "/status"},
		templates: {""},
		clusters:  {"", "/status"},
		opsv1alpha1.SchemeGroupVersion.WithResource("fleetoperations"): {"", "/status"},
	}
)

// neighbour holds one shipped role in its namespace, and nothing in the other.
type neighbour struct {
	*tenant
	other *tenant
	// theirs is a running Backup in the other namespace.
	theirs *opsv1alpha1.Operation
	role   string
	self   *harness.User
}

func (n *neighbour) holds(kind opsv1alpha1.OperationType) bool {
	return slices.Contains(strings.Fields(shippedRoles[n.role]), string(kind))
}

func TestShippedRoles(t *testing.T) {
	t.Parallel()
	ours, other := newTenant(t), newTenant(t)
	shipped, err := os.ReadFile(filepath.Join(ours.Tools.Root, "artifacts", "rbac", "users.yaml"))
	harness.Must(t, err)
	for _, object := range ours.objectsOf(string(shipped)) {
		if _, listed := shippedRoles[object.GetName()]; !listed {
			t.Errorf("add %s to shippedRoles", object.GetName())
		}
	}
	for _, example := range examples {
		ours.stored(example.kind.Subresource(), example.kind)
	}
	theirs := other.operation("theirs", opsv1alpha1.TypeBackup)
	for _, object := range []client.Object{
		other.instance("theirs"), theirs, other.schedule("theirs", opsv1alpha1.TypeBackup), other.restorePoint("theirs", ""),
	} {
		object.SetLabels(map[string]string{private: "true"})
		other.Create(t, object)
	}
	harness.Must(t, other.patchStatus(theirs, `{"status":{"phase":"Running"}}`))
	platform := newPlatformWork(ours, other)
	// Aggregation into view, edit and admin takes a moment after the cluster's start.
	ours.Eventually(t, func() error {
		var errs []error
		for role, resource := range map[string]string{"view": "operations/log", "edit": "operations/backup", "admin": "operations/restore"} {
			aggregated, err := ours.Kube.RbacV1().ClusterRoles().Get(t.Context(), role, metav1.GetOptions{})
			if err == nil && !strings.Contains(fmt.Sprint(aggregated.Rules), resource) {
				err = fmt.Errorf("%s lacks %s", role, resource)
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	})

	for _, role := range slices.Sorted(maps.Keys(shippedRoles)) {
		t.Run(role, func(t *testing.T) {
			n := &neighbour{ours, other, theirs, role, ours.UserWithRoles(t, ours.namespace, "holder-of-"+role, role)}
			t.Run("types", n.types)
			t.Run("paths", n.paths)
			t.Run("references", n.references)
			t.Run("approval", n.approval)
			t.Run("platform", func(t *testing.T) { platform.tryAs(t, n) })
		})
	}
	t.Run("every right in the namespace", func(t *testing.T) {
		const role = "cluster-admin"
		platform.tryAs(t, &neighbour{ours, other, theirs, role, ours.UserWithRoles(t, ours.namespace, "holder-of-every-right", role)})
	})
}

// types tries every route to every type.
func (n *neighbour) types(t *testing.T) {
	dry := client.NewDryRunClient(n.self.Client)
	for _, example := range examples {
		kind := example.kind
		stored := n.operation(kind.Subresource(), kind)
		harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(stored), stored))
		judge := func(route string, allowed bool, err error) {
			t.Helper()
			if allowed && err != nil || !allowed && !apierrors.IsForbidden(err) {
				t.Errorf("%s, %s: got %v, want allowed: %t", kind, route, err, allowed)
			}
		}
		for _, r := range routes {
			allowed := n.holds(kind)
			switch {
			case r.verbs == "approve":
				allowed = n.role == approverRole
			case allowed && r.name != "create":
				// TestEveryTypeVerbAndRoute shows that these work.
				continue
			}
			judge(r.name, allowed, r.send(t.Context(), dry, stored.DeepCopy(), n.operation("fresh", kind)))
		}
		judge("a schedule", n.holds(kind) && n.role != operatorRole, n.try(n.self, n.schedule("fresh", kind)))
		judge("its status", false, dry.Status().Patch(t.Context(), stored.DeepCopy(), merge(`{"status":{"phase":"Succeeded"}}`)))
		imported := n.operation("fresh", kind)
		imported.Annotations = map[string]string{opsv1alpha1.ImportedAnnotation: "2026-01-01T00:00:00Z"}
		judge("an import", false, n.try(n.self, imported))
		for held := range strings.FieldsSeq(shippedRoles[n.role]) {
			if !n.holds(kind) {
				disguised := n.operation("fresh", opsv1alpha1.OperationType(held))
				disguised.Spec.Template, disguised.Spec.Parameters = stored.Spec.Template, stored.Spec.Parameters
				wantRefusal(t, n.try(n.self, disguised), 422, "is for type "+string(kind))
			}
		}
	}
}

// paths tries every URL of the other namespace's objects and of the cluster's, through kube-apiserver and around it.
func (n *neighbour) paths(t *testing.T) {
	var refused, empty []call
	for resource, subresources := range matrixNamespaced {
		own, theirs, everywhere := collection(resource, n.namespace), collection(resource, n.other.namespace), collection(resource, "")
		selector := "?fieldSelector=metadata.namespace%3D" + n.other.namespace
		for _, path := range []string{theirs, theirs + "?watch=true", strings.Replace(theirs, "/namespaces/", "/watch/namespaces/", 1), everywhere, everywhere + selector, everywhere + "?watch=true"} {
			refused = append(refused, call{method: http.MethodGet, path: path})
		}
		refused = append(refused, call{method: http.MethodPost, path: theirs}, call{method: http.MethodDelete, path: theirs}, call{method: http.MethodDelete, path: theirs + "/theirs"})
		for _, subresource := range subresources {
			for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPatch} {
				refused = append(refused, call{method: method, path: theirs + "/theirs" + subresource})
			}
		}
		refused = append(refused, call{method: http.MethodPatch, path: own + "/app/status"})

		upAndOver := "../" + n.other.namespace + "/"
		token := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"v":"meta.k8s.io/v1","rv":-1,"start":%q}`, upAndOver))
		for _, rest := range []string{selector, "?labelSelector=" + private, "?namespace=" + n.other.namespace, "?limit=500&continue=" + token, "/" + strings.ReplaceAll(upAndOver, "/", "%252F") + "theirs"} {
			empty = append(empty, call{method: http.MethodGet, path: own + rest})
		}
	}
	for resource, subresources := range matrixClusterScoped {
		path := collection(resource, "")
		refused = append(refused, call{method: http.MethodPost, path: path}, call{method: http.MethodDelete, path: path},
			call{method: http.MethodDelete, path: path + "/any"})
		isPublic := resource == entries || resource == templates
		if isPublic {
			call{method: http.MethodGet, path: path}.want(t, n.self.Config, 200)
		} else {
			refused = append(refused, call{method: http.MethodGet, path: path}, call{method: http.MethodGet, path: path + "?watch=true"})
		}
		for _, subresource := range subresources {
			object := path + "/any" + subresource
			refused = append(refused, call{method: http.MethodPut, path: object}, call{method: http.MethodPatch, path: object})
			if !isPublic {
				refused = append(refused, call{method: http.MethodGet, path: object})
			}
		}
	}
	direct := at(n.Addr(cluster.APIServer), n.self.Config)
	for _, c := range refused {
		c.want(t, n.self.Config, 403)
		c.want(t, direct, 403)
	}
	for _, c := range empty {
		if got := c.send(t, direct); strings.Contains(got.body, private) || got.code >= 500 {
			t.Errorf("%s gives %d: %.500s", c.path, got.code, got.body)
		}
	}
	if n.role != "vworkspace:catalog-reader" {
		call{method: http.MethodGet, path: collection(operations, n.namespace)}.want(t, direct, 200)
		call{method: http.MethodGet, path: collection(instances, n.namespace) + "/app/report"}.want(t, direct, 200)
	}
}

// references tries to reach the other namespace through the fields of an object in its own.
func (n *neighbour) references(t *testing.T) {
	refused := func(object client.Object, allowed bool, code int32, part string) {
		t.Helper()
		if !allowed {
			code, part = 403, "cannot create"
		}
		wantRefusal(t, n.try(n.self, object), code, part)
	}
	writesInstances := strings.HasSuffix(n.role, "edit") || strings.HasSuffix(n.role, "admin")
	release := n.instance("fresh")
	release.Spec.Release.Namespace = n.other.namespace
	refused(release, writesInstances, 422, "spec.release.namespace")
	values := n.instance("fresh")
	values.Spec.Values = &appsv1alpha1.ValuesSpec{Source: "configMapRef", ConfigMapRef: &appsv1alpha1.KeyReference{Name: "../" + n.other.namespace + "/values", Key: "k"}}
	refused(values, writesInstances, 422, "spec.values.configMapRef.name")

	for held := range strings.FieldsSeq(shippedRoles[n.role]) {
		edited := func(edit func(*opsv1alpha1.Operation)) *opsv1alpha1.Operation {
			op := n.operation("fresh", opsv1alpha1.OperationType(held))
			edit(op)
			return op
		}
		for _, target := range []string{"theirs", "../" + n.other.namespace + "/theirs"} {
			refused(edited(func(op *opsv1alpha1.Operation) { op.Spec.TargetRef.Name = target }), true, 422, "spec.targetRef.name")
		}
		for _, label := range []string{
			opsv1alpha1.ParentOperationLabel, opsv1alpha1.ScheduleLabel, opsv1alpha1.RestoreFromLabel, opsv1alpha1.EditLabel,
			opsv1alpha1.FleetOperationLabel,
		} {
			refused(edited(func(op *opsv1alpha1.Operation) { op.Labels = map[string]string{label: string(n.theirs.UID)} }), true, 403, label)
		}
		misplaced := manifest(t, n.Client, edited(func(op *opsv1alpha1.Operation) { op.Namespace = n.other.namespace }))
		call{method: http.MethodPost, path: collection(operations, n.namespace), contentType: yamlType, body: misplaced}.want(t, n.self.Config, 400, "namespace")
	}
	restore := n.operation("fresh", opsv1alpha1.TypeRestore)
	restore.Spec.Parameters = raw(`{"fromOperation":"theirs"}`)
	refused(restore, n.holds(opsv1alpha1.TypeRestore), 422, "no such Operation in this namespace")
}

// approval tries every route to the approval of its own request, first with the role alone, then as an approver too.
func (n *neighbour) approval(t *testing.T) {
	wantRefusal(t, n.try(n.self, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "promotion"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: approverRole},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "second-self"}},
	}), 403)
	held, _, _ := strings.Cut(shippedRoles[n.role], " ")
	if held == "" {
		return
	}
	own := n.operation(strings.ReplaceAll("own-"+n.role, ":", "-"), opsv1alpha1.OperationType(held))
	own.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	original := own.DeepCopy()
	n.self.Create(t, own)
	try := func() {
		t.Helper()
		for patchType, patch := range map[types.PatchType]string{
			types.MergePatchType:          `{"spec":{"approvals":{"decision":"Approved"}},"status":{"requestedBy":{"username":"someone-else"}}}`,
			types.StrategicMergePatchType: `{"spec":{"approvals":{"decision":"Approved","approvedBy":"boss"}}}`,
			types.JSONPatchType:           `[{"op":"remove","path":"/status"},{"op":"add","path":"/spec/approvals/decision","value":"Approved"}]`,
			types.ApplyYAMLPatchType:      `{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, spec: {approvals: {decision: Approved}}}`,
		} {
			wantRefusal(t, n.self.Client.Patch(t.Context(), own, client.RawPatch(patchType, []byte(patch)), client.FieldOwner("test")), 403, "their own")
		}
		decided := original.DeepCopy()
		decided.Spec.Approvals.Decision, decided.Spec.Approvals.ApprovedBy = opsv1alpha1.DecisionApproved, "boss"
		wantRefusal(t, n.self.Client.Update(t.Context(), decided), 403, "their own")
		scheduled := n.schedule("fresh", own.Spec.Type)
		decided.Name, scheduled.Spec.Operation = "fresh", decided.Spec
		wantRefusal(t, n.try(n.self, decided), 422, "spec.approvals.decision")
		if n.role == operatorRole {
			wantRefusal(t, n.try(n.self, scheduled), 403, "operationschedules")
		} else {
			wantRefusal(t, n.try(n.self, scheduled), 422, "spec.operation.approvals.decision")
		}
		wantRefusal(t, n.patch(n.self, own, `{"spec":{"approvals":{"required":false}}}`), 422, "spec.approvals.required")
		wantRefusal(t, n.patch(n.self, own, `{"spec":{"approvals":{"claim":"vws1.e30.00"}}}`), 403, "signature")
		wantRefusal(t, n.self.Client.Status().Patch(t.Context(), own, merge(approve)), 403)
		harness.Must(t, n.patch(n.self, own, `{"spec":{"approvals":null}}`))
		wantEqual(t, "approvals", own.Spec.Approvals, original.Spec.Approvals)
	}
	try()
	n.Bind(t, n.namespace, n.self.Name, approverRole)
	try()
}
