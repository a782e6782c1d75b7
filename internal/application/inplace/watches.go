package inplace

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// watchApplication names all that a step can wait for.
func (r *restore) watchApplication() []engines.Watch {
	watches := append(r.release().Watches(), r.run.WatchAll(engines.ClaimKind)...)
	// Volumes are cluster-wide, so they are watched only for the one step that waits on them.
	for _, c := range r.Claims {
		for _, name := range []string{c.oldVolume(), c.New.Volume} {
			if r.Step == stepSwap && name != "" {
				watches = append(watches, engines.Watch{Kind: staging.VolumeKind, NamePrefix: name})
			}
		}
	}
	return watches
}
