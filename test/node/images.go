package node

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const pauseImage = "registry.test/pause:1"

// library matches a line of ldd's output that names a file.
var library = regexp.MustCompile(`=> (/.+) \(0x`)

// busyboxImage returns an image with a shell and the usual commands.
func (r *runtime) busyboxImage(name string) image.Image {
	i := image.Image{Name: name, Programs: map[string]string{"bin/busybox": r.host.busybox}, Links: map[string]string{"usr/bin": "../bin"}}
	for _, applet := range r.applets {
		if applet != "busybox" {
			i.Links["bin/"+applet] = "busybox"
		}
	}
	return i
}

func (r *runtime) loadBaseImages(ctx context.Context, files Files) error {
	pause, shell, kubectl := r.busyboxImage(pauseImage), r.busyboxImage(ShellImage), r.busyboxImage(KubectlImage)
	pause.Entrypoint = []string{"/bin/sleep", "2147483647"}
	shell.Command = []string{"sh"}
	kubectl.Entrypoint = []string{"kubectl"}
	kubectl.Programs["bin/kubectl"] = r.kubectl
	if err := addLibraries(ctx, kubectl, r.kubectl); err != nil {
		return err
	}
	for _, i := range []image.Image{pause, shell, kubectl} {
		if err := files.Load(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// addLibraries copies the loader and the shared libraries of a program, if it has any, into an image.
func addLibraries(ctx context.Context, i image.Image, program string) error {
	dynamic, err := loader(program)
	if err != nil || dynamic == "" {
		return err
	}
	i.Programs[strings.TrimPrefix(dynamic, "/")] = dynamic
	out, _, err := process.Command{Path: "ldd", Args: []string{program}}.Output(ctx)
	if err != nil {
		return fmt.Errorf("listing the libraries of %s: %w", program, err)
	}
	for _, match := range library.FindAllStringSubmatch(out, -1) {
		i.Programs["lib/"+path.Base(match[1])] = match[1]
	}
	return nil
}
