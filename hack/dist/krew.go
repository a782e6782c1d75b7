package main

import "fmt"

const (
	krewHead = `apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: vworkspace
spec:
  version: %s
  homepage: https://%s
  shortDescription: Manage vWorkspace applications and operations
  description: |
    Works with ApplicationInstances and runs Operations on them, such as backups,
    restores and upgrades. The cluster needs the vWorkspace API server.
  platforms:
`
	krewPlatform = `    - selector:
        matchLabels: {os: %s, arch: %s}
      uri: https://%s/releases/download/%s/%s
      sha256: %q
      bin: %s
`
)

// writeKrewManifest writes the file under the name that krew insists on: the plugin's.
func (r *release) writeKrewManifest() error {
	manifest := fmt.Appendf(nil, krewHead, r.version, module)
	for _, p := range r.platforms {
		archive, program := r.pluginNames(p)
		sum, err := r.checksum(archive)
		if err != nil {
			return err
		}
		manifest = fmt.Appendf(manifest, krewPlatform, p.os, p.arch, module, r.version, archive, sum, program)
	}
	return r.write("vworkspace.yaml", manifest)
}
