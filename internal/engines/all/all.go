// Package all lists the engines.
package all

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Engines returns every engine.
func Engines(options engines.Options) []engines.Engine {
	return []engines.Engine{}
}
