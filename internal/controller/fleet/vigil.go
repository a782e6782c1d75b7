package fleet

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// vigil remembers the moments between two surveys in which a watched instance was not Healthy.
type vigil struct {
	mutex sync.Mutex
	// lapses has a key for each watched instance. Its value is the instance at its worst, or nil.
	lapses map[types.UID]*appsv1alpha1.ApplicationInstance
}

func isIll(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Status.Health == appsv1alpha1.HealthDegraded || instance.Status.Health == appsv1alpha1.HealthDown
}

// watch replaces the set of watched instances.
func (v *vigil) watch(uids []types.UID) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	lapses := make(map[types.UID]*appsv1alpha1.ApplicationInstance, len(uids))
	for _, uid := range uids {
		lapses[uid] = v.lapses[uid]
	}
	v.lapses = lapses
}

func (v *vigil) note(instance *appsv1alpha1.ApplicationInstance) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	worst, isWatched := v.lapses[instance.UID]
	if isWatched && instance.Status.Health != appsv1alpha1.HealthHealthy && (worst == nil || isIll(instance)) {
		v.lapses[instance.UID] = instance
	}
}

// take returns an instance's lapse, or nil, and forgets it.
func (v *vigil) take(uid types.UID) *appsv1alpha1.ApplicationInstance {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	lapse := v.lapses[uid]
	if lapse != nil {
		v.lapses[uid] = nil
	}
	return lapse
}
