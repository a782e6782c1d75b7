package bundle

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

const (
	source = `"version": 1, "consistency": "Crash", "source": {"namespace": "team", "instance": "app"}`
	sound  = `{` + source + `, "manifest": {"instance": {"metadata": {"namespace": "team", "name": "app"}}}}`
)

func encoded(plain string) string {
	return base64.StdEncoding.EncodeToString(compress([]byte(plain)))
}

var forgeries = map[string]error{
	`[]`: ErrDamaged,
	strings.Replace(sound, `"version": 1`, `"version": 2`, 1):              ErrTooNew,
	strings.Replace(sound, `Crash`, `Perfect`, 1):                          ErrDamaged,
	strings.Replace(sound, `"team", "name"`, `"kube-system", "name"`, 1):   ErrDamaged,
	`{` + source + `, "secrets": [{"name": "../../other/secrets/admin"}]}`: ErrDamaged,
	strings.Replace(sound, `}}}}`, `}}, "schedules": [{"metadata": {"namespace": "team", "name": "a"},
		"spec": {"operation": {"targetRef": {"name": "other"}}}}]}}`, 1): ErrDamaged,
	`{` + source + `, "manifest": {"schedules": [{}` + strings.Repeat(",{}", 200_000) + `]}}`: ErrTooLarge,
	strings.Repeat(" ", 32<<20) + sound: ErrTooLarge,
}

func TestForgedDescriptionIsRefused(t *testing.T) {
	for plain, want := range forgeries {
		text := encoded(plain)
		badinput.Within(t, 16, func() {
			if description, err := DecodeDescription(text); description != nil || !errors.Is(err, want) {
				t.Errorf("%.100s: got %v, want %v", plain, err, want)
			}
		})
	}
}

func TestManifestClaimsNothing(t *testing.T) {
	description, err := DecodeDescription(encoded(`{` + source + `, "manifest": {"namespaceAnnotations": {"ops.vworkspace.io/recovers": "uid"},
		"instance": {"metadata": {"namespace": "team", "name": "app", "finalizers": ["a"], "ownerReferences": [{}],
			"annotations": {"apps.vworkspace.io/adopt": "true"}},
		"spec": {"restoreFrom": {"name": "x", "namespace": "other"}}, "status": {"health": "Healthy"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if want, _ := DecodeDescription(encoded(sound)); !equality.Semantic.DeepEqual(description, want) {
		t.Errorf("got %+v", description.Manifest)
	}
}

// A later release must read this, as it is in users' backups.
func TestReadsVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/description-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	description, err := DecodeDescription(encoded(string(text)))
	if err != nil {
		t.Fatal(err)
	}
	again, _ := json.MarshalIndent(description, "", "  ")
	if got := description.fingerprint(map[string][]byte{"password": []byte("hunter2")}); got != description.Secrets[0].Sum || string(again)+"\n" != string(text) {
		t.Errorf("the fingerprint is %s, and the description\n%s", got, again)
	}
}

func FuzzDescription(f *testing.F) {
	f.Add(sound)
	for plain := range forgeries {
		f.Add(plain[:min(len(plain), 1000)])
	}
	f.Fuzz(func(t *testing.T, plain string) {
		for _, text := range []string{plain, encoded(plain)} {
			description, err := DecodeDescription(text)
			if err != nil && !IsUnreadable(err) {
				t.Fatalf("the error may quote the record: %v", err)
			}
			if description == nil || description.Manifest == nil {
				continue
			}
			instance := description.Manifest.Instance
			claimsMore := instance.Spec.RestoreFrom != nil || instance.Annotations[appsv1alpha1.AdoptAnnotation] != "" || len(instance.OwnerReferences) > 0
			if instance.Namespace != description.Source.Namespace || claimsMore {
				t.Fatalf("it asks for %+v", instance)
			}
		}
	})
}

func FuzzBundle(f *testing.F) {
	f.Add(`{"objects": [{"kind": "Secret", "name": "db", "role": "Chart", "data": {"password": "YQ=="}}]}`)
	f.Add(`{"objects": [{"kind": "RoleBinding", "name": "admin"}]}`)
	f.Add(`{"objects": [{"kind": "Secret", "name": "token", "type": "kubernetes.io/service-account-token"}]}`)
	f.Add(`{"objects": [{"kind": "ConfigMap", "name": "../a"}]}`)
	f.Fuzz(func(t *testing.T, plain string) {
		packed := compress([]byte(plain))
		opened, err := decodeBundle(packed, digestOf(packed))
		if err != nil {
			if !IsUnreadable(err) {
				t.Fatalf("the error may quote the record: %v", err)
			}
			return
		}
		for _, object := range opened.Objects {
			if object.Kind != KindSecret && object.Kind != KindConfigMap || strings.Contains(object.Name, "/") ||
				object.Type == corev1.SecretTypeServiceAccountToken {
				t.Fatalf("it would create %+v", object)
			}
		}
	})
}
