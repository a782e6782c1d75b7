package policy

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

// mayStart names those of some Operations that wait for nothing.
func mayStart(queue Queue, descriptions string) string {
	for description := range strings.SplitSeq(descriptions, ", ") {
		queue.Operations = append(queue.Operations, queued(description))
	}
	var names []string
	for _, op := range queue.Operations {
		if op.Status.Phase == "Pending" && len(queue.Waits(op, nil)) == 0 {
			names = append(names, op.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhoGoesAhead(t *testing.T) {
	for operations, want := range map[string]string{
		"a Backup scheduled, b Restore":                                "b",
		"a Backup fleet blocked=EngineBusy, b Restore":                 "b",
		"a Backup whole scheduled, b Restore on=other":                 "b",
		"a Backup, b Restore":                                          "a",
		"a Backup scheduled running, b Restore":                        "",
		"a Backup scheduled, b Restore unapproved":                     "a",
		"a Backup scheduled, b Upgrade":                                "a",
		"a Backup scheduled, b Upgrade, c Restore":                     "a",
		"a Upgrade fleet blocked=FleetPaused, b Restore":               "a b",
		"a Upgrade fleet blocked=FleetBusy, b Backup":                  "a b",
		"a Upgrade fleet blocked=ConflictingOperation, b Backup":       "a",
		"a Upgrade running, b Backup parent=a, c Restore, d Migration": "b",
	} {
		if got := mayStart(newQueue(), operations); got != want {
			t.Errorf("%s: %q may start, want %q", operations, got, want)
		}
	}
}

func TestWhoPassesAClosedWindow(t *testing.T) {
	for _, test := range []struct {
		operations  string
		urgentFleet types.UID
		want        string
	}{
		{"a Upgrade fleet", "", ""},
		{"a Upgrade fleet", "another", ""},
		{"a Upgrade", "fleet", ""},
		{"a Upgrade fleet", "fleet", "a"},
		{"a Upgrade urgent", "", "a"},
		{"a Upgrade rollback", "", "a"},
		{"a Runbook urgent running, b Upgrade parent=a", "", "b"},
	} {
		queue := newQueue("Upgrade")
		queue.UrgentFleet = test.urgentFleet
		if got := mayStart(queue, test.operations); got != test.want {
			t.Errorf("%+v: %q may start", test, got)
		}
	}
}
