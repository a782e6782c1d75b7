package velero

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The facts that admission pins for a Restore. One that was admitted while Velero
// was absent has only the name, and needed the strictest rights.
const (
	factBackupName = "backupName"
	// factBackupUID is the UID of the Backup that backupName or restorePoint named.
	factBackupUID = "backupUID"
	// factOperationUID is the UID of the Operation that fromOperation named, whose Backup may not exist yet.
	factOperationUID = "operationUID"
	// factOrigin is the origin of the backup that the requester was authorized for.
	factOrigin = "origin"
	// factTemplateTimeout is the template's timeout, where the Operation's is above maxWait.
	factTemplateTimeout = "templateTimeout"
)

// maxWait is the longest that a requester can make Velero wait for a Restore's file-system
// copies. Velero runs one Restore at a time, so every other tenant waits as long. Only the
// timeout of an administrator's template allows more.
const maxWait = time.Hour

// origin is the namespace that one of our Operations made a backup of. It is zero for any other backup.
type origin struct {
	namespace, uid string
}

func originOf(backup *backupObject) origin {
	uid := backup.Annotations[namespaceUIDAnnotation]
	if uid == "" || backup.Labels[opsv1alpha1.OperationLabel] == "" || len(backup.Spec.IncludedNamespaces) != 1 {
		return origin{}
	}
	return origin{namespace: backup.Spec.IncludedNamespaces[0], uid: uid}
}

func (o origin) String() string {
	if o.namespace == "" {
		return "unknown"
	}
	return o.namespace + "/" + o.uid
}

// Admit asks for the right to use a storage location that the requester chose, unless it is the default one.
func (b backup) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var admission engines.Admission
	var p, supplied backupParameters
	if err := cmp.Or(request.Parameters(&p), request.SuppliedParameters(&supplied)); err != nil {
		return admission, err
	}
	admission.WholeNamespace = p.Scope != scopeApplication
	if isTrue(p.DefaultVolumesToFsBackup) {
		admission.Facts = map[string]string{policy.FactNeedsPods: "a file-system backup"}
	}
	if supplied.StorageLocation == "" {
		return admission, nil
	}
	location, err := find[storageLocation](ctx, b.velero, request.Reader, locationKind, supplied.StorageLocation)
	if err != nil && !meta.IsNoMatchError(err) {
		return admission, err
	}
	if location == nil || !location.Spec.Default {
		admission.Rights = []engines.Right{{
			ResourceAttributes: authorizationv1.ResourceAttributes{
				Verb: "use", Group: group, Resource: "backupstoragelocations", Namespace: b.namespace, Name: supplied.StorageLocation,
			},
			Field: engines.ParametersPath("storageLocation"),
		}}
	}
	return admission, nil
}

// Admit finds out where the backup came from, and asks for the rights that would give its content there.
func (r restore) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var p, supplied restoreParameters
	if err := cmp.Or(request.Parameters(&p), request.SuppliedParameters(&supplied)); err != nil {
		return engines.Admission{}, err
	}
	here := request.Operation.Namespace
	var (
		admission engines.Admission
		from      origin
		err       error
	)
	switch {
	case p.RestorePoint != "":
		admission, from, err = r.admitPoint(ctx, request, p.RestorePoint)
	case p.FromOperation != "":
		from.namespace = here
		admission, err = admitOperation(ctx, request, "fromOperation", p.FromOperation)
	default:
		// The mapping chooses among the namespaces of a backup that a template fixes.
		chosen := supplied.BackupName != "" || len(supplied.NamespaceMapping) > 0
		admission, from, err = r.admitBackup(ctx, request, p.BackupName)
		if !chosen {
			admission.Rights = nil
		}
	}
	if err != nil {
		return engines.Admission{}, err
	}
	admission.WholeNamespace = p.Scope == scopeNamespace
	for source, target := range p.NamespaceMapping {
		path := engines.ParametersPath("namespaceMapping").Key(source)
		if target != here {
			admission.Errors = append(admission.Errors, field.Invalid(path, target,
				fmt.Sprintf("must be %s: a Restore writes only to its own namespace, so create it in the other one", here)))
		} else if from.namespace != "" && source != from.namespace {
			admission.Errors = append(admission.Errors, field.Invalid(path, source, "the backup is of namespace "+from.namespace))
		}
	}
	err = boundWait(ctx, request, &admission)
	return admission, err
}

