package node

import (
	"fmt"
	"strings"
	"testing"
)

func TestChooseAddOns(t *testing.T) {
	for _, tc := range []struct {
		name    string
		env     map[string]string
		want    string
		wantErr string
	}{
		{name: "all by default", want: "argo csi velero volsync"},
		{name: "one off", env: map[string]string{"NODE_VELERO": "0", "NODE_ARGO": "1"}, want: "argo csi volsync"},
		{name: "no volumes, no backups", env: map[string]string{"NODE_CSI": "0"}, want: "argo"},
		{name: "contradiction", env: map[string]string{"NODE_CSI": "0", "NODE_VOLSYNC": "1"}, wantErr: "NODE_VOLSYNC=1 needs volumes"},
		{name: "unknown value", env: map[string]string{"NODE_ARGO": "no"}, wantErr: `NODE_ARGO is "no"`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			addOns, err := chooseAddOns(func(name string) string { return tc.env[name] })
			if (err != nil) != (tc.wantErr != "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) {
				t.Fatalf("got error %v, want %q", err, tc.wantErr)
			}
			var names []string
			for _, a := range addOns {
				names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", a), "*node."))
			}
			if got := strings.Join(names, " "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
