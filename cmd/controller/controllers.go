package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/apiwatch"
)

// addControllers lists the controllers, one a line.
func addControllers(ctx context.Context, mgr manager.Manager, opts *options) error {
	apis, err := apiwatch.New(ctx, mgr)
	if err != nil {
		return err
	}
	_, _ = apis, opts
	return errors.Join(
		nil,
	)
}
