package workloads

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// stoppedFromAnnotation holds the Setting that Stop took away. It changes in the same
// write as the setting, so no crash and no loss of our store can part the two.
const stoppedFromAnnotation = "apps.vworkspace.io/stopped-from"

// Stop changes an object so that it runs no Pod. One that something has started since
// an earlier Stop keeps the setting that was noted then.
func Stop(object client.Object) {
	setting := SettingOf(object)
	if setting.Replicas == 0 {
		return
	}
	if !WasStopped(object) {
		noted, err := json.Marshal(setting)
		utilruntime.Must(err)
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{stoppedFromAnnotation: string(noted)}))
	}
	Setting{}.ApplyTo(object)
}

// WasStopped reports whether Stop has changed an object, and Start has not.
func WasStopped(object client.Object) bool {
	_, noted := object.GetAnnotations()[stoppedFromAnnotation]
	return noted
}

// Start undoes Stop. An object that something else has started keeps its number of replicas.
func Start(object client.Object) {
	if !WasStopped(object) {
		return
	}
	var setting Setting
	if json.Unmarshal([]byte(object.GetAnnotations()[stoppedFromAnnotation]), &setting) != nil || setting.Replicas < 1 {
		// Someone has edited the note. One replica is better than an application that stays down.
		setting = Setting{Replicas: 1}
	}
	if present := SettingOf(object); present.Replicas > 0 {
		setting.Replicas = present.Replicas
	}
	setting.ApplyTo(object)
	delete(object.GetAnnotations(), stoppedFromAnnotation)
}
