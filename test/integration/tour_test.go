package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/manual"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// varying is what differs between two runs: times, and the widths of columns.
var varying = regexp.MustCompile(`\b\d+[ms](\d+s)?\b|\s+`)

// Each command of the tour must end as it does there, and print each line that is shown.
func TestTour(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	harness.Must(t, env.WriteEnv())
	pages, err := manual.Pages()
	harness.Must(t, err)
	transcript := strings.Join(manual.Blocks(pages["docs/tour.md"], "console"), "")
	steps := strings.Split("\n"+transcript, "\n$ ")[1:]
	if len(steps) < 10 {
		t.Fatalf("the tour has only %d commands", len(steps))
	}
	for _, step := range steps {
		command, shown, _ := strings.Cut(step, "\n")
		result := env.Run(t, process.Command{Path: "sh", Args: []string{"-c", `. "$0" && ` + command + " 2>&1", env.Path("env")}})
		if fails := strings.Contains("\n"+strings.ToLower(shown), "\nerror"); fails != (result.Err != nil) {
			t.Fatalf("%s: %v\n%s", command, result.Err, result.Stdout)
		}
		for line := range strings.Lines(shown) {
			for part := range strings.SplitSeq(line, "[...]") {
				if !strings.Contains(varying.ReplaceAllString(result.Stdout, ""), varying.ReplaceAllString(part, "")) {
					t.Errorf("%s didn't print %q, but:\n%s", command, part, result.Stdout)
				}
			}
		}
	}
}
