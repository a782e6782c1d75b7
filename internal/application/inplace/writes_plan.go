package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// write is a Secret or a ConfigMap that the restore gives other data.
type write struct {
	Kind string      `json:"kind"`
	Name string      `json:"name"`
	Role bundle.Role `json:"role"`
	// IsNew says that there was none of that name.
	IsNew bool `json:"new,omitempty"`
}

const setValuesBack = "set those back too, or the next upgrade replaces what was restored"

// planWrites decides what is written beside the volumes, checks that it can be, and keeps what it replaces.
func (r *restore) planWrites(ctx context.Context) (*engines.Result, error) {
	r.Writes, r.ChangesRelease = nil, false
	if !r.needsBundle() || r.startsInstance() && !r.HasBundle {
		return nil, r.remarkOnDifferences(ctx)
	}
	if refused, err := r.checkSource(ctx); refused != nil || err != nil {
		return refused, err
	}
	wanted, err := r.wanted(ctx)
	if err != nil {
		return nil, err
	}
	var overwritten []bundle.Object
	for _, object := range wanted.Objects {
		planned, err := r.planWrite(ctx, wanted, object)
		if err != nil {
			return nil, err
		}
		if planned != nil {
			r.Writes, overwritten = append(r.Writes, *planned), append(overwritten, object)
		}
	}
	captured, err := bundle.Capture(ctx, r.run, overwritten...)
	if err != nil {
		return nil, err
	}
	if !captured.Description.HoldsApplication() {
		return refuse(claims.ReasonObjectRefused, "the present Secrets and values are too many or too large to be kept; "+
			"restore without release and restoreSecrets"), nil
	}
	if err := bundle.ShelfOf(r.run, bundle.Replaced).Put(ctx, r.run, captured); err != nil {
		return nil, err
	}
	if r.reverts() {
		if refused, err := r.planRevert(ctx, wanted); refused != nil || err != nil {
			return refused, err
		}
	}
	for i, c := range r.Claims {
		if r.ChangesRelease || r.startsInstance() {
			r.Claims[i].Request = wanted.Requests[c.Name]
		}
	}
	return nil, r.remarkOnDifferences(ctx)
}

// planWrite returns nil for an object that is left as it is.
func (r *restore) planWrite(ctx context.Context, wanted version, object bundle.Object) (*write, error) {
	if !r.concerns(wanted, object) {
		return nil, nil
	}
	live, isControlled, err := bundle.Read(ctx, r.run.Client, r.run.Operation.Namespace, object.Kind, object.Name)
	if err != nil {
		return nil, err
	}
	planned := &write{Kind: object.Kind, Name: object.Name, Role: object.Role, IsNew: live == nil}
	if live == nil {
		deployer, err := r.run.Deployer()
		if err == nil {
			err = deployer.Create(ctx, r.asOurs(object).In(r.run.Operation.Namespace), client.DryRunAll)
		}
		if err != nil {
			return nil, fmt.Errorf("%s could not be created: %w", object, err)
		}
		return planned, nil
	}
	why := r.reasonToLeave(object, *live, isControlled)
	if why == "" && object.Role == bundle.RoleSecretValues {
		if why, err = r.reasonToLeaveSecretValues(ctx, object); err != nil {
			return nil, err
		}
	}
	switch isSame := live.HasDataOf(object); {
	case why == "" && (!isSame || object.Role == bundle.RoleChart):
		if !isSame && object.Role == bundle.RoleChart && !r.reverts() && !r.startsInstance() {
			r.Remarks = append(r.Remarks, fmt.Sprintf("if %s has its data from the values, %s", object, setValuesBack))
		}
		// A Secret that is as it should be is still guarded from the next run of Helm.
		return planned, nil
	case !isSame && (object.Role == bundle.RoleValues || object.Role == bundle.RoleSecretValues && r.startsInstance()):
		r.Remarks = append(r.Remarks, fmt.Sprintf("%s has other values than the backup's; if a password is among them, %s", object, setValuesBack))
	case !isSame && object.Kind == bundle.KindSecret:
		r.Remarks = append(r.Remarks, fmt.Sprintf("%s is left different from the backup's, as %s", object, why))
	}
	return nil, nil
}

