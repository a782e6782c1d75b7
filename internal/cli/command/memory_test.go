package command

import (
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestChildrenGetRoom(t *testing.T) {
	for container, want := range map[uint64]uint64{1792: 1024, 512: 256} {
		if got, err := leavingRoom(memlimit.Limit(container), 768)(); got != want || err != nil {
			t.Errorf("of %d, got %d, %v, want %d", container, got, err, want)
		}
	}
}
