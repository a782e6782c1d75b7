// Package surface holds what other programs can depend on to a recorded baseline.
package surface

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// recordVariable has Check add what is new to the baseline.
const recordVariable = "RECORD_SURFACE"

// Surface is a set of lines under headings. Each line is one thing that must stay as it is.
type Surface map[string]sets.Set[string]

// Add adds a line.
func (s Surface) Add(heading, format string, args ...any) {
	if s[heading] == nil {
		s[heading] = sets.New[string]()
	}
	s[heading].Insert(strings.TrimSpace(fmt.Sprintf(format, args...)))
}

// without returns what other lacks.
func (s Surface) without(other Surface) Surface {
	rest := Surface{}
	for heading, lines := range s {
		if left := lines.Difference(other[heading]); left.Len() > 0 {
			rest[heading] = left
		}
	}
	return rest
}

func (s Surface) String() string {
	var text strings.Builder
	for _, heading := range slices.Sorted(maps.Keys(s)) {
		text.WriteString(heading + "\n\t" + strings.Join(sets.List(s[heading]), "\n\t") + "\n")
	}
	return text.String()
}

func parse(text string) Surface {
	s, heading := Surface{}, ""
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "\t") {
			s.Add(heading, "%s", line)
		} else {
			heading = strings.TrimSpace(line)
		}
	}
	return s
}

// Check fails the test if a line of the named baseline is gone. Recording never drops one.
func (s Surface) Check(t *testing.T, name string) {
	t.Helper()
	root, err := tools.Root()
	if err != nil {
		t.Fatal(err)
	}
	path, recording := filepath.Join(root, "test", "surface", "testdata", name+".txt"), os.Getenv(recordVariable) != ""
	text, err := os.ReadFile(path)
	if err != nil && (!recording || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	recorded := parse(string(text))
	gone, added := recorded.without(s), s.without(recorded)
	switch {
	case len(gone) > 0:
		t.Errorf("programs may depend on what %s records; see docs/compatibility.md.\nRemoved or changed:\n%s\nNew:\n%s", path, gone, added)
	case recording:
		if err := os.WriteFile(path, []byte(s.String()), 0o644); err != nil {
			t.Error(err)
		}
	case len(added) > 0:
		t.Logf("make record-surface would add:\n%s", added)
	}
}

// Of returns a command's subcommands and flags.
func Of(command *cobra.Command) Surface {
	s := Surface{}
	heading := command.CommandPath()
	for _, name := range append([]string{command.Name()}, command.Aliases...) {
		s.Add(heading, "runs as %s", name)
	}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		value := flag.DefValue
		if flag.Name == "cache-dir" {
			value = "under the home folder"
		}
		s.Add(heading, "--%s %s %s", flag.Name, flag.Value.Type(), value)
		if flag.Shorthand != "" {
			s.Add(heading, "-%s is --%s", flag.Shorthand, flag.Name)
		}
	})
	for _, sub := range command.Commands() {
		maps.Copy(s, Of(sub))
	}
	return s
}
