//go:build !linux

package sandbox

import "errors"

func (*Sandbox) inNetwork(func() error) error { return errors.ErrUnsupported }
