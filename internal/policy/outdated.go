package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// A store that is restored from a snapshot holds instances that may be older than their releases.
const (
	// StoreRestoredAnnotation marks such an instance with its RestoreMark. A person sets it to Accepted.
	StoreRestoredAnnotation = "apps.vworkspace.io/store-restored"
	// Accepted has a marked instance deployed as it is.
	Accepted = "accepted"

	// OriginAnnotation, on a HelmRelease, holds its Origin.
	OriginAnnotation = "apps.vworkspace.io/origin"
	// DefaultsAnnotation, on a HelmRelease, holds its instance's status.catalogValues.defaults, for an instance that takes it over.
	DefaultsAnnotation = "apps.vworkspace.io/defaults"
	// OrphanedAnnotation is on a HelmRelease that is meant to have no instance. The controller sets it to the deleted instance's UID.
	OrphanedAnnotation = "apps.vworkspace.io/orphaned"
)

// RestoreMark stands for an instance and for what it deploys. The fields that a person sets
// without a look at the rest are left out, so that suspending a marked instance doesn't accept it.
func RestoreMark(instance *appsv1alpha1.ApplicationInstance) string {
	spec := instance.Spec
	spec.Suspend, spec.Stopped, spec.DeletionPolicy, spec.DeletionProtection, spec.RestoreFrom = false, false, "", false, nil
	return specDigest(instance.UID, spec)
}

// IsMarkedRestored reports whether an instance is from a snapshot, and has been neither applied nor accepted since.
func IsMarkedRestored(instance *appsv1alpha1.ApplicationInstance) bool {
	mark := instance.Annotations[StoreRestoredAnnotation]
	if instance.Status.HeldEdit != nil {
		// An edit that is held decides nothing: Flux would be given the snapshot's inputs meanwhile.
		return mark != "" && mark != Accepted
	}
	return mark != "" && mark == RestoreMark(instance)
}

// Origin says which instance, with which spec, a HelmRelease was last written from.
type Origin struct {
	UID        types.UID `json:"uid"`
	Created    time.Time `json:"created"`
	Generation int64     `json:"generation"`
	// Spec is a digest. It tells two specs of one generation apart, since a restored store counts them again.
	Spec string `json:"spec"`
	// Released is a digest of the inputs that took the place of the spec's, if an edit was held.
	Released string `json:"released,omitempty"`
}

// OriginOf returns the Origin that an instance gives its HelmRelease. It takes the stored instance, and not what Released makes of it.
func OriginOf(instance *appsv1alpha1.ApplicationInstance) Origin {
	origin := Origin{
		UID: instance.UID, Created: instance.CreationTimestamp.UTC(), Generation: instance.Generation, Spec: specDigest("", instance.Spec),
	}
	if held := instance.Status.HeldEdit; held != nil {
		origin.Released = InputsDigest(held.Released)
	}
	return origin
}

// WasGivenSpec reports whether a HelmRelease was last written from an instance's very spec, with no edit held.
func WasGivenSpec(release metav1.Object, instance *appsv1alpha1.ApplicationInstance) bool {
	recorded, isRecorded := RecordedOrigin(release)
	return isRecorded && recorded.Released == "" && recorded.Spec == specDigest("", instance.Spec)
}

// RecordedDefaults returns the catalog's defaults that a HelmRelease was written with, or nil.
func RecordedDefaults(release metav1.Object) *runtime.RawExtension {
	// What doesn't decode was not written by the controller.
	defaults, _ := freeform.Decode(&runtime.RawExtension{Raw: []byte(release.GetAnnotations()[DefaultsAnnotation])})
	return encodeUnlessEmpty(defaults)
}

// RecordedOrigin returns a HelmRelease's Origin. One that an earlier release of ours wrote has none.
func RecordedOrigin(release metav1.Object) (origin Origin, found bool) {
	err := json.Unmarshal([]byte(release.GetAnnotations()[OriginAnnotation]), &origin)
	return origin, err == nil && origin.Spec != ""
}

// String is the annotation's value.
func (o Origin) String() string {
	text, err := json.Marshal(o)
	utilruntime.Must(err)
	return string(text)
}

// Supersedes reports whether this Origin can only have come after the other. An instance
// is never superseded by its own release, unless the store has gone back in time.
func (o Origin) Supersedes(other Origin) bool {
	if o.UID != other.UID {
		return o.Created.After(other.Created)
	}
	hasEndedHold := o.Released == "" && other.Released != ""
	return o.Generation >= other.Generation && (o.Spec != other.Spec || hasEndedHold)
}

func specDigest(salt types.UID, spec appsv1alpha1.ApplicationInstanceSpec) string {
	sum := sha256.New()
	sum.Write([]byte(salt))
	// Only inline values that aren't JSON could fail, and none are stored.
	_ = json.NewEncoder(sum).Encode(spec)
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// ClaimedReleases holds the namespace and name of each HelmRelease that an instance asks for.
type ClaimedReleases map[types.NamespacedName]bool

// ReleasesOf returns the instances' ClaimedReleases.
func ReleasesOf(instances []appsv1alpha1.ApplicationInstance) ClaimedReleases {
	claimed := ClaimedReleases{}
	for i := range instances {
		if release := instances[i].Spec.Release; release != nil {
			claimed[types.NamespacedName{Namespace: instances[i].Namespace, Name: release.Name}] = true
		}
	}
	return claimed
}

// LacksInstance reports whether a HelmRelease is one of ours whose instance is missing, and not on purpose.
func (c ClaimedReleases) LacksInstance(release metav1.Object) bool {
	isOurs := release.GetLabels()[appsv1alpha1.InstanceLabel] != ""
	isMeant := release.GetDeletionTimestamp() != nil || release.GetAnnotations()[OrphanedAnnotation] != ""
	return isOurs && !isMeant && !c[types.NamespacedName{Namespace: release.GetNamespace(), Name: release.GetName()}]
}
