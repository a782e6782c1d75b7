package chartref

import (
	"errors"

	"github.com/Masterminds/semver/v3"
)

// Range is one version or a SemVer range.
type Range struct {
	constraints semver.Constraints
}

// ParseRange parses a version, or a range such as ">=1.2.0 <2.0.0" or "1.x".
func ParseRange(text string) (Range, error) {
	constraints, err := semver.NewConstraint(text)
	if err != nil {
		return Range{}, errors.New(`must be a version or a SemVer range, such as 1.2.3, 1.x or ">=1.2.0 <2.0.0"`)
	}
	return Range{*constraints}, nil
}

// Admits reports whether the range holds the version. As usual in SemVer, it holds
// a pre-release only if it names one.
func (r Range) Admits(version *semver.Version) bool {
	return r.constraints.Check(version)
}

// Covers is Admits for rules that restrict: a pre-release doesn't slip past them.
func (r Range) Covers(version *semver.Version) bool {
	r.constraints.IncludePrerelease = true
	return r.constraints.Check(version)
}
