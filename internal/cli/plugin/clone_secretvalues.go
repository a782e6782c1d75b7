package plugin

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/rebuild"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// secretValues is the Secrets that an instance's spec.secretValues names, as far as the user can read them.
type secretValues struct {
	items   []appsv1alpha1.SecretValue
	objects []*valuesObject
}

// readSecretValues reads them from the original's namespace. Main is the object of spec.values, which may be one of them, or nil.
func (s *session) readSecretValues(ctx context.Context, items []appsv1alpha1.SecretValue, main *valuesObject) (secretValues, error) {
	read := secretValues{items: items}
	for i, item := range items {
		if slices.ContainsFunc(items[:i], func(earlier appsv1alpha1.SecretValue) bool { return earlier.Name == item.Name }) {
			continue
		}
		if main != nil && main.kind == bundle.KindSecret && main.name == item.Name {
			read.objects = append(read.objects, main)
			continue
		}
		object := &valuesObject{kind: bundle.KindSecret, name: item.Name}
		var err error
		switch object.data, err = s.readData(ctx, object); {
		case follow.IsGone(err), apierrors.IsForbidden(err):
			s.warn(fmt.Sprintf("%s can't be read here, so the clone gets the backup's, with any host that it names", object))
		case err != nil:
			return read, fmt.Errorf("reading the original's spec.secretValues: %w", err)
		default:
			read.objects = append(read.objects, object)
		}
	}
	return read, nil
}

// texts returns what the keys in use hold.
func (v secretValues) texts() (texts []string) {
	for _, object := range v.objects {
		for _, item := range v.items {
			if item.Name == object.name {
				texts = append(texts, string(object.data[item.Key]))
			}
		}
	}
	return texts
}

// rename returns the Secrets that name a host which changes, with the clone's data. The others come from the backup.
func (v secretValues) rename(change rebuild.Change) (renamed []*valuesObject) {
	for _, object := range v.objects {
		isRenamed := false
		for key, content := range object.data {
			i := slices.IndexFunc(v.items, func(item appsv1alpha1.SecretValue) bool { return item.Name == object.name && item.Key == key })
			if i >= 0 {
				changed := []byte(change.Renames.Apply(string(content)))
				if isRenamed = isRenamed || !bytes.Equal(changed, content); v.items[i].TargetPath == "" {
					changed = bundle.WithClasses(changed, change.Classes)
				}
				content = changed
			}
			object.data[key] = bundle.MoveAddresses(content, change.From, change.To)
		}
		if isRenamed {
			renamed = append(renamed, object)
		}
	}
	return renamed
}
