package all

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/volsync"
)

// Archives returns the Archive of every engine that takes backups.
func Archives(options engines.Options) archive.Set {
	return archive.Set{velero.NewArchive(options.VeleroNamespace), snapshot.Archive{}, volsync.Archive{}}
}
