package applicationinstance

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestAMistypedKeyIsQuotedUnlessItMayBeFromASecret(t *testing.T) {
	const payload = `{"chart":{"values":{"message":"","replicas":1,"auth":{"password":""}}},` +
		`"config":{"mesage":"","replicaz":2,"auth":{"pasword":""}}}`
	for _, hasSecretValues := range []bool{false, true} {
		secret := helmSecret(1, helmstore.Deployed)
		secret.Data["release"] = base64.StdEncoding.AppendEncode(nil, []byte(payload))
		b := newApplicationBench(t, secret)
		warn := func(p *pass, _ context.Context) error {
			if hasSecretValues {
				p.release.Labels = nil
			}
			p.instance.Spec.Values = &appsv1alpha1.ValuesSpec{Inline: &runtime.RawExtension{Raw: []byte(`{"mesage":""}`)}}
			p.instance.Spec.SecretValues = []appsv1alpha1.SecretValue{{TargetPath: "auth.pasword"}}
			p.warnOfUnknownValues()
			p.setWarning()
			return nil
		}
		first := b.step(0, warn)
		warning := meta.FindStatusCondition(first.status.Conditions, appsv1alpha1.ConditionWarning)
		if warning == nil || warning.Reason != appsv1alpha1.ReasonUnknownValue ||
			strings.Contains(warning.Message, "replicaz") == hasSecretValues {
			t.Fatalf("with values from a Secret: %t, got %+v", hasSecretValues, warning)
		}
		for _, want := range []string{"value mesage", "value auth.pasword", "did you mean replicas?"} {
			if !strings.Contains(warning.Message, want) {
				t.Errorf("%q lacks %q", warning.Message, want)
			}
		}
		// A restart forgets all that was read.
		b.memory.notes = nil
		if again := b.step(0, warn); again.instance.ResourceVersion != first.instance.ResourceVersion {
			t.Error("the status was written again")
		}
	}
}
