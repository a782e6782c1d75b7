package layers

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

// Problem is something about a Secret or a ConfigMap that the tenant has to mend. It quotes none of its content.
type Problem struct {
	// Message is one or more whole sentences.
	Message string
	// Malformed tells that the key is there, and that its content can't be used.
	Malformed bool
}

func (p *Problem) Error() string {
	return p.Message
}

// Missing returns the Problem of a source whose object doesn't exist.
func Missing(source flux.ValuesSource) *Problem {
	return &Problem{Message: fmt.Sprintf("%s %s, which %s names, does not exist.", source.Kind, source.Name, source.Field)}
}

// Content is what one source holds.
type Content struct {
	Source flux.ValuesSource
	Data   []byte
	// uid is that of the object that has it.
	uid types.UID
}

// Contents is what several sources hold, the lowest layer first.
type Contents []Content

// Read reads each object once, so that two of its keys are never of different versions.
func Read(ctx context.Context, reader client.Reader, namespace string, sources []flux.ValuesSource) (Contents, error) {
	var contents Contents
	objects := map[string]client.Object{}
	for _, source := range sources {
		id := source.Kind + " " + source.Name
		if objects[id] == nil {
			if objects[id] = (&corev1.ConfigMap{}); source.IsSecret() {
				objects[id] = &corev1.Secret{}
			}
			if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.Name}, objects[id]); apierrors.IsNotFound(err) {
				return nil, Missing(source)
			} else if err != nil {
				return nil, fmt.Errorf("reading %s: %w", id, err)
			}
		}
		data, err := dataOf(objects[id], source)
		if err != nil {
			return nil, err
		}
		contents = append(contents, Content{Source: source, Data: data, uid: objects[id].GetUID()})
	}
	return contents, nil
}

func dataOf(object client.Object, source flux.ValuesSource) ([]byte, error) {
	switch object := object.(type) {
	case *corev1.Secret:
		if data, found := object.Data[source.Key]; found {
			return data, nil
		}
	case *corev1.ConfigMap:
		if object.BinaryData[source.Key] != nil {
			return nil, &Problem{Message: fmt.Sprintf("Key %q of ConfigMap %s is in binaryData, which Flux doesn't read. "+
				"Save the file as UTF-8, and create the ConfigMap again.", source.Key, source.Name)}
		}
		if text, found := object.Data[source.Key]; found {
			return []byte(text), nil
		}
	}
	return nil, &Problem{Message: fmt.Sprintf("%s %s has no key %q in its data, which %s names.",
		source.Kind, source.Name, source.Key, source.Field)}
}

// Revision changes with the contents. It takes in the objects' UIDs, so that a reader can't test guesses against it.
func (c Contents) Revision() string {
	var parts []string
	for _, content := range c {
		parts = append(parts, string(content.uid), string(content.Data))
	}
	return flux.Digest(parts...)
}

// Bulky reports whether parsing the contents may take much time or memory.
func (c Contents) Bulky() bool {
	return slices.ContainsFunc(c, func(content Content) bool { return content.Source.TargetPath == "" && yamlsize.Bulky(content.Data) })
}

// Over lays the contents over some values, one after the other. It also returns what they come to by themselves.
func (c Contents) Over(below freeform.Object) (merged, own freeform.Object, err error) {
	merged = below
	for _, content := range c {
		layer, err := content.parse()
		if err != nil {
			return nil, nil, err
		}
		merged, own = freeform.Merge(merged, layer), freeform.Merge(own, layer)
		if content.Source.IsSecretValue {
			if err := checkComposedSize(merged, content.Source); err != nil {
				return nil, nil, err
			}
		}
	}
	return merged, own, nil
}

func (c Content) parse() (freeform.Object, error) {
	source := c.Source
	malformed := func(problem string) error {
		return &Problem{Message: fmt.Sprintf("Key %q of %s %s %s.", source.Key, source.Kind, source.Name, problem), Malformed: true}
	}
	if source.TargetPath == "" {
		values, problem := valuesfile.Parse(c.Data)
		switch {
		case problem == "":
			return values, nil
		case source.IsSecretValue:
			problem += ". If it holds one string, such as a password, set " + source.Field + ".targetPath"
		}
		return nil, malformed(problem)
	}
	keys, err := valuespath.Parse(source.TargetPath)
	if err != nil {
		return nil, &Problem{Message: fmt.Sprintf("%s.targetPath %v.", source.Field, err)}
	}
	if !utf8.Valid(c.Data) {
		return nil, malformed("is not UTF-8 text, which is all that Helm's values can hold; store it in base64, if the chart takes that")
	}
	return valuespath.Nest(keys, string(c.Data)), nil
}
