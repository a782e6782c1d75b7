// Package fluxcrds pins the Flux API packages from which controller-gen writes Flux's CRDs.
package fluxcrds

import (
	_ "github.com/fluxcd/helm-controller/api/v2"   // HelmRelease
	_ "github.com/fluxcd/source-controller/api/v1" // the source kinds
)
