package main

import (
	"bytes"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// writeImage writes one image for all Linux platforms, as an archive of an OCI layout.
func (r *release) writeImage() error {
	if len(r.serverPlatforms()) == 0 {
		return nil
	}
	var index v1.ImageIndex = empty.Index
	for _, p := range r.serverPlatforms() {
		image, err := r.imageFor(p)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}})
	}
	dir, err := layout.Write(r.staged("layout"), empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": r.version,
		"io.containerd.image.name":          r.image + ":" + r.version,
	})); err != nil {
		return err
	}
	entries, err := readTree(string(dir), "")
	if err != nil {
		return err
	}
	archive, err := tarOf(entries)
	if err != nil {
		return err
	}
	return r.write("vworkspace_"+r.version+"_image.tar", archive)
}

// imageFor returns what the Dockerfile builds too.
func (r *release) imageFor(p platform) (v1.Image, error) {
	files, err := r.imageFiles(p)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532",
			Env:  []string{"PATH=/usr/local/bin"},
			Cmd:  []string{"apiserver"},
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://" + module,
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (r *release) imageFiles(p platform) ([]byte, error) {
	license, err := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, dir := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/local/", "usr/local/bin/"} {
		entries = append(entries, entry{name: dir, mode: 0o755})
	}
	entries = append(entries, entry{"LICENSE", 0o644, license}, entry{"etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()})
	for _, program := range servers {
		content, err := os.ReadFile(r.staged(r.serverFile(program, p)))
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{"usr/local/bin/" + program, 0o755, content})
	}
	return tarOf(entries)
}

// publicRoots serves admission webhooks that have no caBundle. They come from a module, not from the builder's machine.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// PEM can't carry a constraint.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
