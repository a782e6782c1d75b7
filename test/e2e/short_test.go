package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
)

// go test passes when -run matches nothing, so a renamed test would leave CI without a word.
// This file has no build tag: it needs no node, and runs with the unit tests.
func TestShortSelectionIsComplete(t *testing.T) {
	selection, err := os.ReadFile("short.txt")
	if err != nil {
		t.Fatal(err)
	}
	declared := declaredTestNames(t)
	var covered []string
	for line := range strings.Lines(string(selection)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		if len(fields) != 2 {
			t.Fatalf("short.txt has the line %q, want a subject and a test's name", line)
		}
		covered = append(covered, fields[0])
		if !declared[fields[1]] {
			t.Errorf("short.txt names %s, which doesn't exist", fields[1])
		}
	}

	want := []string{"installation"}
	for _, engine := range all.Engines(engines.Options{}) {
		want = append(want, string(engine.Name()))
	}
	slices.Sort(covered)
	slices.Sort(want)
	if !slices.Equal(covered, want) {
		t.Errorf("short.txt covers %v, want each of %v once", covered, want)
	}
}

// declaredTestNames returns the names of this folder's tests, whatever their build tags.
// Any string literal inside a test counts as the name of a subtest.
func declaredTestNames(t *testing.T) map[string]bool {
	paths, err := filepath.Glob("*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || !strings.HasPrefix(function.Name.Name, "Test") {
				continue
			}
			names[function.Name.Name] = true
			for node := range ast.Preorder(function) {
				if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					// The parser has checked the quoting.
					text, _ := strconv.Unquote(literal.Value)
					names[function.Name.Name+"/"+strings.ReplaceAll(text, " ", "_")] = true
				}
			}
		}
	}
	return names
}
