package policy

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestBelongsTo(t *testing.T) {
	founded := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		uid               types.UID
		created, imported time.Duration
		inherits          string
		want              bool
	}{
		"its own, whatever the clocks say":   {uid: "now", created: -time.Hour, want: true},
		"a former one's":                     {uid: "then", created: time.Hour},
		"inherited":                          {uid: "then", inherits: "other, then", want: true},
		"another's is inherited":             {uid: "then", inherits: "other,unknown"},
		"unstamped and younger":              {created: time.Second, want: true},
		"unstamped, by a clock a bit behind": {created: -time.Second, want: true},
		"unstamped and older":                {created: -time.Minute},
		"unstamped, from an earlier cluster": {created: -48 * time.Hour, want: true},
		"stamped, from an earlier cluster":   {uid: "then", created: -48 * time.Hour},
		"unstamped and inherited":            {created: -time.Minute, inherits: "unknown", want: true},
		"history that was imported here":     {created: -time.Hour, imported: time.Minute, want: true},
		"history that was imported before":   {created: -time.Hour, imported: -time.Minute},
	} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			UID: "now", CreationTimestamp: metav1.NewTime(founded), Annotations: map[string]string{InheritsAnnotation: tc.inherits},
		}}
		op := &opsv1alpha1.Operation{Status: opsv1alpha1.OperationStatus{NamespaceUID: tc.uid}}
		op.CreationTimestamp = metav1.NewTime(founded.Add(tc.created))
		if tc.imported != 0 {
			op.Annotations = map[string]string{opsv1alpha1.ImportedAnnotation: "then"}
			op.ManagedFields = []metav1.ManagedFieldsEntry{
				{Time: &metav1.Time{Time: founded.Add(time.Hour)}}, {Time: &metav1.Time{Time: founded.Add(tc.imported)}},
			}
		}
		system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(founded.Add(-24 * time.Hour))}}
		if got := BelongsTo(op, namespace, system); got != tc.want || BelongsTo(op, nil, system) {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
