package main

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// namespaceManifest is what helm install --create-namespace would add.
const namespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: vworkspace-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    vworkspace.io/keep: "true"
`

func (r *release) chartVersion() string { return strings.TrimPrefix(r.version, "v") }

func (r *release) chartFile() string { return "vworkspace-" + r.chartVersion() + ".tgz" }

// writeChart does what helm package does, without the files' times and with the image set.
func (r *release) writeChart() error {
	entries, err := readTree(filepath.Join(r.root, "artifacts", "chart"), "vworkspace")
	if err != nil {
		return err
	}
	edits := map[string][2]string{
		"vworkspace/Chart.yaml": {
			"# make dist sets these two.\nversion: 0.0.0-dev\nappVersion: v0.0.0-dev\n",
			"version: " + r.chartVersion() + "\nappVersion: " + r.version + "\n",
		},
		"vworkspace/values.yaml": {"repository: " + defaultImage + "\n", fmt.Sprintf("repository: %q\n", r.image)},
	}
	for i, e := range entries {
		if edit, ok := edits[e.name]; ok {
			if !bytes.Contains(e.content, []byte(edit[0])) {
				return fmt.Errorf("%s no longer holds %q", e.name, edit[0])
			}
			entries[i].content = bytes.Replace(e.content, []byte(edit[0]), []byte(edit[1]), 1)
		}
	}
	archive, err := tarGzipOf(entries)
	if err != nil {
		return err
	}
	return r.write(r.chartFile(), archive)
}

func (r *release) writeManifests(ctx context.Context, helm string) error {
	rendered, _, err := process.Command{Path: helm, Args: []string{
		"template", "vworkspace", r.staged(r.chartFile()), "--namespace=vworkspace-system", "--kube-version=1.31.0",
	}}.Output(ctx)
	if err != nil {
		return err
	}
	return r.write("vworkspace_"+r.version+"_manifests.yaml", []byte(namespaceManifest+rendered))
}
