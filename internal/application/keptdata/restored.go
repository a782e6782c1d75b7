package keptdata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
)

// nextInputs, in a copy's inputsAnnotation, stands for those of the next revision that Helm deploys.
const nextInputs = "next"

// restoredAnnotation marks a copy that a restore has made. Its data is in a backup or on a Shelf too.
const restoredAnnotation = "apps.vworkspace.io/restored"

// changedValuesKey is a key of a copy that is not the Secret's. It holds ChangedValues.
const changedValuesKey = ".changed-values"

// ChangedValues are the texts by which the values of a new release differ from those of the backup that it starts from.
// Data that follows from them is the chart's to change. Any other change is of something that it generates.
type ChangedValues struct {
	Removed []string `json:"removed,omitempty"`
	Added   []string `json:"added,omitempty"`
}

// credentialKey matches the keys of what may open the restored data. Those keep the backup's data whatever the values say.
var credentialKey = regexp.MustCompile(`(?i)(password|passwd|secret|salt|key)$`)

func (c ChangedValues) explain(key string, before, after []byte) bool {
	if credentialKey.MatchString(key) {
		return false
	}
	isIn := func(data []byte) func(string) bool {
		return func(text string) bool { return bytes.Contains(data, []byte(text)) }
	}
	return slices.ContainsFunc(c.Removed, isIn(before)) || slices.ContainsFunc(c.Added, isIn(after))
}

// Restored is a Secret of the chart that a restore gives a backup's data.
type Restored struct {
	Namespace, Release, Name string
	Data                     map[string][]byte
	// Occasion tells this restore's copy from the others. For a release that is yet to be installed, it is the instance's UID.
	Occasion string
	// Newest is Helm's newest revision, if there is one.
	Newest helmstore.Revision
	// Inputs are that revision's. They are left empty if Helm is about to run.
	Inputs  string
	Changed ChangedValues
}

// Guard makes the copy by which the controller keeps the restored data from Helm and from drift correction.
// It comes before the Secret is written. Earlier copies are dropped if their data is elsewhere too, and otherwise stop leading.
func (r Restored) Guard(ctx context.Context, deployer client.Client) error {
	copies, err := r.listCopies(ctx, deployer)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{}
	if err := deployer.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Name}, secret); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading Secret %s: %w", r.Name, err)
	}
	saved := r.copy()
	for _, earlier := range copies {
		var err error
		switch takeChangedValues(&earlier); {
		case earlier.Annotations[OriginalAnnotation] != r.Name:
		case earlier.Name == saved.Name || earlier.Annotations[restoredAnnotation] != "" || len(changedKeys(&earlier, secret)) == 0:
			err = deleteExactly(ctx, deployer, &earlier)
		default:
			err = edit.Object(ctx, deployer, &earlier, func() {
				delete(earlier.Annotations, HoldAnnotation)
				delete(earlier.Annotations, inputsAnnotation)
			})
		}
		if err != nil {
			return err
		}
	}
	if err := deployer.Create(ctx, saved); err != nil {
		return fmt.Errorf("creating Secret %s, which guards the restored %s: %w", saved.Name, r.Name, err)
	}
	return nil
}

func (r Restored) copy() *corev1.Secret {
	saved := &corev1.Secret{Data: map[string][]byte{}, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.Namespace, Name: CopyName(r.Name, r.Occasion), Labels: map[string]string{CopyLabel: r.Release},
		Annotations: map[string]string{
			OriginalAnnotation: r.Name, inputsAnnotation: cmp.Or(r.Inputs, nextInputs), checkedAnnotation: string(r.Newest.UID),
			restoredAnnotation: "true",
		},
	}}
	maps.Copy(saved.Data, r.Data)
	if r.Inputs != "" {
		// Helm's record has other data, which a rollback would bring back.
		saved.Annotations[regeneratedAnnotation] = "true"
	}
	if len(r.Changed.Removed)+len(r.Changed.Added) > 0 {
		// Lists of strings always encode.
		saved.Data[changedValuesKey], _ = json.Marshal(r.Changed)
	}
	return saved
}

// takeChangedValues removes them from a copy's data, in memory. A note that someone has damaged explains nothing.
func takeChangedValues(saved *corev1.Secret) (changed ChangedValues) {
	_ = json.Unmarshal(saved.Data[changedValuesKey], &changed)
	delete(saved.Data, changedValuesKey)
	return changed
}

// AwaitsHelm reports whether a copy has yet to be compared with what Helm deploys next.
func AwaitsHelm(saved metav1.Object) bool {
	return IsCopy(saved) && saved.GetAnnotations()[inputsAnnotation] == nextInputs
}

// Settle follows a run of Flux that a restore's copies have waited for, and reports whether none waits any more.
// If Helm has made no new revision, they take the inputs of the present one. Otherwise the instance controller sees to them.
func (r Restored) Settle(ctx context.Context, deployer client.Client) (isSettled bool, err error) {
	copies, err := r.listCopies(ctx, deployer)
	for _, saved := range copies {
		switch {
		case !AwaitsHelm(&saved):
		case saved.Annotations[checkedAnnotation] != string(r.Newest.UID):
			return false, nil
		default:
			err = errors.Join(err, edit.Object(ctx, deployer, &saved, func() {
				saved.Annotations[inputsAnnotation], saved.Annotations[regeneratedAnnotation] = r.Inputs, "true"
			}))
		}
	}
	return err == nil, err
}

func (r Restored) listCopies(ctx context.Context, reader client.Reader) ([]corev1.Secret, error) {
	var copies corev1.SecretList
	if err := reader.List(ctx, &copies, client.InNamespace(r.Namespace), client.MatchingLabels{CopyLabel: r.Release}); err != nil {
		return nil, fmt.Errorf("listing the copies of Secrets: %w", err)
	}
	return copies.Items, nil
}

// MarkRestored makes a Secret that is created from a backup the release's, and takes away what was noted for another install.
func MarkRestored(secret *metav1.ObjectMeta, release string) {
	metav1.SetMetaDataAnnotation(secret, secretOfAnnotation, release)
	delete(secret.Annotations, inputsAnnotation)
	if secret.Annotations[provisionalAnnotation] != "" {
		// That policy was ProtectSecret's, and would now pass for the chart's.
		delete(secret.Annotations, helmstore.ResourcePolicyAnnotation)
		delete(secret.Annotations, provisionalAnnotation)
	}
}
