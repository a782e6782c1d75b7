package keptdata

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// On a Secret that an uninstall has left.
const (
	// secretOfAnnotation names the release. Helm puts no such mark on a hook's Secret.
	secretOfAnnotation = "apps.vworkspace.io/secret-of"
	// inputsAnnotation stands for the chart version and values that the Secret was made for. It goes on the copy too.
	inputsAnnotation = "apps.vworkspace.io/inputs"
)

// On the copy of such a Secret, which is made before the next install.
const (
	// CopyLabel names the release whose Secret is guarded by the copy.
	CopyLabel = "apps.vworkspace.io/guards-secret-of"
	// OriginalAnnotation names the Secret.
	OriginalAnnotation = "apps.vworkspace.io/copy-of"
	// HoldAnnotation is for users. While it is "true", the Secret is kept to the copy's data.
	HoldAnnotation = "apps.vworkspace.io/hold"
	// regeneratedAnnotation tells that the chart has given the Secret other data, and would again in a rollback.
	regeneratedAnnotation = "apps.vworkspace.io/regenerated"
	// checkedAnnotation holds the UID of the last revision that has been seen to end. A change after that is not Helm's.
	checkedAnnotation = "apps.vworkspace.io/checked"
)

// CopyAnnotations are the annotations of a copy that IsCopy and Leader read.
var CopyAnnotations = []string{OriginalAnnotation, HoldAnnotation, inputsAnnotation}

// ReleaseOf returns the release that made a Secret, if the Secret says.
func ReleaseOf(secret metav1.Object) string {
	annotations := secret.GetAnnotations()
	return cmp.Or(annotations[helmstore.ReleaseNameAnnotation], annotations[secretOfAnnotation], secret.GetLabels()[flux.OriginNameLabel])
}

// IsCopy reports whether a Secret is a copy that guards another.
func IsCopy(secret metav1.Object) bool {
	return secret.GetLabels()[CopyLabel] != "" && len(validation.IsDNS1123Subdomain(secret.GetAnnotations()[OriginalAnnotation])) == 0
}

// CopyName returns the name of a Secret's copy for one install.
func CopyName(secret, install string) string {
	const longestPrefix = 200
	prefix := strings.TrimRight(secret[:min(len(secret), longestPrefix)], ".-")
	return prefix + "-kept-" + flux.Digest(secret, install)[:8]
}

// Save copies a Secret that is there before its release is installed. A copy that exists is never changed.
func (r Release) Save(ctx context.Context, deployer client.Client, name, copyName string) error {
	var secret corev1.Secret
	if err := deployer.Get(ctx, client.ObjectKey{Namespace: r.Namespace.Name, Name: name}, &secret); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("reading Secret %s: %w", name, err))
	}
	// Its type is left out, since Kubernetes acts on some.
	saved := &corev1.Secret{Data: secret.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: copyName, Labels: map[string]string{CopyLabel: r.Name},
		Annotations: map[string]string{OriginalAnnotation: name, inputsAnnotation: secret.Annotations[inputsAnnotation]},
	}}
	if err := deployer.Create(ctx, saved); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("copying Secret %s, which the install could overwrite: %w", name, err)
	}
	if !ptr.Deref(secret.Immutable, false) {
		return nil
	}
	// A chart that generates new data for it would fail to install.
	return rewrite(ctx, deployer, &secret, func() { secret.Immutable = nil })
}

// Retire deletes a copy that an earlier install made, if the Secret has its data and nobody has asked
// to hold it. One whose data is nowhere else goes on guarding, until a user decides by deleting it.
func (r Release) Retire(ctx context.Context, deployer client.Client, copyName string) error {
	saved, secret, err := r.readPair(ctx, deployer, copyName)
	if saved == nil {
		return err
	}
	if takeChangedValues(saved); len(changedKeys(saved, secret)) > 0 || isHeld(saved) {
		return nil
	}
	return deleteExactly(ctx, deployer, saved)
}

// Leader returns the name of the one copy whose data may be put back into a Secret, or nothing.
// It is the newest that a user holds, or else the newest that was made for these inputs.
func Leader(copies []metav1.PartialObjectMetadata, secret, inputs string) string {
	copies = slices.DeleteFunc(slices.Clone(copies), func(saved metav1.PartialObjectMetadata) bool {
		sameInputs := inputs != "" && saved.Annotations[inputsAnnotation] == inputs || AwaitsHelm(&saved)
		return saved.Annotations[OriginalAnnotation] != secret || !sameInputs && !isHeld(&saved)
	})
	if slices.ContainsFunc(copies, func(saved metav1.PartialObjectMetadata) bool { return isHeld(&saved) }) {
		copies = slices.DeleteFunc(copies, func(saved metav1.PartialObjectMetadata) bool { return !isHeld(&saved) })
	}
	if len(copies) == 0 {
		return ""
	}
	return slices.MaxFunc(copies, func(a, b metav1.PartialObjectMetadata) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	}).Name
}

func isHeld(saved metav1.Object) bool {
	return saved.GetAnnotations()[HoldAnnotation] == "true"
}

