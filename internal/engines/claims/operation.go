package claims

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Reasons that the backup engines share.
const (
	reasonClaimExists      = "ClaimExists"
	reasonClaimNotFound    = "ClaimNotFound"
	ReasonClaimNotBound    = "ClaimNotBound"
	ReasonClaimInUse       = "ClaimInUse"
	ReasonBackupNotFound   = "BackupNotFound"
	ReasonBackupReplaced   = "BackupReplaced"
	ReasonBackupNotUsable  = "BackupNotUsable"
	ReasonVolumesMissed    = "VolumesMissed"
	ReasonAwaitingConsumer = "AwaitingConsumer"
	ReasonObjectRefused    = "ObjectRefused"
)

// Exists fails a restore that would have to overwrite claims.
func Exists(names []string, remedy string) engines.Result {
	return engines.Report(engines.Failed, reasonClaimExists,
		"the restore would overwrite %s (%s), and inPlace is not set; nothing was changed: set inPlace to replace %s, %s",
		engines.Plural(len(names), "an existing claim", "existing claims"), Join(names), engines.Plural(len(names), "it", "them"), remedy)
}

// Join lists names for a message, the first ten of them.
func Join(names []string) string {
	return engines.Abridge(names, 10)
}

// Select returns the claims to back up: the named one, or all of the application's.
// The Result is a failure unless there are some, and each is the application's and bound.
func (n *Namespace) Select(instance *appsv1alpha1.ApplicationInstance, name string) ([]*corev1.PersistentVolumeClaim, *engines.Result) {
	fail := func(reason, format string, args ...any) ([]*corev1.PersistentVolumeClaim, *engines.Result) {
		return nil, new(engines.Report(engines.Failed, reason, format, args...))
	}
	application := n.Application(instance)
	names := application.Claims
	switch {
	case name == "" && len(application.Lost) > 0:
		return fail(reasonClaimNotFound, "instance %s mounts %s, which %s not exist, so a backup would be incomplete",
			instance.Name, Join(application.Lost), engines.Plural(len(application.Lost), "does", "do"))
	case len(names) == 0:
		return fail(reasonClaimNotFound, "instance %s has no claim to back up; one outside its release needs the label %s=%s",
			instance.Name, appsv1alpha1.InstanceLabel, instance.Name)
	case name != "" && !slices.Contains(names, name):
		return fail(reasonClaimNotFound, "%s is not a claim of instance %s, which has %s", name, instance.Name, Join(names))
	case name != "":
		names = []string{name}
	}
	selected := make([]*corev1.PersistentVolumeClaim, len(names))
	for i, name := range names {
		selected[i] = n.Claim(name)
		if selected[i].Status.Phase != corev1.ClaimBound || selected[i].DeletionTimestamp != nil {
			return fail(ReasonClaimNotBound, "claim %s is not bound to a volume, or is being deleted, so it can't be backed up", name)
		}
	}
	return selected, nil
}

// OneSource checks that a restore names its backup in one way: by key, or by fromOperation.
func OneSource(key, value, fromOperation string) field.ErrorList {
	switch {
	case value == "" && fromOperation == "":
		return field.ErrorList{field.Required(engines.ParametersPath(key), "set this or fromOperation")}
	case value != "" && fromOperation != "":
		return field.ErrorList{field.Forbidden(engines.ParametersPath("fromOperation"), "may not be set together with "+key)}
	}
	return nil
}

// SourceOperation resolves a restore's fromOperation: a Backup by the same engine in the
// same namespace. That one need not have finished, since a Restore waits for its target's Backups.
func SourceOperation(ctx context.Context, request engines.Request, name string) (*opsv1alpha1.Operation, field.ErrorList, error) {
	path := engines.ParametersPath("fromOperation")
	var source opsv1alpha1.Operation
	err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}, &source)
	switch {
	case apierrors.IsNotFound(err):
		return nil, field.ErrorList{field.Invalid(path, name, "no such Operation in this namespace; a backup whose Operation is gone can be restored by its own name")}, nil
	case err != nil:
		return nil, nil, fmt.Errorf("reading Operation %s: %w", name, err)
	case source.Spec.Type != opsv1alpha1.TypeBackup || source.Spec.Engine != request.Operation.Spec.Engine:
		return nil, field.ErrorList{field.Invalid(path, name, fmt.Sprintf("is a %s by engine %s; must be a Backup by engine %s",
			source.Spec.Type, source.Spec.Engine, request.Operation.Spec.Engine))}, nil
	case source.Status.Phase == opsv1alpha1.PhaseFailed || source.Status.Phase == opsv1alpha1.PhaseCancelled:
		return nil, field.ErrorList{field.Invalid(path, name, fmt.Sprintf("is %s; choose a Backup that succeeded", source.Status.Phase))}, nil
	}
	return &source, nil, nil
}

// Refused turns the cluster's refusal of a new object into a failure, since trying
// again won't help. It hands any other error back.
func Refused(kind, name string, err error) (engines.Result, error) {
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
		return engines.Report(engines.Failed, ReasonObjectRefused, "the cluster refused %s %s: %v", kind, name, err), nil
	}
	return engines.Result{}, fmt.Errorf("creating %s %s: %w", kind, name, err)
}

// Create creates a restore's claim. It returns a failure if another's claim has taken the name.
func Create(ctx context.Context, run engines.Run, claim *corev1.PersistentVolumeClaim) (*engines.Result, error) {
	err := run.Client.Create(ctx, claim, client.FieldOwner(appsv1alpha1.ManagedByOperator), client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsAlreadyExists(err) {
		if own, err := Own(ctx, run, claim.Name); err != nil || own != nil {
			return nil, err
		}
		return new(engines.Report(engines.Failed, reasonClaimExists,
			"something else created claim %s as the restore began, and it was left alone; stop what creates it, remove it and restore again", claim.Name)), nil
	}
	if err != nil {
		result, err := Refused("claim", claim.Name, err)
		return &result, err
	}
	return nil, nil
}

// Own returns the claim of that name if this Operation created it, or nil.
func Own(ctx context.Context, run engines.Run, name string) (*corev1.PersistentVolumeClaim, error) {
	var claim corev1.PersistentVolumeClaim
	if err := run.Client.Get(ctx, client.ObjectKey{Namespace: run.Operation.Namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading claim %s: %w", name, err)
	}
	if !run.Owns(&claim) {
		return nil, nil
	}
	return &claim, nil
}

// NameSchema is the part of a parameter's schema that makes it an object's name.
// It continues a property that is indented by four spaces.
const NameSchema = `maxLength: 253
    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'`
