package layers

import (
	"context"
	"fmt"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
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

// Read returns the content of a source's key, and the UID of the object that has it.
func Read(ctx context.Context, reader client.Reader, namespace string, source flux.ValuesSource) ([]byte, types.UID, error) {
	secret, configMap := &corev1.Secret{}, &corev1.ConfigMap{}
	var object client.Object = configMap
	if source.IsSecret() {
		object = secret
	}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: source.Name}, object); apierrors.IsNotFound(err) {
		return nil, "", Missing(source)
	} else if err != nil {
		return nil, "", fmt.Errorf("reading %s %s: %w", source.Kind, source.Name, err)
	}
	if configMap.BinaryData[source.Key] != nil {
		return nil, "", &Problem{Message: fmt.Sprintf("Key %q of ConfigMap %s is in binaryData, which Flux doesn't read. "+
			"Save the file as UTF-8, and create the ConfigMap again.", source.Key, source.Name)}
	}
	if content, found := secret.Data[source.Key]; found {
		return content, secret.UID, nil
	}
	if text, found := configMap.Data[source.Key]; found {
		return []byte(text), configMap.UID, nil
	}
	return nil, "", &Problem{Message: fmt.Sprintf("%s %s has no key %q in its data, which %s names.",
		source.Kind, source.Name, source.Key, source.Field)}
}

// Parse returns the values that a source's content stands for.
func Parse(source flux.ValuesSource, content []byte) (freeform.Object, error) {
	malformed := func(problem string) error {
		return &Problem{Message: fmt.Sprintf("Key %q of %s %s %s.", source.Key, source.Kind, source.Name, problem), Malformed: true}
	}
	if source.TargetPath == "" {
		values, problem := valuesfile.Parse(content)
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
	if !utf8.Valid(content) {
		return nil, malformed("is not UTF-8 text, which is all that Helm's values can hold; store it in base64, if the chart takes that")
	}
	return valuespath.Nest(keys, string(content)), nil
}
