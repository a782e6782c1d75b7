package velero

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// A Backup covers one namespace. So the application's bundle travels in parts: Secrets
// of that namespace, which exist until Velero has read them.

// partsAnnotation lists the UIDs of a Backup's parts, until they are known to have lasted while Velero read the namespace.
const partsAnnotation = "ops.vworkspace.io/bundle-parts"

// annotationsReserve is the room that is left on a new Backup for Velero's annotations, and for our later ones.
const annotationsReserve = 32 << 10

// Why a backup holds only volumes.
const (
	secretsFilteredCaveat = "it holds only volumes, and no manifest, values or Secrets, as the filters leave Secrets out"
	noRoomCaveat          = "it holds only volumes, as the record of this namespace leaves no room for the application's manifest; " +
		"set scope to Application"
	partsLostCaveat = "it holds only volumes, as a Secret with the label " + bundle.PartLabel + ", which carried the " +
		"application's values and Secrets, was deleted, changed or labelled " + opsv1alpha1.ExcludeFromBackupLabel +
		"; leave these alone, and back up again"
)

func partsSelector(operation types.UID) metav1.LabelSelector {
	return metav1.LabelSelector{MatchLabels: map[string]string{bundle.PartLabel: string(operation)}}
}

// withoutParts narrows a Restore's selectors, so that no Backup's parts come back.
func withoutParts(selectors []metav1.LabelSelector) []metav1.LabelSelector {
	var narrowed []metav1.LabelSelector
	for _, selector := range selectors {
		selector.MatchExpressions = append(slices.Clone(selector.MatchExpressions), lacksLabel(bundle.PartLabel))
		narrowed = append(narrowed, selector)
	}
	return narrowed
}

// carry gives a Backup that is about to be created the application's Description, and creates the parts for it to take.
func carry(ctx context.Context, run engines.Run, chosen *selection, object *backupObject) error {
	captured, err := bundle.Capture(ctx, run)
	if err != nil {
		return err
	}
	addCaveats(object.Annotations, captured.Caveats...)
	var obstacle string
	switch {
	case !captured.Description.HoldsApplication():
	case !chosen.keeps(secretNames):
		obstacle = secretsFilteredCaveat
	case !fits(object.Annotations, captured.Description):
		obstacle = noRoomCaveat
	default:
		if obstacle, err = placeParts(ctx, run, captured, object); err != nil {
			return err
		}
	}
	if obstacle != "" {
		captured.Description = captured.Description.OnlyVolumes()
		addCaveats(object.Annotations, obstacle)
	}
	if !fits(object.Annotations, captured.Description) {
		// The rest is within the reserve, and says whose backup this is.
		captured.Description.Images = nil
	}
	object.Annotations[bundle.DescriptionAnnotation], err = captured.Description.Encode()
	return err
}

func addCaveats(annotations map[string]string, caveats ...string) {
	for _, caveat := range caveats {
		annotations[caveatsAnnotation] = strings.TrimPrefix(annotations[caveatsAnnotation]+"\n"+caveat, "\n")
	}
}

// fits reports whether an object has room for a Description beside its other annotations.
func fits(annotations map[string]string, description bundle.Description) bool {
	encoded, err := description.Encode()
	size := len(encoded)
	for key, value := range annotations {
		// What carry adds after it has asked once is within the reserve.
		if key != partsAnnotation {
			size += len(key) + len(value)
		}
	}
	return err == nil && size <= apivalidation.TotalAnnotationSizeLimitB-annotationsReserve
}