// Verdict is what Guard has found and done.
type Verdict struct {
	// PutBack tells that the Secret was given its data again. Pods may have read the other.
	PutBack bool
	// Overwritten names the keys whose kept data is now only in the copy.
	Overwritten []string
}

// Guard compares a Secret with its copy, given Helm's newest revision and whether the copy is the Secret's Leader.
//
// Where the same chart version and values give other data, the chart has generated it anew, and the kept data is put
// back. With other inputs the change may be meant, so it is only reported. The copy goes if the install changed nothing.
// A restore's copy takes the inputs of the first revision that is deployed after it.
func (r Release) Guard(
	ctx context.Context, deployer client.Client, copyName string, newest helmstore.Revision, inputs string, leads bool,
) (Verdict, error) {
	saved, secret, err := r.readPair(ctx, deployer, copyName)
	// A hook's Secret is deleted and created again.
	if saved == nil || secret == nil && newest.Status.Pending() {
		return Verdict{}, err
	}
	annotate := func(key, value string) error {
		return edit.Object(ctx, deployer, saved, func() { metav1.SetMetaDataAnnotation(&saved.ObjectMeta, key, value) })
	}
	changedValues := takeChangedValues(saved)
	verdict := Verdict{Overwritten: changedKeys(saved, secret)}
	changedByHelm := saved.Annotations[checkedAnnotation] != string(newest.UID)
	toPutBack := map[string][]byte{}
	for _, key := range verdict.Overwritten {
		// Even a held copy leaves what follows from a clone's own values, or the clone would use the original's servers.
		if secret != nil && leads && (changedByHelm || isHeld(saved)) && !changedValues.explain(key, saved.Data[key], secret.Data[key]) {
			toPutBack[key] = saved.Data[key]
		}
	}
	if len(toPutBack) > 0 {
		if err := annotate(regeneratedAnnotation, "true"); err != nil {
			return Verdict{}, err
		}
		// The answer to that write has brought them back.
		takeChangedValues(saved)
		if err := rewrite(ctx, deployer, secret, func() {
			data := map[string][]byte{}
			maps.Copy(data, secret.Data)
			maps.Copy(data, toPutBack)
			secret.Data = data
		}); err != nil {
			return Verdict{}, err
		}
		verdict = Verdict{PutBack: true, Overwritten: changedKeys(saved, secret)}
	}
	needless := len(verdict.Overwritten) == 0 && saved.Annotations[regeneratedAnnotation] == "" && !isHeld(saved)
	switch {
	case newest.Status.Pending(), AwaitsHelm(saved) && !changedByHelm:
		return verdict, nil
	case needless && newest.Status == helmstore.Deployed:
		return verdict, deleteExactly(ctx, deployer, saved)
	case AwaitsHelm(saved) && newest.Status == helmstore.Deployed:
		if err := annotate(inputsAnnotation, inputs); err != nil {
			return verdict, err
		}
	}
	return verdict, annotate(checkedAnnotation, string(newest.UID))
}

// readPair returns a copy and its Secret. Either is nil if it is gone, and both are with an error.
func (r Release) readPair(ctx context.Context, reader client.Reader, copyName string) (saved, secret *corev1.Secret, err error) {
	saved, secret = &corev1.Secret{}, &corev1.Secret{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: r.Namespace.Name, Name: copyName}, saved); err != nil {
		return nil, nil, client.IgnoreNotFound(fmt.Errorf("reading Secret %s: %w", copyName, err))
	}
	if !IsCopy(saved) {
		return nil, nil, nil
	}
	name := saved.Annotations[OriginalAnnotation]
	if err := reader.Get(ctx, client.ObjectKey{Namespace: r.Namespace.Name, Name: name}, secret); apierrors.IsNotFound(err) {
		return saved, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading Secret %s: %w", name, err)
	}
	return saved, secret, nil
}

// changedKeys names, in order, the copy's keys that a Secret lacks or has other data under. The Secret may be nil.
func changedKeys(saved, secret *corev1.Secret) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(saved.Data)), func(key string) bool {
		return secret != nil && bytes.Equal(secret.Data[key], saved.Data[key])
	})
}

// rewrite changes a Secret. An immutable one has to be deleted and created again, so its copy must exist.
func rewrite(ctx context.Context, writer client.Writer, secret *corev1.Secret, change func()) error {
	if !ptr.Deref(secret.Immutable, false) {
		return edit.Object(ctx, writer, secret, change)
	}
	if err := deleteExactly(ctx, writer, secret); err != nil {
		return err
	}
	change()
	secret.UID, secret.ResourceVersion = "", ""
	// Shutting down must not come between the two.
	if err := writer.Create(context.WithoutCancel(ctx), secret); err != nil {
		return fmt.Errorf("creating Secret %s again: %w", secret.Name, err)
	}
	return nil
}

// deleteExactly deletes a Secret unless it has changed since it was read.
func deleteExactly(ctx context.Context, writer client.Writer, secret *corev1.Secret) error {
	if err := writer.Delete(ctx, secret, client.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("deleting Secret %s: %w", secret.Name, err))
	}
	return nil
}