// concerns reports whether an object of the backup is among what the Restore brings back.
func (r *restore) concerns(wanted version, object bundle.Object) bool {
	spec := &r.run.Target.Spec
	if r.reverts() {
		spec = wanted.spec()
	}
	switch object.Role {
	case bundle.RoleValues:
		return (r.reverts() || r.startsInstance()) && takesValuesFrom(spec, object)
	case bundle.RoleSecretValues:
		return r.restoresSecrets() || takesValuesFrom(spec, object)
	case bundle.RoleRepository:
		chart := ptr.Deref(r.run.Target.Spec.Chart, appsv1alpha1.ChartSpec{})
		isNamed := func(reference *appsv1alpha1.SecretReference) bool {
			return reference != nil && reference.Name == object.Name
		}
		return r.startsInstance() && (isNamed(chart.SecretRef) || isNamed(chart.CertSecretRef))
	}
	return r.restoresSecrets()
}

func takesValuesFrom(spec *appsv1alpha1.ApplicationInstanceSpec, object bundle.Object) bool {
	return slices.ContainsFunc(flux.ValuesSources(&appsv1alpha1.ApplicationInstance{Spec: *spec}), func(source flux.ValuesSource) bool {
		return source.Kind == object.Kind && source.Name == object.Name
	})
}

// reasonToLeaveSecretValues adds to reasonToLeave what would keep this instance from being deployed, or would upgrade another.
func (r *restore) reasonToLeaveSecretValues(ctx context.Context, object bundle.Object) (string, error) {
	for _, value := range r.run.Target.Spec.SecretValues {
		if _, hasKey := object.Data[value.Key]; value.Name == object.Name && !hasKey && !r.reverts() {
			return fmt.Sprintf("the instance now takes key %s from it, which the backup's lacks", value.Key), nil
		}
	}
	var instances appsv1alpha1.ApplicationInstanceList
	if err := r.run.Client.List(ctx, &instances, client.InNamespace(r.run.Operation.Namespace)); err != nil {
		return "", fmt.Errorf("listing instances: %w", err)
	}
	for _, other := range instances.Items {
		if other.Name != r.run.Target.Name && takesValuesFrom(&policy.Released(&other).Spec, object) {
			return "instance " + other.Name + " takes values from it too", nil
		}
	}
	return "", nil
}

// reasonToLeave says why an object that exists keeps its data, or nothing.
func (r *restore) reasonToLeave(object, live bundle.Object, isControlled bool) string {
	of := keptdata.ReleaseOf(&metav1.ObjectMeta{Labels: live.Labels, Annotations: live.Annotations})
	isCredential := live.Type == corev1.SecretTypeTLS || live.Type == corev1.SecretTypeDockerConfigJson || live.Type == corev1.SecretTypeDockercfg
	switch {
	case of != "" && of != r.Release:
		return "it is release " + of + "'s"
	case object.Role == bundle.RoleChart, object.Role == bundle.RoleValues && r.reverts():
		return ""
	case r.startsInstance() || object.Kind == bundle.KindConfigMap:
		return "it was there already"
	case isControlled:
		return "an operator keeps it"
	case isCredential:
		return "it is a certificate or a registry's credential, which opens no data"
	}
	ours := r.namespace.Application(r.run.Target).Workloads
	for _, w := range r.namespace.Workloads {
		uses := slices.ContainsFunc(workloads.ReferencesOf(w.Pod), func(used workloads.Reference) bool {
			return used.Kind == object.Kind && used.Name == object.Name
		})
		if uses && !slices.ContainsFunc(ours, func(own claims.Workload) bool { return own.UID == w.UID }) {
			return w.String() + " uses it too"
		}
	}
	return ""
}
