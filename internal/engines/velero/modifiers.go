package velero

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	podsResource    = "pods"
	claimsResource  = "persistentvolumeclaims"
	volumesResource = "persistentvolumes"
	secretsResource = "secrets"
	// originalPath is where an object's spec from the backup is kept while rules are applied.
	originalPath = "/original"
)

// rule is one of Velero's resource modifiers, which change an object after Velero's own actions and before it is created.
// Conditions are those of the unchanged object. If a patch fails, Velero skips that rule and creates the object all the same.
type rule struct {
	Conditions conditions `json:"conditions"`
	Patches    []patch    `json:"patches"`
}

type conditions struct {
	GroupResource     string  `json:"groupResource"`
	ResourceNameRegex string  `json:"resourceNameRegex,omitempty"`
	Matches           []match `json:"matches,omitempty"`
}

type match struct {
	Path  string `json:"path"`
	Value string `json:"value"`
}

// patch is an operation of a JSON Patch.
type patch struct {
	Operation string     `json:"operation"`
	From      string     `json:"from,omitempty"`
	Path      string     `json:"path"`
	Value     patchValue `json:"value,omitzero"`
}

// patchValue is written as a string that holds JSON, as Velero wants it.
type patchValue struct {
	content any
}

// MarshalJSON implements json.Marshaler.
func (v patchValue) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(v.content)
	if err != nil {
		return nil, err
	}
	return json.Marshal(string(text))
}

func named(resource, name string) conditions {
	return conditions{GroupResource: resource, ResourceNameRegex: "^" + regexp.QuoteMeta(name) + "$"}
}

func set(path string, value any) patch {
	return patch{Operation: "add", Path: path, Value: patchValue{value}}
}

// keep copies a field of the original spec into the new object.
func keep(from, to string) patch {
	return patch{Operation: "copy", From: originalPath + from, Path: to}
}

// keyIn returns the path of a label or an annotation.
func keyIn(path, key string) string {
	return path + "/" + strings.ReplaceAll(key, "/", "~1")
}

// replaceAll returns rules that make every object of a resource a harmless one, by patches that
// can't fail, and then apply the exceptions. Those start from nothing, and name what they keep.
func replaceAll(resource string, metadata metav1.ObjectMeta, spec any, exceptions []rule) []rule {
	all := conditions{GroupResource: resource}
	rules := []rule{{all, []patch{{Operation: "move", From: "/spec", Path: originalPath}, set("/metadata", metadata), set("/spec", spec)}}}
	rules = append(rules, exceptions...)
	return append(rules, rule{all, []patch{{Operation: "remove", Path: originalPath}}})
}

// storeRules creates the ConfigMap from which the Restore of the same name reads its rules.
func (v velero) storeRules(ctx context.Context, run engines.Run, restore *restoreObject, rules []rule) error {
	text, err := json.Marshal(struct {
		Version string `json:"version"`
		Rules   []rule `json:"resourceModifierRules"`
	}{"v1", rules})
	if err != nil {
		return fmt.Errorf("encoding the resource modifiers: %w", err)
	}
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: restore.Name, Labels: run.Labels()},
		Data:       map[string]string{"rules.yaml": string(text)},
	}
	restore.Spec.ResourceModifier = &corev1.TypedLocalObjectReference{Kind: "ConfigMap", Name: stored.Name}
	return client.IgnoreAlreadyExists(run.Client.Create(ctx, stored, client.FieldOwner(appsv1alpha1.ManagedByOperator)))
}

// deleteRules deletes what storeRules created.
func (v velero) deleteRules(ctx context.Context, writer client.Writer, restore string) error {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: restore}}
	if err := writer.Delete(ctx, stored); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s: %w", restore, err)
	}
	return nil
}
