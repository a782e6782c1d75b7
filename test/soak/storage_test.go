package soak

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// store is a server with the embedded etcd, and the objects that it must not lose.
type store struct {
	*harness.Env
	namespace string
	server    process.Service
	written   []*appsv1alpha1.ApplicationInstance
	// size is that of the next instance's values.
	size int
}

func TestStorage(t *testing.T) {
	t.Parallel()
	env := startCluster(t, cluster.Options{Without: append(cluster.Flux(), cluster.Controller, cluster.KubeControllerManager)})
	server, err := env.Processes.Service(cluster.APIServer)
	harness.Must(t, err)
	server.MayExit = true
	namespace := env.Namespace(t)
	for _, test := range []struct {
		name string
		run  func(*store, *testing.T)
	}{
		{"Crashes", (*store).crashes}, {"FullDisk", (*store).fullDisk}, {"Quota", (*store).quota}, {"Damage", (*store).damage},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &store{Env: env, namespace: namespace, server: server, size: 500 << 10}
			test.run(s, t)
			harness.Must(t, env.Processes.Kill(cluster.APIServer))
			wantNone(t, crashes(t, env, cluster.APIServer))
		})
	}
}

// restart kills the server, and starts it with further flags, which then stay.
func (s *store) restart(t *testing.T, args ...string) {
	t.Helper()
	s.server.Args = slices.Concat(s.server.Args, args)
	harness.Must(t, s.Processes.Kill(cluster.APIServer))
	harness.Must(t, s.Processes.Start(t.Context(), s.server))
}

func (s *store) snapshot(t *testing.T, verb, file, dir string) error {
	return s.Run(t, process.Command{Path: s.server.Path, Args: []string{"snapshot", verb, file, "--data-dir", dir}}).Err
}

// add creates a large instance.
func (s *store) add(t *testing.T) error {
	instance := s.Instance(s.namespace, fmt.Sprintf("large-%d", len(s.written)))
	instance.Spec.Values.Inline.Raw = fmt.Appendf(nil, `{"padding":%q}`, strings.Repeat("x", s.size))
	err := s.Client.Create(t.Context(), instance)
	if apierrors.IsAlreadyExists(err) {
		// etcd may carry out the write that passes its quota, and still refuse it.
		err = s.Client.Get(t.Context(), client.ObjectKeyFromObject(instance), instance)
	}
	if err == nil {
		s.written = append(s.written, instance)
	}
	return err
}

// edit writes the first instance again.
func (s *store) edit(t *testing.T) error {
	return s.Client.Patch(t.Context(), s.written[0], merge(fmt.Sprintf(`{"metadata":{"labels":{"edit":"%s"}}}`, s.written[0].ResourceVersion)))
}

// wantReads wants a list, a get and a watch to show just what was acknowledged.
func (s *store) wantReads(t *testing.T) {
	t.Helper()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(appsv1alpha1.SchemeGroupVersion.WithKind("ApplicationInstanceList"))
	harness.Must(t, s.Client.List(t.Context(), &list))
	if len(list.Items) != len(s.written) {
		t.Fatalf("%d instances are listed, and %d were written", len(list.Items), len(s.written))
	}
	for _, written := range []*appsv1alpha1.ApplicationInstance{s.written[0], s.written[len(s.written)-1]} {
		var read appsv1alpha1.ApplicationInstance
		if err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(written), &read); err != nil || read.ResourceVersion != written.ResourceVersion {
			t.Fatalf("%s was written at version %s, and is at %q: %v", written.Name, written.ResourceVersion, read.ResourceVersion, err)
		}
	}
	events, err := s.Client.Watch(t.Context(), &list)
	harness.Must(t, err)
	defer events.Stop()
	if event := <-events.ResultChan(); event.Type != "ADDED" {
		t.Fatalf("a watch began with %v", event)
	}
}

// fill repeats a write until it is refused.
func fill(t *testing.T, write func(*testing.T) error) error {
	t.Helper()
	for range 1000 {
		if err := write(t); err != nil {
			return err
		}
	}
	return nil
}

func wantNoRoom(t *testing.T, err error, text string) {
	t.Helper()
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || refusal.ErrStatus.Code != http.StatusInsufficientStorage || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want 507 with %q", err, text)
	}
}

// crashes kills the server in the midst of writes, once for each ten faults.
func (s *store) crashes(t *testing.T) {
	route := direct(s.Env, cluster.APIServer)
	registers, dice := newRegisters(t, route, route, s.Config), dice(300)
	stop := registers.start(t)
	kills := 1 + *faultCount/10
	for range kills {
		pause(t.Context(), time.Second)
		// A burst of requests begins with each beat.
		pause(t.Context(), registers.untilBeat()+time.Duration(dice.Int64N(int64(10*time.Millisecond))))
		s.restart(t)
	}
	pause(t.Context(), 2*time.Second)
	stop()
	summary, found := registers.check(t)
	wantNone(t, found)
	t.Logf("%d kills; %s", kills, summary)
}

