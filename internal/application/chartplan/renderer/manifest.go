package renderer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
)

const maxObjects = 1000

var (
	secretKind = schema.GroupKind{Kind: "Secret"}
	claimKind  = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	crdKind    = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// manifest is one render, as Flux's post-renderer leaves it.
type manifest struct {
	// text is the YAML of objects, which are in the order that Helm applies them.
	text    string
	objects []*unstructured.Unstructured
	// before and after are the hooks that run in this action, in order.
	before, after []*unstructured.Unstructured
	// hooks has the hooks of all actions.
	hooks []*releasev1.Hook
}

func (p *planner) assemble(files map[string]string) (*manifest, error) {
	const invalid = "the chart renders something that is not a valid manifest"
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, &failure{invalid, err}
	}
	tooMany := &failure{summary: fmt.Sprintf("the chart renders more than the limit of %d objects", maxObjects)}
	// A document that holds only a comment has no kind, and counts for nothing.
	documents = slices.DeleteFunc(documents, func(document releaseutil.Manifest) bool { return isBlank(document.Content) })
	if len(hooks)+len(documents) > maxObjects {
		return nil, tooMany
	}
	var texts []string
	for _, document := range documents {
		texts = append(texts, document.Content)
	}
	m := &manifest{hooks: hooks}
	if m.text, err = postRender(texts); err == nil {
		m.objects, err = decodeAll(m.text)
	}
	if err != nil {
		return nil, &failure{invalid, err}
	}
	if len(m.objects) > maxObjects {
		return nil, tooMany
	}
	before, after := releasev1.HookPreUpgrade, releasev1.HookPostUpgrade
	if p.deployed.release == nil {
		before, after = releasev1.HookPreInstall, releasev1.HookPostInstall
	}
	if m.before, err = hooksOf(hooks, before); err == nil {
		m.after, err = hooksOf(hooks, after)
	}
	if err != nil {
		return nil, &failure{invalid, err}
	}
	for _, object := range slices.Concat(m.before, m.objects, m.after) {
		p.addOriginLabels(object)
		p.secrets.add(object)
	}
	return m, nil
}

func isBlank(document string) bool {
	for line := range strings.Lines(document) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return false
		}
	}
	return true
}

// postRender takes documents through Kustomize, as Flux does. That reads YAML in its
// own way, such as a bare yes as text, and refuses an object or a key that comes twice.
func postRender(documents []string) (string, error) {
	var nodes []*kyaml.RNode
	for _, document := range documents {
		parsed, err := kio.ParseAll(document)
		if err != nil {
			return "", err
		}
		nodes = append(nodes, parsed...)
	}
	merged, err := kio.StringAll(nodes)
	if err != nil {
		return "", err
	}
	resources, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes([]byte(merged))
	if err != nil {
		return "", err
	}
	text, err := resources.AsYaml()
	return string(text), err
}

func hooksOf(all []*releasev1.Hook, event releasev1.HookEvent) ([]*unstructured.Unstructured, error) {
	hooks := slices.DeleteFunc(slices.Clone(all), func(hook *releasev1.Hook) bool { return !slices.Contains(hook.Events, event) })
	slices.SortStableFunc(hooks, func(a, b *releasev1.Hook) int { return cmp.Or(a.Weight-b.Weight, strings.Compare(a.Name, b.Name)) })
	var objects []*unstructured.Unstructured
	for _, hook := range hooks {
		text, err := postRender([]string{hook.Manifest})
		if err != nil {
			// The instance controller then has hooks go round the post-renderer.
			text = hook.Manifest
		}
		found, err := decodeAll(text)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// decodeAll returns a manifest's objects, with the items of a list in its place.
func decodeAll(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Raw) == 0 {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, document.Raw)
		if err != nil {
			// The decoder's own error has the whole document.
			return nil, errors.New("a document is no object with a kind")
		}
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			objects = append(objects, decoded)
		case *unstructured.UnstructuredList:
			for i := range decoded.Items {
				objects = append(objects, &decoded.Items[i])
			}
		}
	}
}

// crds returns what Flux applies from the crds folders, in an upgrade too.
func (p *planner) crds() ([]*unstructured.Unstructured, error) {
	if p.job.SkipCRDs {
		return nil, nil
	}
	var crds []*unstructured.Unstructured
	for _, file := range p.chart.CRDObjects() {
		objects, err := decodeAll(string(file.File.Data))
		if err != nil {
			return nil, &failure{"the chart's crds folder has a file that is not a valid manifest", fmt.Errorf("%s: %w", file.Name, err)}
		}
		for _, object := range objects {
			if object.GroupVersionKind().GroupKind() == crdKind {
				p.addOriginLabels(object)
				crds = append(crds, object)
			}
		}
	}
	return crds, nil
}

func (p *planner) addOriginLabels(object *unstructured.Unstructured) {
	setMetadata(object, "labels", flux.OriginNameLabel, p.job.Release)
	setMetadata(object, "labels", flux.OriginNamespaceLabel, p.job.Namespace)
}

// setMetadata sets one label or annotation. It leaves the others as they are, even one that is no text and that the cluster will refuse.
func setMetadata(object *unstructured.Unstructured, field, key, value string) {
	metadata, isMap := object.Object["metadata"].(map[string]any)
	if isMap && metadata[field] == nil {
		metadata[field] = map[string]any{}
	}
	if entries, isMap := metadata[field].(map[string]any); isMap {
		entries[key] = value
	}
}
