package operation

import (
	"context"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
)

// recordingEngine admits everything, and notes what it was asked.
type recordingEngine struct {
	engines.Engine
	asked *[]engines.Request
}

func (e recordingEngine) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	*e.asked = append(*e.asked, request)
	return engines.Admission{}, nil
}

func TestEngineIsToldHowLongVolumesAreRetained(t *testing.T) {
	const (
		forEver   = `{name: ever, allowedOperationTemplates: ["*"]}`
		forADay   = `{name: day, allowedOperationTemplates: ["*"], retainVolumesFor: 24h}`
		elsewhere = `{name: other, namespaceSelector: {matchLabels: {tier: other}}, retainVolumesFor: 1h}`
	)
	var asked []engines.Request
	var recording []engines.Engine
	for _, engine := range all.Engines(engines.Options{VeleroNamespace: "velero"}) {
		recording = append(recording, recordingEngine{engine, &asked})
	}
	builtIns, err := templates.NewCatalog(recording)
	if err != nil {
		t.Fatal(err)
	}
	for policies, want := range map[string]time.Duration{
		"": 0, forADay: 24 * time.Hour, elsewhere + "," + forADay: 24 * time.Hour, forEver + "," + forADay: 0,
	} {
		r := newRig(t)
		r.pipeline.Catalog = builtIns
		r.addCluster(`{namespacePolicies: [` + policies + `]}`)
		if _, err := r.pipeline.Admit(t.Context(), Request{Operation: r.operation(), Caller: &user.DefaultInfo{Name: "ann"}}); err != nil {
			t.Fatal(err)
		}
		wantEqual(t, "retention under ["+policies+"]", asked[len(asked)-1].RetainVolumesFor, want)
	}
}