// boundWait pins what the template allows beyond maxWait, and warns of a timeout that is cut short.
func boundWait(ctx context.Context, request engines.Request, admission *engines.Admission) error {
	timeout := request.Operation.Status.Admitted.Timeout.Value()
	if timeout <= maxWait || len(admission.Errors) > 0 {
		return nil
	}
	var template opsv1alpha1.OperationTemplate
	if err := request.Reader.Get(ctx, client.ObjectKey{Name: request.Operation.Spec.Template}, &template); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the template: %w", err)
	}
	admission.Facts[factTemplateTimeout] = string(template.Spec.Timeout)
	if limit := max(maxWait, template.Spec.Timeout.Value()); timeout > limit {
		admission.Warnings = append(admission.Warnings, fmt.Sprintf(
			"spec.timeout: file-system copies get %s at most, since other Restores wait for them; an administrator's template with a longer timeout allows more", limit))
	}
	return nil
}

func admitOperation(ctx context.Context, request engines.Request, key, name string) (engines.Admission, error) {
	source, errs, err := claims.SourceOperation(ctx, request, key, name)
	if source == nil {
		return engines.Admission{Errors: errs}, err
	}
	// The name is derived, and not read from the source's status, which may be empty so far.
	return engines.Admission{Facts: map[string]string{
		factBackupName:   engines.Run{Operation: source}.ObjectName(),
		factOperationUID: string(source.UID),
	}}, nil
}

// admitPoint pins the Backup that a RestorePoint stands for. Where the point is listed decides the rights, not where the Backup is from.
func (r restore) admitPoint(ctx context.Context, request engines.Request, name string) (engines.Admission, origin, error) {
	point, admission, err := claims.AdmitPoint(ctx, request, name)
	if point == nil {
		return admission, origin{}, err
	}
	var object *backupObject
	if ref := point.Status.EngineRef; ref != nil {
		if object, err = find[backupObject](ctx, r.velero, request.Reader, backupKind, ref.Name); err != nil && !meta.IsNoMatchError(err) {
			return admission, origin{}, err
		}
	}
	if object == nil || !isFrom(object, point.Status.Source) {
		return claims.RefusePoint(admission, name, "its Velero Backup has expired, or was deleted or replaced; choose another"), origin{}, nil
	}
	from := originOf(object)
	admission.Facts[factBackupName], admission.Facts[factBackupUID] = object.Name, string(object.UID)
	admission.Facts[factOrigin] = from.String()
	return admission, from, nil
}

// isBackupOperation reports whether the request's namespace has a Backup Operation of that name.
func isBackupOperation(ctx context.Context, request engines.Request, name string) (bool, error) {
	var operation opsv1alpha1.Operation
	err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Operation.Namespace, Name: name}, &operation)
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading Operation %s: %w", name, err)
	}
	return operation.Spec.Type == opsv1alpha1.TypeBackup, nil
}

func (r restore) admitBackup(ctx context.Context, request engines.Request, name string) (engines.Admission, origin, error) {
	path := engines.ParametersPath("backupName")
	admission := engines.Admission{Rights: claims.RightsIn(corev1.NamespaceAll, path), Facts: map[string]string{factBackupName: name}}
	object, err := find[backupObject](ctx, r.velero, request.Reader, backupKind, name)
	isVeleroAbsent := meta.IsNoMatchError(err)
	if err != nil && !isVeleroAbsent {
		return admission, origin{}, err
	}
	if object == nil {
		isOperation, err := isBackupOperation(ctx, request, name)
		if isOperation {
			admission, err = admitOperation(ctx, request, "backupName", name)
			return admission, origin{namespace: request.Operation.Namespace}, err
		}
		if !isVeleroAbsent {
			admission.Errors = field.ErrorList{field.Invalid(path, name, "no such Velero Backup, nor Backup Operation of this namespace")}
		}
		return admission, origin{}, err
	}
	from := originOf(object)
	admission.Facts[factBackupUID] = string(object.UID)
	admission.Facts[factOrigin] = from.String()
	if from.namespace == "" {
		return admission, from, nil
	}
	// Rights in a namespace say nothing about an earlier one of the same name.
	var namespace corev1.Namespace
	if err := request.Reader.Get(ctx, client.ObjectKey{Name: from.namespace}, &namespace); client.IgnoreNotFound(err) != nil {
		return admission, from, fmt.Errorf("reading the backup's namespace: %w", err)
	}
	if string(namespace.UID) == from.uid {
		admission.Rights = claims.RightsIn(from.namespace, path)
		if from.namespace == request.Operation.Namespace {
			admission.Rights = nil
		}
	}
	return admission, from, nil
}

// admitted reports whether a Backup is still the one that admission looked at.
func admitted(facts map[string]string, backup *backupObject, here string) bool {
	if uid, pinned := facts[factOperationUID]; pinned {
		return backup.Labels[opsv1alpha1.OperationLabel] == uid && originOf(backup).namespace == here
	}
	if uid, pinned := facts[factBackupUID]; pinned {
		return string(backup.UID) == uid && originOf(backup).String() == facts[factOrigin]
	}
	return true
}
