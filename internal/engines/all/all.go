// Package all lists the engines.
package all

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/helm"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/helmhookjob"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/job"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/velero"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/volsync"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/workflow"
)

// Engines returns every engine.
func Engines(options engines.Options) []engines.Engine {
	return []engines.Engine{
		job.Engine{},
		helmhookjob.Engine{},
		workflow.Engine{},
		helm.New(),
		velero.New(options.VeleroNamespace),
		snapshot.New(),
		volsync.New(),
	}
}
