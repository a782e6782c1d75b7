package templates

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxPatternBytes bounds the parse of a pattern, in which \pL alone takes 5 KB.
const maxPatternBytes = 4096

// patternSize is that of a regular expression with its repeats written out.
type patternSize struct {
	// nodes stand for the cost of compiling it, and steps for the most that matching one byte costs.
	nodes, steps int
}

// measurePattern leaves a malformed pattern for compiling to report.
func measurePattern(pattern string) (patternSize, error) {
	if len(pattern) > maxPatternBytes {
		return patternSize{}, fmt.Errorf("must have no pattern longer than %d bytes", maxPatternBytes)
	}
	if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
		return sizeOf(parsed), nil
	}
	return patternSize{}, nil
}

func sizeOf(expression *syntax.Regexp) patternSize {
	const classRunesPerNode = 64
	size := patternSize{nodes: 1 + len(expression.Rune)/classRunesPerNode, steps: 1}
	if expression.Op == syntax.OpLiteral {
		size = patternSize{nodes: len(expression.Rune), steps: len(expression.Rune)}
	}
	for _, part := range expression.Sub {
		each, times := sizeOf(part), max(1, expression.Min, expression.Max)
		size.nodes += each.nodes * times
		size.steps += each.steps * times
	}
	return size
}

type compiledPattern struct {
	*regexp.Regexp
	steps int
}

// compilePattern also serves the format "regex", under which the pattern is a requester's.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	size, err := measurePattern(pattern)
	if err != nil {
		return nil, err
	}
	if size.nodes > maxSchemaNodes {
		return nil, errTooManyNodes
	}
	compiled, err := regexp.Compile(pattern)
	return compiledPattern{compiled, size.steps}, err
}

// matchChecks is the cost of matching text against a pattern, if there is one.
func matchChecks(pattern jsonschema.Regexp, text string) int {
	const stepsPerCheck = 512
	compiled, _ := pattern.(compiledPattern)
	return compiled.steps * len(text) / stepsPerCheck
}

// wideRange finds the end of a range beyond ASCII, whose cases the parser may fold rune by rune.
var wideRange = regexp.MustCompile(`-([^\x00-\x7f]|\\x\{)`)

// compileChecks is the cost of finding out whether text is a pattern.
func compileChecks(text string) int {
	const nodesPerCheck, checksPerRange = 16, 500
	checks := checksPerRange * len(wideRange.FindAllStringIndex(text, maxChecks/checksPerRange+1))
	if checks > maxChecks {
		return checks
	}
	size, _ := measurePattern(text)
	return checks + min(size.nodes, maxSchemaNodes)/nodesPerCheck
}
