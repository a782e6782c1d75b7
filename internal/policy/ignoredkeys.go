package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ReconcileAnnotation paused an instance under the CRD-based operator, with the value "disabled".
const ReconcileAnnotation = "apps.vworkspace.io/reconcile"

// replacements says what to do instead of each key of the CRD-based operator that we don't read.
var replacements = map[string]string{
	ReconcileAnnotation:                    "to pause an instance, set its spec.suspend to true",
	"ops.vworkspace.io/quiesce":            "to pause writes during a backup, give the Backup the parameter quiesce, or the CatalogEntry spec.hooks",
	"ops.vworkspace.io/rotate-credentials": "this server connects to no control plane and has no credentials to rotate, so remove it",
}

var (
	commonLabels    = []string{appsv1alpha1.ManagedByLabel, appsv1alpha1.ClusterIDLabel, appsv1alpha1.InstanceLabel}
	operationLabels = []string{
		opsv1alpha1.OperationLabel, opsv1alpha1.ParentOperationLabel, opsv1alpha1.ScheduleLabel, opsv1alpha1.RestoreFromLabel,
		opsv1alpha1.EditLabel,
	}
	// instanceAnnotations has one for each type of Operation, and the two others that the snapshot and volsync engines accept.
	instanceAnnotations = []string{
		appsv1alpha1.RetryAnnotation, appsv1alpha1.AdoptAnnotation, StoreRestoredAnnotation, FailedVersionsAnnotation,
		opsv1alpha1.TypeBackup.CapabilityAnnotation(), opsv1alpha1.TypeRestore.CapabilityAnnotation(),
		opsv1alpha1.TypeUpgrade.CapabilityAnnotation(), opsv1alpha1.TypeMigration.CapabilityAnnotation(),
		opsv1alpha1.TypeRunCommand.CapabilityAnnotation(), opsv1alpha1.TypeRunbook.CapabilityAnnotation(),
		"ops.vworkspace.io/snapshot", "ops.vworkspace.io/replicate",
	}
)

// IgnoredKeys finds the labels and annotations that look like instructions to us, and that we don't read on this kind of object.
// Those of the CRD-based operator have the reason IgnoredAnnotation, and others none.
func IgnoredKeys(object metav1.Object) []Finding {
	labels, annotations := commonLabels, []string(nil)
	switch object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		annotations = instanceAnnotations
	case *opsv1alpha1.Operation:
		labels, annotations = slices.Concat(labels, operationLabels), []string{opsv1alpha1.ScheduledAtAnnotation, opsv1alpha1.ImportedAnnotation}
	case *opsv1alpha1.OperationSchedule:
		annotations = []string{opsv1alpha1.RenewAnnotation, opsv1alpha1.RetentionHeldAnnotation}
	case *opsv1alpha1.FleetOperation:
		annotations = []string{opsv1alpha1.RetentionHeldAnnotation}
	}
	return slices.Concat(
		ignoredAmong(object.GetLabels(), "labels", labels, "an annotation", annotations),
		ignoredAmong(object.GetAnnotations(), "annotations", annotations, "a label", labels),
	)
}

// ignoredAmong checks the labels, or the annotations. Other names the other of the two, and readAsOther has the keys that are read there.
func ignoredAmong(have map[string]string, part string, read []string, other string, readAsOther []string) []Finding {
	var findings []Finding
	for _, key := range slices.Sorted(maps.Keys(have)) {
		domain, name, _ := strings.Cut(key, "/")
		if !strings.HasSuffix("."+domain, ".vworkspace.io") || slices.Contains(read, key) {
			continue
		}
		finding := Finding{Field: field.NewPath("metadata", part).Key(key).String(), judged: have[key]}
		switch meant := nearestKey(name, read); {
		case replacements[key] != "":
			finding.Reason = appsv1alpha1.ReasonIgnoredAnnotation
			finding.Message = "belongs to the CRD-based operator, and is ignored; " + replacements[key]
		case key == opsv1alpha1.AllowedTypesAnnotation:
			finding.Message = "is ignored here; make it an annotation of the namespace"
		case slices.Contains(readAsOther, key):
			finding.Message = "is ignored here; make it " + other
		case meant != "":
			finding.Message = fmt.Sprintf("is ignored; did you mean %s?", meant)
		case domain == appsv1alpha1.GroupName || domain == opsv1alpha1.GroupName:
			finding.Message = "has no meaning on this kind, and is ignored; remove it"
		default:
			// A control plane keeps its own notes under our other domains.
			continue
		}
		findings = append(findings, finding)
	}
	return findings
}

// nearestKey compares the names after the slash, so it also finds the right name under the wrong domain.
func nearestKey(name string, keys []string) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		_, names[i], _ = strings.Cut(key, "/")
	}
	if i := slices.Index(names, nearest.Of(name, names)); i >= 0 {
		return keys[i]
	}
	return ""
}
