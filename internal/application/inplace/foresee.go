package inplace

import (
	"context"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Foresee tells a Backup whether a restore in place of these claims would be refused if it began now.
// It returns that as a caveat for the Backup's message, or none. It only reads.
func Foresee(ctx context.Context, run engines.Run, namespace *claims.Namespace, names []string) ([]string, error) {
	r := &restore{run: run, namespace: namespace}
	var contents staging.Contents
	for _, name := range names {
		if live := namespace.Claim(name); live != nil {
			record := claims.RecordClaim(live)
			contents.Claims = append(contents.Claims, record)
			r.Claims = append(r.Claims, replacedClaim{Name: name, Like: &record})
		}
	}
	if len(contents.Claims) == 0 {
		return nil, nil
	}
	refused, err := r.survey(ctx)
	if refused == nil && err == nil {
		_, refused, err = staging.Layout(ctx, run, namespace, contents)
	}
	if refused == nil || err != nil {
		return nil, err
	}
	return []string{"as things stand, a restore in place would be refused: " + refused.Message}, nil
}
