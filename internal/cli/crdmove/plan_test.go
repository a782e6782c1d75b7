package crdmove

import (
	"strings"
	"testing"
)

func TestThePlanCountsInTheSingularAndThePlural(t *testing.T) {
	p := &plan{inventory: parse[inventory](t, "objects: [{kind: Cluster}, {kind: Operation}, {kind: Operation}]")}
	if want := "To move: 0 ApplicationInstances, 2 Operations, 1 Cluster.\n"; !strings.HasPrefix(p.String(), want) {
		t.Errorf("got %q, want it to begin with %q", p, want)
	}
}
