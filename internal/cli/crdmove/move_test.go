package crdmove

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	kubefake "k8s.io/client-go/kubernetes/fake"
)

// A resumed move finds the last CRD still being deleted, and gone a moment later. A plan
// made then would see no HelmRelease, and have every instance loaded suspended.
func TestTheSavedPlanStandsOnceTheCRDsAreGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const definition = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition"
		live := parse[inventory](t, "definitions: [{"+definition+", metadata: {uid: a, deletionTimestamp: '2030-01-01T00:00:00Z'}}]")
		saved := parse[inventory](t, "{definitions: [{"+definition+", metadata: {uid: a}}], holds: {wiki: as planned}}")
		m := &mover{
			Options: Options{Dir: t.TempDir(), Wait: time.Minute, Out: io.Discard},
			kube:    kubefake.NewClientset(), dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()),
		}
		final, err := m.leave(t.Context(), live, saved)
		if err != nil || final.Holds["wiki"] != "as planned" {
			t.Errorf("got %+v, %v, want the saved inventory", final, err)
		}
	})
}
