package velero

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// password is a Secret of the release, which holds "hunter2".
var password = `{apiVersion: v1, kind: Secret, metadata: {name: password, labels: {` + ct.Release("app") + `},
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: tenant}}, data: {word: aHVudGVyMg==}}`

func partsOf(w *ct.World, backup *ct.Operation) []corev1.Secret {
	w.T.Helper()
	parts, err := listParts(w.T.Context(), w.Client, ct.Namespace, backup.Operation.UID)
	w.Must(err)
	return parts
}

func descriptionIn(w *ct.World, backup *ct.Operation) *bundle.Description {
	w.T.Helper()
	object, err := find[backupObject](w.T.Context(), installed, w.Client, backupKind, backup.ObjectName())
	w.Must(err)
	description, err := descriptionOf(object)
	w.Must(err)
	if description == nil {
		w.T.Fatal("the Backup has no Description")
	}
	return description
}

func wantPassword(w *ct.World, captured *bundle.Captured) {
	w.T.Helper()
	opened, err := captured.Open()
	w.Must(err)
	if secret := opened.Find(bundle.KindSecret, "password"); secret == nil || string(secret.Data["word"]) != "hunter2" {
		w.T.Errorf("the bundle holds %v", opened.Objects)
	}
}

func TestBackupCarriesTheBundle(t *testing.T) {
	for _, scope := range []string{scopeNamespace, scopeApplication} {
		t.Run(scope, func(t *testing.T) {
			// The unbound claim gives even a Backup of the namespace selectors.
			w := newWorld(t, data, password, ct.PendingClaim("new", ""))
			nightly, object := begun(w, "nightly", "scope: "+scope)
			parts := partsOf(w, nightly)
			captured, err := descriptionIn(w, nightly).Assemble(parts)
			w.Must(err)
			wantPassword(w, &captured)
			if !matchesAny(object.Spec.OrLabelSelectors, &parts[0]) {
				t.Errorf("no selector matches the part: %v", object.Spec.OrLabelSelectors)
			}
			w.Patch(withStatus(nightly, "phase: InProgress"))
			if nightly.Observe(); len(partsOf(w, nightly)) == 0 {
				t.Fatal("the parts went while Velero was reading")
			}
			w.Patch(withStatus(nightly, "phase: WaitingForPluginOperations"))
			if nightly.Observe(); len(partsOf(w, nightly)) > 0 {
				t.Error("the parts stay while the volumes are copied")
			}
			// As after a crash that lost the note of the first.
			if nightly.Start(); len(partsOf(w, nightly)) > 0 {
				t.Error("a second Start made parts that the Backup doesn't hold")
			}
			w.Patch(withStatus(nightly, oneSnapshot))
			result := nightly.Observe()
			w.Want(result, "Succeeded/VeleroBackupSucceeded")
			if strings.Contains(result.Message, "only volumes") || !descriptionIn(w, nightly).HoldsApplication() {
				t.Errorf("it has lost the application: %s", result.Message)
			}
		})
	}
}

