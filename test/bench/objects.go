package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/bench/baseline"
)

// design is where requests go: to our groups, or to the baseline's.
type design struct {
	name      string
	apps, ops schema.GroupVersion
}

var (
	ours = design{"ours", appsv1alpha1.SchemeGroupVersion, opsv1alpha1.SchemeGroupVersion}
	crds = design{"baseline", baseline.Apps, baseline.Ops}
)

// population spreads numbered instances over namespaces.
type population struct {
	design
	namespaces int
}

const chartVersion = "6.6.2"

func (p population) key(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespaceName(i % p.namespaces), Name: "files-" + strconv.Itoa(i)}
}

func (p population) allInstances() string {
	return "/apis/" + p.apps.String() + "/applicationinstances"
}

func (p population) instances(i int) string {
	return collection(p.apps, p.key(i).Namespace, "applicationinstances")
}

func (p population) path(i int) string {
	return p.instances(i) + "/" + p.key(i).Name
}

func (p population) operations(i int) string {
	return collection(p.ops, p.key(i).Namespace, "operations")
}

func collection(version schema.GroupVersion, namespace, resource string) string {
	return "/apis/" + version.String() + "/namespaces/" + namespace + "/" + resource
}

// instance comes to 2 KB with its status, before managedFields. Edit changes one of its values.
func (p population) instance(i, edit int) *appsv1alpha1.ApplicationInstance {
	meta := p.key(i)
	meta.Labels = map[string]string{"app.kubernetes.io/part-of": "workspace"}
	meta.Annotations = map[string]string{"ops.vworkspace.io/backup": "velero", "ops.vworkspace.io/runcommand": "job"}
	return &appsv1alpha1.ApplicationInstance{
		TypeMeta:   metav1.TypeMeta{APIVersion: p.apps.String(), Kind: "ApplicationInstance"},
		ObjectMeta: meta,
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef:  appsv1alpha1.AppReference{CatalogID: "nextcloud"},
			Chart:   &appsv1alpha1.ChartSpec{SourceType: appsv1alpha1.ChartSourceOCI, URL: "oci://registry.example.com/charts", Name: "nextcloud", Version: chartVersion},
			Release: &appsv1alpha1.ReleaseSpec{Name: meta.Name, Namespace: meta.Namespace},
			Values: &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: fmt.Appendf(nil,
				`{"replicaCount":2,"podAnnotations":{"edit":"%d"},"persistence":{"enabled":true,"size":"50Gi"},`+
					`"resources":{"requests":{"cpu":"500m","memory":"1Gi"}},"redis":{"enabled":true},`+
					`"externalDatabase":{"type":"postgresql","host":"db","existingSecret":{"secretName":"db"}}}`, edit)}},
			Integrations: &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: meta.Name + ".example.com"}},
		},
	}
}

func (p population) status(i, edit int) appsv1alpha1.ApplicationInstanceStatus {
	key, at := p.key(i), metav1.NewTime(time.Unix(1800000000+int64(edit), 0))
	condition := func(name string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{Type: name, Status: status, Reason: reason, Message: message, ObservedGeneration: 1, LastTransitionTime: at}
	}
	return appsv1alpha1.ApplicationInstanceStatus{
		ObservedGeneration: 1, DeployedVersion: chartVersion, LastReconcileTime: &at,
		HelmReleaseRef: &appsv1alpha1.HelmReleaseReference{Name: key.Name, Namespace: key.Namespace},
		Conditions: []metav1.Condition{
			condition("Ready", "True", "HelmReleaseReady", "Chart nextcloud is deployed."),
			condition("Reconciling", "False", "Stable", "No work is in progress."),
			condition("Degraded", "False", "Healthy", "No failure is known."),
			condition("Suspended", "False", "Active", "Changes are deployed."),
			condition("Blocked", "False", "Unblocked", "Nothing stands in the way."),
			condition("Warning", "True", "ChartVersionDeprecated", "This version is deprecated."),
		},
	}
}

func (p population) create(i int) request {
	return request{method: http.MethodPost, path: p.instances(i), body: encode(p.instance(i, 0))}
}

func (p population) get(i int) request {
	return request{method: http.MethodGet, path: p.path(i)}
}

func (p population) apply(i, edit int) request {
	instance := p.instance(i, edit)
	return applying(p.path(i), "bench", instance.TypeMeta, instance.ObjectMeta, instance.Spec)
}

func (p population) writeStatus(i, edit int) request {
	return patchingStatus(p.path(i), p.status(i, edit))
}

// operation is a RunCommand on instance i.
func (p population) operation(i int, name string) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		TypeMeta:   metav1.TypeMeta{APIVersion: p.ops.String(), Kind: "Operation"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.key(i).Namespace, Name: name},
		Spec: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeRunCommand, Engine: opsv1alpha1.EngineJob, TargetRef: opsv1alpha1.TargetReference{Name: p.key(i).Name},
			Parameters: &runtime.RawExtension{Raw: []byte(`{"image":"registry.example.com/tools:1.0","command":["occ","files:scan","--all"]}`)},
		},
	}
}

func (p population) createOperation(i int, name string) request {
	return request{method: http.MethodPost, path: p.operations(i), body: encode(p.operation(i, name))}
}

func applying(path, manager string, kind metav1.TypeMeta, meta metav1.ObjectMeta, spec any) request {
	return request{method: http.MethodPatch, path: path + "?force=true&fieldManager=" + manager, contentType: string(types.ApplyYAMLPatchType),
		body: encode(struct {
			metav1.TypeMeta
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     any               `json:"spec"`
		}{kind, meta, spec})}
}

func patchingStatus(path string, status any) request {
	return merging(path+"/status", encode(struct {
		Status any `json:"status"`
	}{status}))
}

func merging(path string, patch []byte) request {
	return request{method: http.MethodPatch, path: path, contentType: string(types.MergePatchType), body: patch}
}

// encode panics, as it is given only this program's own objects.
func encode(object any) []byte {
	body, err := json.Marshal(object)
	if err != nil {
		panic(err)
	}
	return body
}