func (s *store) fullDisk(t *testing.T) {
	volume := smallVolume(t, "400m")
	dir := filepath.Join(volume, "data")
	s.restart(t, "--data-dir="+dir)
	// A snapshot has etcd write out what it holds, so that nothing is under way as the volume fills.
	flush := func() { harness.Must(t, s.snapshot(t, "save", filepath.Join(t.TempDir(), "snapshot"), dir)) }
	const advice = "enlarged it or freed space"

	// The store's own growth takes the last of the room.
	other := filepath.Join(volume, "other")
	flush()
	occupy(t, other, 100*mebibyte)
	wantNoRoom(t, fill(t, s.add), advice)
	s.wantReads(t)
	harness.Must(t, os.Remove(other))
	harness.Must(t, s.edit(t))

	// Something else takes every byte, and does again while the server is down.
	flush()
	occupy(t, other, 0)
	wantNoRoom(t, s.edit(t), advice)
	wantNoRoom(t, s.Client.Delete(t.Context(), s.written[0]), advice)
	s.wantReads(t)
	harness.Must(t, os.Remove(other))
	s.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(dir, "reserve"))
		return err
	})
	harness.Must(t, s.edit(t))
	harness.Must(t, s.Processes.Kill(cluster.APIServer))
	occupy(t, other, 0)
	s.restart(t)
	wantNoRoom(t, s.add(t), advice)
	s.wantReads(t)

	harness.Must(t, os.Remove(other))
	harness.Must(t, s.add(t))
	s.restart(t)
	s.wantReads(t)
}

func (s *store) quota(t *testing.T) {
	s.restart(t, "--data-dir="+t.TempDir(), fmt.Sprint("--store-quota-bytes=", 16*mebibyte))

	// etcd keeps spare pages for several objects, and those of large ones would fill the last tenth of so small a store.
	harness.Must(t, s.add(t))
	s.size = 80 << 10

	// Objects fill it, and can still be deleted. Without a controller, that is two writes.
	const advice = "delete old Operations"
	var refusal error
	s.Eventually(t, func() error {
		// Freed pages may take so small a file to its quota first.
		if refusal = fill(t, s.add); !strings.Contains(fmt.Sprint(refusal), advice) {
			return fmt.Errorf("creations ended with %w", refusal)
		}
		applied := client.RawPatch(types.ApplyPatchType, []byte(`{"apiVersion":"apps.vworkspace.io/v1alpha1","kind":"CatalogEntry","metadata":{"name":"applied"}}`))
		err := s.Client.Patch(t.Context(), &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "applied"}}, applied, client.FieldOwner("test"), client.DryRunAll)
		if !strings.Contains(fmt.Sprint(err), advice) {
			return fmt.Errorf("an apply that would create an object got %w", err)
		}
		return nil
	})
	wantNoRoom(t, refusal, advice)
	s.wantReads(t)
	const deleted = 6
	for _, instance := range s.written[len(s.written)-deleted:] {
		s.Eventually(t, func() error { return s.Client.Delete(t.Context(), instance) })
		s.Eventually(t, func() error {
			return client.IgnoreNotFound(s.Client.Patch(t.Context(), instance, merge(`{"metadata":{"finalizers":null}}`)))
		})
	}
	s.written = s.written[:len(s.written)-deleted]
	s.Eventually(t, func() error { return s.add(t) })

	// History fills it, until etcd itself refuses.
	if err := fill(t, s.edit); !strings.Contains(fmt.Sprint(err), "database space exceeded") {
		t.Fatalf("the write that passed the quota got %v", err)
	}
	s.Eventually(t, func() error { return s.edit(t) })
	s.wantReads(t)
}

// damage shows what a user sees. The unit tests of internal/server/embeddedetcd try each kind of damage.
func (s *store) damage(t *testing.T) {
	dir := t.TempDir()
	s.restart(t, "--data-dir="+dir)
	harness.Must(t, s.add(t))
	harness.Must(t, s.Processes.Kill(cluster.APIServer))
	snapshot := filepath.Join(t.TempDir(), "snapshot")
	harness.Must(t, s.snapshot(t, "save", snapshot, dir))
	harness.Must(t, os.Truncate(filepath.Join(dir, "etcd", "member", "snap", "db"), 64<<10))
	for range 2 {
		if err := s.Processes.Start(t.Context(), s.server); !strings.Contains(fmt.Sprint(err), "is damaged") {
			t.Fatalf("a start on a damaged store gave %v", err)
		}
	}
	harness.Must(t, s.snapshot(t, "restore", snapshot, dir))
	s.restart(t)
	// The restore has written once more, to mark the instance for the controller.
	written, restored := s.written[0], &appsv1alpha1.ApplicationInstance{}
	harness.Must(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(written), restored))
	isSame := restored.UID == written.UID && restored.Generation == written.Generation && reflect.DeepEqual(restored.Spec, written.Spec)
	if !isSame || restored.Annotations[policy.StoreRestoredAnnotation] == "" {
		t.Fatalf("%s is back as it was written: %t; its annotations are %v", written.Name, isSame, restored.Annotations)
	}
	s.written[0] = restored
	s.wantReads(t)
}
