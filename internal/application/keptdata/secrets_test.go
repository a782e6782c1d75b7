package keptdata

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

// reinstall is a namespace in which an uninstall has left the Secret password, and an install is about to begin.
type reinstall struct {
	Release
	client.Client
	t *testing.T
}

func newReinstall(t *testing.T, immutable bool) reinstall {
	kept := &corev1.Secret{ObjectMeta: byHelm("password"), Immutable: &immutable, Data: map[string][]byte{"password": []byte("first")}}
	r := reinstall{newRelease(t), fake.NewClientBuilder().WithObjects(kept).Build(), t}
	must(t, r.MarkSecrets(t.Context(), r.Client, "same"))
	must(t, r.Save(t.Context(), r.Client, "password", "copy"))
	return r
}

func (r reinstall) secret(name string) *corev1.Secret {
	secret := &corev1.Secret{}
	must(r.t, client.IgnoreNotFound(r.Get(r.t.Context(), client.ObjectKey{Namespace: "team", Name: name}, secret)))
	return secret
}

func (r reinstall) write(password string, immutable bool) {
	secret := r.secret("password")
	if ptr.Deref(secret.Immutable, false) {
		r.t.Fatal("Helm can't write the Secret")
	}
	secret.Immutable, secret.Data = &immutable, map[string][]byte{"password": []byte(password), "added": []byte("new")}
	must(r.t, r.Update(r.t.Context(), secret))
}

// want guards the Secret, and compares the verdict, the Secret's password and the copy's.
func (r reinstall) want(revision types.UID, status helmstore.Status, inputs, want string) {
	r.t.Helper()
	leader := Leader([]metav1.PartialObjectMetadata{{ObjectMeta: r.secret("copy").ObjectMeta}}, "password", inputs)
	verdict, err := r.Guard(r.t.Context(), r.Client, "copy", helmstore.Revision{UID: revision, Status: status}, inputs, leader == "copy")
	must(r.t, err)
	if got := fmt.Sprintf("%v %s/%s", verdict, r.secret("password").Data["password"], r.secret("copy").Data["password"]); got != want {
		r.t.Errorf("got %s, want %s", got, want)
	}
}

func TestARegeneratedPasswordIsPutBack(t *testing.T) {
	for _, immutable := range []bool{false, true} {
		r := newReinstall(t, immutable)
		r.want("install", helmstore.PendingInstall, "same", "{false []} first/first")
		r.write("second", immutable)
		r.want("install", helmstore.PendingInstall, "same", "{true []} first/first")
		r.want("install", helmstore.Deployed, "same", "{false []} first/first")
		if secret := r.secret("password"); string(secret.Data["added"]) != "new" || *secret.Immutable != immutable {
			t.Errorf("the rest of what the chart wrote is lost: %+v", secret)
		}
	}
}

func TestOnlyHelmsChangesArePutBack(t *testing.T) {
	r := newReinstall(t, false)
	r.write("second", false)
	// The controller was down during the install.
	r.want("install", helmstore.Deployed, "same", "{true []} first/first")
	r.write("rotated by hand", false)
	r.want("install", helmstore.Deployed, "same", "{false [password]} rotated by hand/first")
	r.write("third", false)
	r.want("upgrade", helmstore.Failed, "other", "{false [password]} third/first")
	r.write("second", false)
	r.want("rollback", helmstore.PendingRollback, "same", "{true []} first/first")
}

func TestTheCopyGoesOnlyAfterAnInstallThatChangedNothing(t *testing.T) {
	r := newReinstall(t, false)
	r.want("install", helmstore.Failed, "other", "{false []} first/first")
	r.want("upgrade", helmstore.Deployed, "other", "{false []} first/")
}

func TestACopyIsNeverOverwritten(t *testing.T) {
	r := newReinstall(t, false)
	r.write("second", false)
	must(t, r.Save(t.Context(), r.Client, "password", "copy"))
	must(t, r.Retire(t.Context(), r.Client, "copy"))
	if saved := r.secret("copy"); string(saved.Data["password"]) != "first" || !IsCopy(saved) {
		t.Errorf("got %+v, want the first password in a copy that still guards", saved)
	}
	r.write("first", false)
	must(t, r.Retire(t.Context(), r.Client, "copy"))
	if saved := r.secret("copy"); saved.Name != "" {
		t.Error("a copy of what the Secret holds anyway was left")
	}
}

func TestLeader(t *testing.T) {
	saved := func(name string, age int64, annotations ...string) metav1.PartialObjectMetadata {
		metadata := object(name, append(annotations, OriginalAnnotation, "password")...)
		metadata.CreationTimestamp = metav1.Unix(1000-age, 0)
		return metav1.PartialObjectMetadata{ObjectMeta: metadata}
	}
	copies := []metav1.PartialObjectMetadata{
		saved("third", 1, inputsAnnotation, "b"), saved("second", 2, inputsAnnotation, "b"), saved("first", 3, inputsAnnotation, "a"),
		saved("restored", 4),
	}
	for inputs, want := range map[string]string{"a": "first", "b": "third", "c": "", "": ""} {
		if got := Leader(copies, "password", inputs); got != want {
			t.Errorf("for inputs %q: got %q, want %q", inputs, got, want)
		}
	}
	if got := Leader(append(copies, saved("held", 5, HoldAnnotation, "true")), "password", "b"); got != "held" {
		t.Errorf("got %q, want the copy that a user holds", got)
	}
	if got := Leader(copies, "another", "a"); got != "" {
		t.Errorf("%q leads another Secret", got)
	}
}

func TestMarkSecrets(t *testing.T) {
	generated := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pg-admin", OwnerReferences: ofDatabase}}
	r := reinstall{newRelease(t), fake.NewClientBuilder().WithObjects(
		generated, &corev1.Secret{ObjectMeta: object("hook")}, &corev1.Secret{ObjectMeta: object("values")},
	).Build(), t}
	must(t, r.MarkSecrets(t.Context(), r.Client, "same"))
	if !r.pinned(r.secret("pg-admin")) || ReleaseOf(r.secret("hook")) != "web" || len(r.secret("values").Annotations) > 0 {
		t.Errorf("got %v, %v and %v", r.secret("pg-admin"), r.secret("hook"), r.secret("values"))
	}
}
