package validation

import (
	"testing"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestRetentionShape(t *testing.T) {
	const backup, retain = opsv1alpha1.TypeBackup, opsv1alpha1.DeletionPolicyRetain
	for _, c := range []struct {
		retention     opsv1alpha1.Retention
		operationType opsv1alpha1.OperationType
		deletion      opsv1alpha1.DeletionPolicy
		wrongField    string
	}{
		{opsv1alpha1.Retention{Daily: 1000, Yearly: 50}, backup, retain, ""},
		{opsv1alpha1.Retention{}, backup, retain, "spec.retention"},
		{opsv1alpha1.Retention{Last: 1}, opsv1alpha1.TypeUpgrade, retain, "spec.retention"},
		{opsv1alpha1.Retention{Last: 1, Weekly: -1}, backup, retain, "spec.retention.weekly"},
		{opsv1alpha1.Retention{Hourly: 1001}, backup, retain, "spec.retention.hourly"},
		{opsv1alpha1.Retention{Yearly: 51}, backup, retain, "spec.retention.yearly"},
		{opsv1alpha1.Retention{Last: 1}, backup, opsv1alpha1.DeletionPolicyDelete, "spec.operation.deletionPolicy"},
	} {
		var got string
		for _, err := range validateRetention(&c.retention, c.operationType, c.deletion) {
			got += err.Field
		}
		if got != c.wrongField {
			t.Errorf("%+v: the wrong fields are %q", c, got)
		}
	}
}
