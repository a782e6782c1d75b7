// Package restorepoint says who may write, pin and delete a RestorePoint.
package restorepoint

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type (
	object  = *opsv1alpha1.RestorePoint
	request = rule.Request[object]
)

type rules struct {
	reader  lookup.Reader
	checker *access.Checker
}

// Plugin returns the plugin with all the rules about restore points.
func Plugin(reader lookup.Reader, checker *access.Checker) admission.Interface {
	p := rules{reader, checker}
	return admission.NewChainHandler(
		rule.Early(p.create, admission.Create), rule.Late(p.update, admission.Update), rule.Late(p.delete, admission.Delete),
		statusGuard{admission.NewHandler(admission.Update), p})
}

// isController asks about the whole cluster. A point grants the backup that its status names, which may be any
// tenant's, so it isn't enough to hold every right in one namespace.
func (p rules) isController(ctx context.Context, who user.Info) (bool, error) {
	return p.checker.NewSession().IsDelegate(ctx, who, metav1.NamespaceAll)
}

func (p rules) requireController(ctx context.Context, who user.Info) error {
	if isController, err := p.isController(ctx, who); isController || err != nil {
		return err
	}
	return refusal.Forbidden(opsv1alpha1.CauseNotDelegate,
		"only the controller creates restore points and writes their status; to get one, create an Operation of type Backup")
}

func (p rules) create(ctx context.Context, r request) error {
	if err := p.requireController(ctx, r.GetUserInfo()); err != nil {
		return err
	}
	namespace, err := p.reader.Live().Namespace(ctx, r.GetNamespace())
	if err != nil {
		return err
	}
	if meant := r.Object.Status.NamespaceUID; meant != "" && meant != namespace.UID {
		return refusal.Forbidden(opsv1alpha1.CausePolicyViolation, "status.namespaceUID is that of another namespace of this name")
	}
	r.Object.Status.NamespaceUID = namespace.UID
	return nil
}

func (p rules) update(ctx context.Context, r request) error {
	spec, was := r.Object.Spec, r.Old.Spec
	changesAnything := rule.ChangesMetadata(r.Object, r.Old) || rule.ChangesBookkeeping(r.Object, r.Old)
	for _, change := range []struct {
		isMade            bool
		verb, what, field string
	}{
		{spec.Pinned && !was.Pinned, "update", "pinning a backup", "spec.pinned"},
		// Past its expiry, the backup goes as soon as it is unpinned.
		{!spec.Pinned && was.Pinned, "delete", "unpinning a backup", "spec.pinned"},
		{
			spec.DeletionPolicy != was.DeletionPolicy && spec.DeletionPolicy == opsv1alpha1.DeletionPolicyDelete,
			"delete", "setting spec.deletionPolicy to Delete", "spec.deletionPolicy",
		},
		{isPlatforms(r.Old) && changesAnything, "update", "changing this restore point", ""},
	} {
		if !change.isMade {
			continue
		}
		if err := p.requireOnBackups(ctx, r, change.verb, access.Need{By: change.what, Field: change.field}); err != nil {
			return err
		}
	}
	return nil
}

// requireOnBackups needs the right for all templates, since a point outlives the Operation that knows its own.
func (p rules) requireOnBackups(ctx context.Context, r request, verb string, need access.Need) error {
	need.Right = access.Type(verb, r.Old.Namespace, opsv1alpha1.TypeBackup, "")
	if isPlatforms(r.Old) {
		need.Right.Namespace = metav1.NamespaceAll
		need.By += ", as FleetOperation " + r.Old.Status.Source.FleetOperation + " took it,"
	}
	return p.checker.NewSession().Require(ctx, r.GetUserInfo(), need)
}

// isPlatforms reports whether a FleetOperation took the backup. Its tenant may restore it, and no more.
func isPlatforms(point object) bool {
	return point.Status.Source.FleetOperationUID != ""
}

func (p rules) delete(ctx context.Context, r request) error {
	point := r.Old
	if point.DeletionTimestamp != nil {
		return nil
	}
	// The namespace controller can be ahead of our cache.
	namespace, err := p.reader.Live().Namespace(ctx, point.Namespace)
	if err != nil || namespace.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	if point.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete && forgets(r) {
		if isController, err := p.isController(ctx, r.GetUserInfo()); isController || err != nil {
			return err
		}
	}
	// A tenant is told that at once, and not first to make an edit that would be refused too.
	if isPlatforms(point) {
		if err := p.requireOnBackups(ctx, r, "delete", access.Need{By: "deleting this backup"}); err != nil {
			return err
		}
	}
	const patch = "kubectl -n %s patch restorepoint %s --type=merge -p "
	var refused *refusal.Error
	switch {
	case point.Spec.Pinned:
		refused = refusal.Forbidden(opsv1alpha1.CauseDeletionProtected, "spec.pinned is true; to delete the backup, first unpin it: "+
			patch+`'{"spec":{"pinned":false}}'`, point.Namespace, point.Name)
		refused.Cause.Field = "spec.pinned"
	case point.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete:
		refused = refusal.Forbidden(opsv1alpha1.CauseDeletionProtected, "deleting a restore point deletes the backup's data; to allow that, "+
			"first set spec.deletionPolicy: "+patch+`'{"spec":{"deletionPolicy":"Delete"}}'`, point.Namespace, point.Name)
		refused.Cause.Field = "spec.deletionPolicy"
	default:
		return p.requireOnBackups(ctx, r, "delete", access.Need{By: "deleting a backup"})
	}
	return refused
}

// forgets reports whether a deletion is in the form that the controller uses for a point whose backup is gone: of exactly
// the version that was read. An administrator holds the controller's rights too, and a plain kubectl delete must tell them what it takes.
func forgets(r request) bool {
	options, _ := r.GetOperationOptions().(*metav1.DeleteOptions)
	return options != nil && options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
}

// statusGuard is no rule.Func, because those never see a write to a status.
type statusGuard struct {
	*admission.Handler
	rules rules
}

func (g statusGuard) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if _, isPoint := a.GetObject().(object); !isPoint || a.GetSubresource() != "status" {
		return nil
	}
	err := g.rules.requireController(ctx, a.GetUserInfo())
	if own := refusal.Own(err); own != nil {
		return own.About(a.GetKind().GroupKind(), a.GetResource().GroupResource(), a.GetName())
	}
	return err
}
