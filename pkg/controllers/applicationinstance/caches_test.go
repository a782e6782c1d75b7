package applicationinstance

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

// A streaming list passes each object through the transform twice.
func TestTransformsAreIdempotent(t *testing.T) {
	release := &helmv2.HelmRelease{Status: helmv2.HelmReleaseStatus{Conditions: []metav1.Condition{
		{Type: "Ready", Status: metav1.ConditionFalse, Message: `cannot get resource "nodes" in API group "" at the cluster scope`},
	}}}
	newCaches(router{}, false, func(options apiwatch.Options) client.Reader {
		object, _ := options.Object.DeepCopyObject().(client.Object)
		if _, ok := object.(*helmv2.HelmRelease); ok {
			object = release
		}
		object.SetLabels(map[string]string{"owner": "helm", "name": "web", "status": "deployed", contentLabel: "1", flux.OriginNameLabel: "web"})
		_, firstErr := options.Transform(object)
		once := object.DeepCopyObject()
		_, secondErr := options.Transform(object)
		if diff, err := cmp.Diff(once, object), errors.Join(firstErr, secondErr); diff != "" || err != nil {
			t.Errorf("a second transform changed a %T (%v):\n%s", object, err, diff)
		}
		return nil
	})
}

func TestCachedSecretsHoldNoData(t *testing.T) {
	secret := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name:          "values",
		Labels:        map[string]string{"name": "hunter2"},
		Annotations:   map[string]string{corev1.LastAppliedConfigAnnotation: "hunter2"},
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "hunter2"}},
	}}
	watched := 0
	newCaches(router{}, false, func(options apiwatch.Options) client.Reader {
		if _, full := options.Object.(*corev1.Secret); full {
			t.Error("whole Secrets are watched")
		}
		if options.Object.GetObjectKind().GroupVersionKind().Kind == secretKind {
			watched++
			cached, err := options.Transform(secret.DeepCopy())
			if text := fmt.Sprintf("%+v", cached); err != nil || strings.Contains(text, "hunter2") {
				t.Errorf("the cache would hold %s (%v)", text, err)
			}
		}
		return nil
	})
	if watched != 1 {
		t.Errorf("%d watches on Secrets, want 1", watched)
	}
}
