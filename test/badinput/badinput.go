// Package badinput holds small inputs that expand to large ones, and a cap on what refusing them may cost.
package badinput

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// WideAliases returns a YAML mapping of about 60 KB that is 100 MB with its aliases written out.
// The plain items between them satisfy the parser's own guard.
func WideAliases() string {
	return "{a: &a " + strings.Repeat("x", 50_000) + ", b: [" + strings.Repeat("*a,0,", 2000) + "]}"
}

// NestedAliases returns a YAML mapping in which each of 30 lists holds the one before it three times.
func NestedAliases() string {
	document := "{a0: &a0 [x]"
	for i := 1; i < 30; i++ {
		document += fmt.Sprintf(", a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]", i, i-1)
	}
	return document + "}"
}

// Dense returns a JSON object that holds a list of zeros, each of which costs a YAML parser hundreds of bytes.
func Dense(zeros int) string {
	return `{"a":[` + strings.Repeat("0,", zeros-1) + `0]}`
}

// Within fails the test if work allocates more than a number of MiB, freed or not. That bounds
// its memory, and stands for its time on any machine. It counts the whole process, so the test can't be parallel.
func Within(t *testing.T, mebibytes uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > mebibytes {
		t.Errorf("allocated %d MiB, want at most %d", used, mebibytes)
	}
}
