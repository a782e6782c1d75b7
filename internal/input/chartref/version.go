// Package chartref parses and compares what identifies a chart: its version and its address.
package chartref

import (
	"errors"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// maxVersionLength is the longest OCI tag.
const maxVersionLength = 128

// The limits on a CatalogEntry's status.versions.
const (
	MaxListedVersions   = 500
	MaxAppVersionLength = 128
)

var errNotOneVersion = errors.New("must be one exact SemVer version of at most 128 characters, such as 1.2.3, v1.14.5 or 1.0.0-rc.1, not a range or a tag")

// ParseVersion parses one exact chart version, with or without a leading v.
func ParseVersion(version string) (*semver.Version, error) {
	if len(version) > maxVersionLength {
		return nil, errNotOneVersion
	}
	parsed, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	if err != nil || parsed.String() != strings.TrimPrefix(version, "v") {
		return nil, errNotOneVersion
	}
	return parsed, nil
}
