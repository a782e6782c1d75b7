package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFlags(t *testing.T) {
	for _, tc := range []struct {
		given flags
		want  string // the version, or a part of the error
	}{
		{flags{}, "v0.0.0-dev"},
		{flags{version: "1.2.3"}, "v1.2.3"},
		{flags{version: "v1.2.3-4-g0123abc-dirty"}, "v1.2.3-4-g0123abc-dirty"},
		{flags{version: "0123456"}, "v0.0.0-g0123456"},
		{flags{version: "v1.2"}, "VERSION must"},
		{flags{version: "v1.2.3+x"}, "VERSION must"},
		{flags{version: "v1.2.3 -X a=b"}, "VERSION must"},
		{flags{platforms: "linux"}, `PLATFORMS holds "linux"`},
		{flags{image: "example.com/a:1"}, "IMAGE must"},
	} {
		r, err := newRelease(tc.given)
		if err == nil && r.version != tc.want || err != nil && !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("%+v: got %+v, %v; want %s", tc.given, r, err, tc.want)
		}
	}
}

// pack makes a release for every platform, with a line of text for each program.
func pack(t *testing.T) *release {
	r, err := newRelease(flags{version: "v1.2.3"})
	must(t, err)
	r.stage = t.TempDir()
	r.root, err = tools.Root()
	must(t, err)
	for _, p := range r.platforms {
		for _, name := range []string{plugin, r.serverFile(servers[0], p), r.serverFile(servers[1], p)} {
			must(t, os.WriteFile(r.staged(name), fmt.Append(nil, name, p), 0o600))
		}
		must(t, r.packPlugin(p))
	}
	for _, step := range []func() error{r.writeChart, r.writeImage, r.writeKrewManifest, r.writeChecksums} {
		must(t, step())
	}
	return r
}

func read(t *testing.T, r *release, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(r.staged(name))
	must(t, err)
	return content
}

func TestPackingIsReproducible(t *testing.T) {
	if first, second := read(t, pack(t), "checksums.txt"), read(t, pack(t), "checksums.txt"); !bytes.Equal(first, second) {
		t.Errorf("two runs differ:\n%s\n%s", first, second)
	}
}

func TestImageIsValidAndNotRoot(t *testing.T) {
	top, err := layout.ImageIndexFromPath(pack(t).staged("layout"))
	must(t, err)
	must(t, validate.Index(top))
	names, err := top.IndexManifest()
	must(t, err)
	index, err := top.ImageIndex(names.Manifests[0].Digest)
	must(t, err)
	images, err := index.IndexManifest()
	must(t, err)
	var got []string
	for _, descriptor := range images.Manifests {
		image, err := index.Image(descriptor.Digest)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		got = append(got, config.Architecture, config.Config.User)
	}
	if want := "[amd64 65532:65532 arm64 65532:65532]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestKrewManifestMatchesTheArchives(t *testing.T) {
	r := pack(t)
	const name = "kubectl-vworkspace_v1.2.3_windows_amd64.zip"
	sum, err := r.checksum(name)
	must(t, err)
	want := fmt.Sprintf("/v1.2.3/%s\n      sha256: %q\n      bin: kubectl-vworkspace.exe\n", name, sum)
	if manifest := string(read(t, r, "vworkspace.yaml")); !strings.Contains(manifest, want) || strings.Count(manifest, "uri:") != 5 {
		t.Errorf("want five platforms, and %s in:\n%s", want, manifest)
	}
	content := read(t, r, name)
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	must(t, err)
	if len(archive.File) != 2 || archive.File[0].Name != "LICENSE" || archive.File[1].Name != "kubectl-vworkspace.exe" {
		t.Errorf("the archive holds %v", archive.File)
	}
}
