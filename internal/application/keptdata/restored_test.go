package keptdata

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

// restoredSecret is a Secret with a generated password and a host, as a restore has put it in place.
type restoredSecret struct {
	reinstall
	Restored
}

func newRestored(t *testing.T, guard Restored) restoredSecret {
	guard.Namespace, guard.Name, guard.Occasion = "team", "password", "restore"
	guard.Data = map[string][]byte{"password": []byte("first"), "url": []byte("https://old.example")}
	namespace := newReinstall(t, false)
	guard.Release = namespace.Name
	r := restoredSecret{reinstall: namespace, Restored: guard}
	must(t, r.Guard(t.Context(), r.Client))
	r.set(guard.Data)
	return r
}

func (r restoredSecret) set(data map[string][]byte) {
	secret := r.secret("password")
	secret.Data = data
	must(r.t, r.Update(r.t.Context(), secret))
}

// deploys has Helm write a password and a URL, if given, and checks the verdict and the Secret.
func (r restoredSecret) deploys(revision types.UID, inputs, password, url, want string) {
	r.t.Helper()
	if password != "" {
		r.set(map[string][]byte{"password": []byte(password), "url": []byte(url)})
	}
	name := CopyName("password", "restore")
	leads := Leader([]metav1.PartialObjectMetadata{{ObjectMeta: r.secret(name).ObjectMeta}}, "password", inputs) == name
	verdict, err := r.reinstall.Guard(r.t.Context(), r.Client, name, helmstore.Revision{UID: revision, Status: helmstore.Deployed}, inputs, leads)
	must(r.t, err)
	data := r.secret("password").Data
	if got := fmt.Sprintf("%v %s %s %d", verdict, data["password"], data["url"], len(data)); got != want {
		r.t.Errorf("got %s, want %s", got, want)
	}
}

func TestRestoredDataOutlastsTheNextRevisionOnly(t *testing.T) {
	r := newRestored(t, Restored{Newest: helmstore.Revision{UID: "before"}})
	r.deploys("before", "newer", "", "", "{false []} first https://old.example 2")
	r.deploys("revert", "older", "generated", "https://old.example", "{true []} first https://old.example 2")
	r.deploys("edit", "meant", "chosen", "https://old.example", "{false [password]} chosen https://old.example 2")
}

func TestCloneKeepsPasswordsAndTakesItsOwnValues(t *testing.T) {
	for _, changed := range []ChangedValues{{Removed: []string{"old.example"}}, {Added: []string{"new.example"}}} {
		r := newRestored(t, Restored{Changed: changed})
		r.deploys("install", "own", "generated", "https://new.example", "{true [url]} first https://new.example 2")
		held := r.secret(CopyName("password", "restore"))
		held.Annotations[HoldAnnotation] = "true"
		must(t, r.Update(t.Context(), held))
		r.deploys("edit", "other", "generated", "https://new.example", "{true [url]} first https://new.example 2")
	}
	// The data opens only with the backup's password, though the values have another by now.
	r := newRestored(t, Restored{Changed: ChangedValues{Removed: []string{"first"}, Added: []string{"rotated"}}})
	r.deploys("install", "own", "rotated", "https://old.example", "{true []} first https://old.example 2")
}

func TestEarlierCopyDoesNotUndoARestore(t *testing.T) {
	r := newReinstall(t, false)
	held := r.secret("copy")
	held.Annotations[HoldAnnotation] = "true"
	must(t, r.Update(t.Context(), held))
	r.write("second", false)
	must(t, Restored{Namespace: "team", Release: r.Name, Name: "password", Occasion: "restore"}.Guard(t.Context(), r.Client))
	r.want("next", helmstore.Deployed, "same", "{false [password]} second/first")
}

func TestCopyWaitsOnlyForARevisionThatWasMade(t *testing.T) {
	for newest, want := range map[types.UID]bool{"before": true, "after": false} {
		r := newRestored(t, Restored{Newest: helmstore.Revision{UID: "before"}})
		r.Newest.UID, r.Inputs = newest, "present"
		isSettled, err := r.Settle(t.Context(), r.Client)
		if awaits := AwaitsHelm(r.secret(CopyName("password", "restore"))); err != nil || isSettled != want || awaits == want {
			t.Errorf("at revision %s: settled %t, awaits %t, %v", newest, isSettled, awaits, err)
		}
	}
}

func TestRestoredSecretKeepsOnlyTheChartsOwnResourcePolicy(t *testing.T) {
	for protectedFor, want := range map[string]string{"an earlier instance": "", "": helmstore.Keep} {
		secret := metav1.ObjectMeta{Annotations: map[string]string{
			helmstore.ResourcePolicyAnnotation: helmstore.Keep, provisionalAnnotation: protectedFor,
		}}
		MarkRestored(&secret, "blog")
		if got := secret.Annotations[helmstore.ResourcePolicyAnnotation]; got != want {
			t.Errorf("protected for %q, the Secret has the policy %q, want %q", protectedFor, got, want)
		}
	}
}