// placeParts creates the parts, and has the Backup select them. It returns a caveat if Velero won't find them.
func placeParts(ctx context.Context, run engines.Run, captured bundle.Captured, object *backupObject) (obstacle string, err error) {
	asDeployer, err := run.Deployer()
	if err != nil {
		return "", err
	}
	namespace := run.Operation.Namespace
	for _, part := range captured.Parts(run, namespace) {
		part.Labels = labels.Merge(part.Labels, run.Labels())
		err := asDeployer.Create(ctx, &part, client.FieldOwner(appsv1alpha1.ManagedByOperator))
		switch err := run.IgnoreRepeated(ctx, err, corev1.SchemeGroupVersion.WithKind("Secret"), &part); {
		case refusal.Final(err):
			_, removalErr := removeParts(ctx, run)
			return bundle.RefusedCaveat(namespace, err), removalErr
		case err != nil:
			return "", fmt.Errorf("creating Secret %s: %w", part.Name, err)
		}
	}
	parts, err := listParts(ctx, run.Client, namespace, run.Operation.UID)
	if err != nil {
		return "", err
	}
	// A policy of the cluster may have changed them on their way in.
	uids := intactParts(captured.Description, parts)
	if uids == "" {
		_, err := removeParts(ctx, run)
		return partsLostCaveat, err
	}
	object.Annotations[partsAnnotation] = uids
	// No selector at all takes the whole namespace.
	if len(object.Spec.OrLabelSelectors) > 0 {
		object.Spec.OrLabelSelectors = append(slices.Clone(object.Spec.OrLabelSelectors), partsSelector(run.Operation.UID))
	}
	return "", nil
}

func listParts(ctx context.Context, reader client.Reader, namespace string, operation types.UID) ([]corev1.Secret, error) {
	var parts corev1.SecretList
	ofOperation := client.MatchingLabels(partsSelector(operation).MatchLabels)
	if err := reader.List(ctx, &parts, client.InNamespace(namespace), ofOperation); err != nil {
		return nil, fmt.Errorf("listing the Secrets that carry the application's: %w", err)
	}
	return parts.Items, nil
}

// intactParts returns the UIDs of the parts that Velero would take, or nothing if those don't make up the bundle.
func intactParts(description bundle.Description, parts []corev1.Secret) string {
	taken := slices.DeleteFunc(slices.Clone(parts), func(part corev1.Secret) bool {
		return part.DeletionTimestamp != nil || part.Labels[opsv1alpha1.ExcludeFromBackupLabel] == "true"
	})
	if _, err := description.Assemble(taken); err != nil {
		return ""
	}
	var uids []string
	for _, part := range taken {
		uids = append(uids, string(part.UID))
	}
	slices.Sort(uids)
	return strings.Join(uids, ",")
}

// confirmParts follows Velero's reading of the namespace. Parts are immutable, so those that have the UIDs
// of before it were there throughout. If they have not, the Backup stops saying that it holds the application.
func confirmParts(ctx context.Context, run engines.Run, object *backupObject) error {
	placed := object.Annotations[partsAnnotation]
	if placed == "" {
		return nil
	}
	parts, err := listParts(ctx, run.Client, run.Operation.Namespace, run.Operation.UID)
	if err != nil {
		return err
	}
	changes := map[string]string{partsAnnotation: ""}
	// One that can't be read promises nothing.
	description, _ := bundle.DecodeDescription(object.Annotations[bundle.DescriptionAnnotation])
	if description != nil && intactParts(*description, parts) != placed {
		if changes[bundle.DescriptionAnnotation], err = description.OnlyVolumes().Encode(); err != nil {
			return err
		}
		addCaveats(object.Annotations, partsLostCaveat)
		changes[caveatsAnnotation] = object.Annotations[caveatsAnnotation]
	}
	return annotate(ctx, run.Client, object, changes)
}

// removeParts deletes the Operation's parts. Those that the cluster won't let go hold nothing up: a caveat names them.
func removeParts(ctx context.Context, run engines.Run) (caveats []string, err error) {
	parts, err := listParts(ctx, run.Client, run.Operation.Namespace, run.Operation.UID)
	if len(parts) == 0 {
		return nil, err
	}
	asDeployer, err := run.Deployer()
	if err != nil {
		return nil, err
	}
	var left []string
	for _, part := range parts {
		switch err := asDeployer.Delete(ctx, &part, client.Preconditions{UID: &part.UID}); {
		case refusal.Final(err):
			left = append(left, part.Name)
		case client.IgnoreNotFound(err) != nil:
			return nil, fmt.Errorf("deleting Secret %s: %w", part.Name, err)
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	return []string{"delete these Secrets, which are no longer needed and which the cluster did not let go: " + claims.Join(left)}, nil
}

// annotate sets annotations on a Backup.
func annotate(ctx context.Context, writer client.Writer, object *backupObject, annotations map[string]string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: object.UID, Annotations: annotations}})
	if err == nil {
		err = writer.Patch(ctx, engines.Partial(backupKind, object.ObjectMeta), client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("annotating Velero Backup %s: %w", object.Name, err)
	}
	return nil
}
