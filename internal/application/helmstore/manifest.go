package helmstore

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

// The annotations by which Helm knows an object as its own, and whether to keep it.
const (
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	ResourcePolicyAnnotation   = "helm.sh/resource-policy"
	// HookAnnotation stays on the live object that a hook made.
	HookAnnotation = "helm.sh/hook"
	// Keep is the ResourcePolicyAnnotation that spares an object. An upgrade or a rollback
	// reads it from the live object, and an uninstall from the stored manifest.
	Keep = "keep"
)

const maxObjects = 10_000

// ErrTooManyObjects is returned for a manifest with more documents or objects than any real chart has.
var ErrTooManyObjects = fmt.Errorf("it has more than the limit of %d objects", maxObjects)

var documentStart = regexp.MustCompile(`(?m)^---`)

// Object is one object of a revision. It holds none of the object's content.
type Object struct {
	schema.GroupVersionKind
	// Namespace is empty where the chart leaves it to Helm.
	Namespace, Name string
	// Hook tells an object that Helm creates around an action, and neither upgrades nor uninstalls.
	Hook bool
	// Kept tells that an uninstall leaves it.
	Kept bool
	// Request is the storage that a claim asks for, as the chart wrote it.
	Request string
	// Templates is set for a StatefulSet that makes claims.
	Templates *ClaimTemplates
}

// ClaimTemplates is what a StatefulSet says about its claims.
type ClaimTemplates struct {
	Names []string
	// DeletedWithSet and DeletedOnScaling are the two halves of its retention policy.
	DeletedWithSet, DeletedOnScaling bool
}

// Objects is what a revision holds.
type Objects []Object

// Beside returns the objects that lie in the release's own namespace, or in none.
func (o Objects) Beside(namespace string) Objects {
	return slices.DeleteFunc(slices.Clone(o), func(object Object) bool { return object.Namespace != "" && object.Namespace != namespace })
}

// Find returns the first object of a kind and name, or nil.
func (o Objects) Find(kind schema.GroupKind, name string) *Object {
	if i := slices.IndexFunc(o, func(object Object) bool { return object.Name == name && object.GroupKind() == kind }); i >= 0 {
		return &o[i]
	}
	return nil
}

// OwnerOf returns the object that owns another, as an operator's resource owns what the operator made for it, or nil.
// A Pod doesn't count: what it owns is scratch space that goes with it.
func (o Objects) OwnerOf(owned metav1.Object) *Object {
	for _, reference := range owned.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
		if owner := o.Find(kind, reference.Name); owner != nil && kind.Kind != "Pod" && kind.Kind != "Namespace" {
			return owner
		}
	}
	return nil
}

// Manages reports whether Helm has marked a live object as a release's.
func Manages(release, namespace string, object metav1.Object) bool {
	annotations := object.GetAnnotations()
	return annotations[ReleaseNameAnnotation] == release && annotations[ReleaseNamespaceAnnotation] == namespace
}

// document is the part of an object's YAML that is decoded. Aliases in other parts are never written out.
type document struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Namespace   string `yaml:"namespace"`
		Name        string `yaml:"name"`
		Annotations struct {
			ResourcePolicy string `yaml:"helm.sh/resource-policy"`
		} `yaml:"annotations"`
	} `yaml:"metadata"`
	Spec struct {
		Resources struct {
			Requests struct {
				Storage string `yaml:"storage"`
			} `yaml:"requests"`
		} `yaml:"resources"`
		Templates []struct {
			Metadata struct {
				Name string `yaml:"name"`
			} `yaml:"metadata"`
		} `yaml:"volumeClaimTemplates"`
		Retention struct {
			WhenDeleted string `yaml:"whenDeleted"`
			WhenScaled  string `yaml:"whenScaled"`
		} `yaml:"persistentVolumeClaimRetentionPolicy"`
	} `yaml:"spec"`
}

// Objects lists the manifest's objects in the order that Helm installs them, and then the hooks.
func (r Release) Objects() (Objects, error) {
	texts := documentStart.Split(r.Manifest, maxObjects+1)
	if len(texts) > maxObjects {
		return nil, ErrTooManyObjects
	}
	var objects Objects
	for _, text := range texts {
		found, err := parse([]byte(text))
		if err != nil {
			return nil, err
		}
		for _, one := range found {
			if one.Kind != "" && one.Metadata.Name != "" {
				objects = append(objects, one.object())
			}
		}
		if len(objects) > maxObjects {
			return nil, ErrTooManyObjects
		}
	}
	for _, hook := range r.Hooks {
		objects = append(objects, Object{GroupVersionKind: hookKind(hook.Kind), Name: hook.Name, Hook: true, Kept: true})
	}
	return objects, nil
}

// denseParsing lets one document at a time take a hundred times its size in memory.
var denseParsing sync.Mutex

// parse returns a document, after its items if it is a list.
func parse(text []byte) ([]document, error) {
	if len(text) > yamlsize.Max {
		return nil, ErrMalformed
	}
	if yamlsize.Dense(text) {
		denseParsing.Lock()
		defer denseParsing.Unlock()
	}
	var found struct {
		Single document   `yaml:",inline"`
		Items  []document `yaml:"items"`
	}
	// Another kind's spec may use these names otherwise. The rest is decoded all the same.
	err := yaml.Unmarshal(text, &found)
	if _, mistyped := errors.AsType[*yaml.TypeError](err); err != nil && !mistyped {
		return nil, ErrMalformed
	}
	return append(found.Items, found.Single), nil
}

// hookKind spares parsing a hook. Of the kinds that we look for among hooks, only Job is outside the core group.
func hookKind(kind string) schema.GroupVersionKind {
	if kind == "Job" {
		return schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: kind}
	}
	return schema.GroupVersionKind{Version: "v1", Kind: kind}
}

func (d document) object() Object {
	object := Object{
		GroupVersionKind: schema.FromAPIVersionAndKind(d.APIVersion, d.Kind),
		Namespace:        d.Metadata.Namespace, Name: d.Metadata.Name,
		Kept: strings.EqualFold(strings.TrimSpace(d.Metadata.Annotations.ResourcePolicy), Keep),
	}
	if object.GroupKind() == (schema.GroupKind{Kind: "PersistentVolumeClaim"}) {
		object.Request = d.Spec.Resources.Requests.Storage
	}
	if object.GroupKind() == (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) && len(d.Spec.Templates) > 0 {
		retention := d.Spec.Retention
		object.Templates = &ClaimTemplates{DeletedWithSet: retention.WhenDeleted == "Delete", DeletedOnScaling: retention.WhenScaled == "Delete"}
		for _, template := range d.Spec.Templates {
			object.Templates.Names = append(object.Templates.Names, template.Metadata.Name)
		}
	}
	return object
}
