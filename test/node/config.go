package node

import (
	"bytes"
	"context"
	"embed"
	"os"
	"path"
	"strconv"
	"text/template"
)

//go:embed config
var templates embed.FS

// config returns the path that render writes a template to.
func (n *Node) config(name string) string { return n.files.path("config", name) }

func (n *Node) render(names ...string) error {
	values := map[string]string{
		"Name":                Name,
		"Address":             address,
		"PodRange":            podRange,
		"Kubeconfig":          n.plane.Kubeconfig,
		"CNIPlugins":          n.runtime.host.cniPlugins,
		"PauseImage":          pauseImage,
		"ShellImage":          ShellImage,
		"KubectlImage":        KubectlImage,
		"VeleroImage":         veleroImage,
		"VeleroConcurrency":   n.veleroConcurrency(),
		"Driver":              Driver,
		"StorageClass":        StorageClass,
		"WaitingStorageClass": WaitingStorageClass,
		"RoundedStorageClass": RoundedStorageClass,
		"NamedStorageClass":   NamedStorageClass,
		"SnapshotClass":       SnapshotClass,
		"StoreAddress":        storeAddress,
		"PublicStoreAddress":  n.publicStoreAddress,
		"StoreKey":            storeKey,
		"Bucket":              bucket,
	}
	functions := template.FuncMap{"file": func(name string) string { return strconv.Quote(n.files.path(name)) }}
	for _, name := range names {
		parsed, err := template.New(name).Funcs(functions).Option("missingkey=error").ParseFS(templates, path.Join("config", name))
		if err != nil {
			return err
		}
		var content bytes.Buffer
		if err := parsed.Execute(&content, values); err != nil {
			return err
		}
		if err := os.WriteFile(n.config(name), content.Bytes(), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// apply renders a template and applies its objects.
func (n *Node) apply(ctx context.Context, name string) error {
	if err := n.render(name); err != nil {
		return err
	}
	return n.plane.Apply(ctx, n.config(name))
}
