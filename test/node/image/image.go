// Package image makes container images from local files, without a registry.
package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
)

// Image describes an image of one layer. Paths inside it have no leading slash.
type Image struct {
	// Name is the full reference, with registry and tag.
	Name       string
	Entrypoint []string
	Command    []string
	// Programs maps paths to the files of the machine that are copied there.
	Programs map[string]string
	// Links maps paths to the targets of symbolic links.
	Links map[string]string
}

type config struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Process      struct {
		Env, Entrypoint, Cmd []string
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

type manifest struct {
	Config           string
	RepoTags, Layers []string
}

// Write writes the image in the format of `docker save`.
func (i Image) Write(w io.Writer) error {
	layer, err := i.layer()
	if err != nil {
		return fmt.Errorf("making image %s: %w", i.Name, err)
	}
	c := config{Architecture: runtime.GOARCH, OS: "linux"}
	c.Process.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	c.Process.Entrypoint, c.Process.Cmd = i.Entrypoint, i.Command
	c.RootFS.Type, c.RootFS.DiffIDs = "layers", []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	configJSON, configErr := json.Marshal(c)
	manifestJSON, manifestErr := json.Marshal([]manifest{{Config: "config.json", RepoTags: []string{i.Name}, Layers: []string{"layer.tar"}}})
	archive := tar.NewWriter(w)
	return errors.Join(configErr, manifestErr,
		addFile(archive, "layer.tar", 0o644, layer),
		addFile(archive, "config.json", 0o644, configJSON),
		addFile(archive, "manifest.json", 0o644, manifestJSON),
		archive.Close())
}

func (i Image) layer() ([]byte, error) {
	programs, links := slices.Sorted(maps.Keys(i.Programs)), slices.Sorted(maps.Keys(i.Links))
	modes := map[string]int64{"tmp": 0o1777, "etc": 0o755}
	for _, name := range slices.Concat(programs, links) {
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			modes[dir] = 0o755
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	var errs []error
	for _, dir := range slices.Sorted(maps.Keys(modes)) {
		errs = append(errs, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: modes[dir]}))
	}
	errs = append(errs,
		addFile(archive, "etc/passwd", 0o644, []byte("root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n")),
		addFile(archive, "etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\n")))
	for _, name := range programs {
		content, err := os.ReadFile(i.Programs[name])
		errs = append(errs, err, addFile(archive, name, 0o755, content))
	}
	for _, name := range links {
		errs = append(errs, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: i.Links[name], Mode: 0o777}))
	}
	errs = append(errs, archive.Close())
	return layer.Bytes(), errors.Join(errs...)
}

func addFile(archive *tar.Writer, name string, mode int64, content []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}
