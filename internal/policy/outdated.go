package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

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
	return mark != "" && mark == RestoreMark(instance)
}

// Origin says which instance, with which spec, a HelmRelease was last written from.
type Origin struct {
	UID        types.UID `json:"uid"`
	Created    time.Time `json:"created"`
	Generation int64     `json:"generation"`
	// Spec is a digest. It tells two specs of one generation apart, since a restored store counts them again.
	Spec string `json:"spec"`
}

// OriginOf returns the Origin that an instance gives its HelmRelease.
func OriginOf(instance *appsv1alpha1.ApplicationInstance) Origin {
	return Origin{instance.UID, instance.CreationTimestamp.UTC(), instance.Generation, specDigest("", instance.Spec)}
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
	return o.Generation >= other.Generation && o.Spec != other.Spec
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
