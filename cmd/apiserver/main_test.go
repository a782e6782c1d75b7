package main

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/surface"
)

func TestSurfaceOfTheFlags(t *testing.T) {
	surface.Of(newCommand()).Check(t, "apiserver")
}