func TestPartsGoHoweverTheBackupEnds(t *testing.T) {
	for name, end := range map[string]func(*ct.World, *ct.Operation){
		"failed":     func(w *ct.World, o *ct.Operation) { w.Patch(withStatus(o, "phase: Failed")); o.Observe() },
		"refused":    func(w *ct.World, o *ct.Operation) { w.Patch(withStatus(o, "phase: FailedValidation")); o.Observe() },
		"vanished":   func(w *ct.World, o *ct.Operation) { w.Remove(withStatus(o, "")); o.Observe() },
		"cancelled":  func(_ *ct.World, o *ct.Operation) { o.Stop(); o.Stop() },
		"cleaned up": func(_ *ct.World, o *ct.Operation) { o.Cleanup() },
		"a repeated Start fails": func(w *ct.World, o *ct.Operation) {
			w.Remove(withStatus(o, ""))
			w.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {hostPath: {path: /mnt}}}`)
			w.Want(o.Start(), "Failed/VolumeNotSupported")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, data, password)
			nightly, _ := begun(w, "nightly", "")
			before := len(partsOf(w, nightly))
			if end(w, nightly); before == 0 || len(partsOf(w, nightly)) > 0 {
				t.Errorf("%d parts before, %d after", before, len(partsOf(w, nightly)))
			}
		})
	}
}

func TestBackupSaysWhenItHoldsOnlyVolumes(t *testing.T) {
	forbidden := func(why string) error { return apierrors.NewForbidden(schema.GroupResource{}, "part", errors.New(why)) }
	remove := func(w *ct.World, part *corev1.Secret) { w.Must(w.Client.Delete(w.T.Context(), part)) }
	tests := []struct {
		name, parameters string
		refusal          error
		meanwhile        func(*ct.World, *corev1.Secret)
		want             string
	}{
		{name: "excluded", parameters: "excludedResources: [Secret]", want: "the filters leave Secrets out"},
		{name: "not included", parameters: "includedResources: [pvc]", want: "the filters leave Secrets out"},
		{name: "a quota", refusal: forbidden("exceeded quota: few"), want: "exceeded quota: few"},
		{name: "a webhook that quotes", refusal: forbidden("hunter2 is weak"), want: "namespace tenant refused a Secret"},
		{name: "deleted", meanwhile: remove, want: partsLostCaveat},
		{name: "deleted and put back", want: partsLostCaveat, meanwhile: func(w *ct.World, part *corev1.Secret) {
			remove(w, part)
			part.UID, part.ResourceVersion = "", ""
			w.Must(w.Client.Create(w.T.Context(), part))
		}},
		{name: "labelled out", want: partsLostCaveat, meanwhile: func(w *ct.World, part *corev1.Secret) {
			w.Must(setLabels(w.T.Context(), w.Client, part, map[string]string{opsv1alpha1.ExcludeFromBackupLabel: "true"}))
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, data, password)
			nightly := w.Operation("nightly", typeBackup, test.parameters)
			if test.refusal != nil {
				nightly.RefuseSecrets(test.refusal)
			}
			w.Want(nightly.Begin(), "Running/VeleroBackupQueued")
			if test.meanwhile != nil {
				test.meanwhile(w, &partsOf(w, nightly)[0])
			}
			w.Patch(withStatus(nightly, oneSnapshot))
			// The second is as after a crash, when the parts are gone.
			for range 2 {
				result := nightly.Observe()
				w.Want(result, "Succeeded/VeleroBackupSucceeded: "+test.want)
				if strings.Count(result.Message, "holds only volumes") != 1 || strings.Contains(result.Message, "hunter2") {
					t.Errorf("message = %s", result.Message)
				}
			}
			if descriptionIn(w, nightly).HoldsApplication() || len(partsOf(w, nightly)) > 0 {
				t.Error("the Backup still promises the application, or a part is left")
			}
		})
	}
}

func TestDescriptionLeavesRoomInTheAnnotations(t *testing.T) {
	w := newWorld(t, data, password)
	nightly, object := begun(w, "nightly", "")
	whole, err := descriptionIn(w, nightly).Encode()
	w.Must(err)
	removeAll := func() { _, err := removeParts(t.Context(), nightly.Run); w.Must(err) }
	room := apivalidation.TotalAnnotationSizeLimitB - annotationsReserve
	for free, wantsApplication := range map[int]bool{len(whole): true, len(whole) - 1: false, 0: false} {
		removeAll()
		object.Annotations = map[string]string{"": strings.Repeat("x", room-free)}
		w.Must(carry(t.Context(), nightly.Run, &selection{}, object))
		description, err := bundle.DecodeDescription(object.Annotations[bundle.DescriptionAnnotation])
		w.Must(err)
		hasCaveat, hasParts := object.Annotations[caveatsAnnotation] == noRoomCaveat, len(partsOf(w, nightly)) > 0
		if description.HoldsApplication() != wantsApplication || hasCaveat == wantsApplication || hasParts != wantsApplication {
			t.Errorf("with %d bytes free: application %t, caveat %t, parts %t", free, description.HoldsApplication(), hasCaveat, hasParts)
		}
	}
}

func TestPlainRestoreBringsNoPartBack(t *testing.T) {
	for _, scope := range []string{scopeNamespace, scopeApplication} {
		w := newWorld(t, password)
		nightly, _ := begun(w, "nightly", "")
		w.Patch(withStatus(nightly, "phase: Completed"))
		back := w.Operation("back", typeRestore, fmt.Sprintf("fromOperation: nightly, scope: %s", scope))
		w.Want(back.Begin(), "Running/VeleroRestoreQueued")
		object, err := find[restoreObject](t.Context(), installed, w.Client, restoreKind, back.ObjectName())
		w.Must(err)
		if len(partsOf(w, nightly)) == 0 {
			t.Fatal("there is no part to select")
		}
		wantSelected(w, object.Spec.OrLabelSelectors, "Secret", "password")
	}
}
