package engines

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type counter struct {
	Count int64 `json:"count"`
}

func (counter) Format() Format {
	return Format{Kind: "Counter", Version: 1}
}

func TestCheckpoint(t *testing.T) {
	const large = 1<<53 + 1
	encoded, err := EncodeCheckpoint(counter{large})
	if want := `{"count":9007199254740993,"kind":"Counter","version":1}`; err != nil || string(encoded.Raw) != want {
		t.Fatalf("got %s, %v, want %s", encoded.Raw, err, want)
	}
	for stored, wantErr := range map[string]string{
		string(encoded.Raw):              "",
		`{"count":9007199254740993}`:     "",
		`{"kind":"Counter","version":2}`: "is Counter version 2, and this controller reads Counter version 1",
		`{"kind":"Clock","version":1}`:   "is Clock version 1",
	} {
		run := Run{Operation: &opsv1alpha1.Operation{}}
		run.Operation.Status.Checkpoint = &runtime.RawExtension{Raw: []byte(stored)}
		var got counter
		switch err := run.Checkpoint(&got); {
		case wantErr == "" && (err != nil || got.Count != large):
			t.Errorf("%s: got %d, %v", stored, got.Count, err)
		case wantErr != "" && (err == nil || !strings.Contains(err.Error(), wantErr)):
			t.Errorf("%s: got %v, want %q", stored, err, wantErr)
		}
	}
}
