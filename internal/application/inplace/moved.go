package inplace

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
)

// Origin has moved to package staging.
type Origin = staging.Origin

// OriginOf has moved to package staging.
var OriginOf = staging.OriginOf

// Contents is replaced by staging.Contents.
type Contents struct {
	Claims []string
	Origin
}
