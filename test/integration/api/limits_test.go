package api

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func withPadding[T client.Object](object T, size int) T {
	object.SetAnnotations(map[string]string{"padding": strings.Repeat("x", size)})
	return object
}

// onOwnServer returns a client of another server, which ends with the test.
func (n *tenant) onOwnServer(t *testing.T, dataDir string, args ...string) client.Client {
	t.Helper()
	config := at(secondServer(t, dataDir, args...), n.Config)
	direct, err := client.New(config, client.Options{Scheme: n.Client.Scheme(), Mapper: n.Client.RESTMapper()})
	harness.Must(t, err)
	return direct
}

func TestNamespaceLimits(t *testing.T) {
	t.Parallel()
	n, dataDir := newTenant(t), t.TempDir()
	large := withPadding(n.operation("large", opsv1alpha1.TypeUpgrade), 60<<10)
	local := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "local"}}
	setLimits := func(t *testing.T, c client.Client, limits string) {
		harness.Must(t, c.Patch(t.Context(), local,
			merge(`{"spec":{"namespacePolicies":[{"name":"all","allowedOperationTemplates":["*"],"limits":`+limits+`}]}}`)))
	}
	wantLimit := func(t *testing.T, err error, name string) {
		t.Helper()
		wantRefusal(t, err, http.StatusForbidden, "limit "+name, "raise limits."+name)
		wantCause(t, err, http.StatusForbidden, opsv1alpha1.CauseLimitExceeded)
	}

	t.Run("first", func(t *testing.T) {
		c, ctx := n.onOwnServer(t, dataDir), t.Context()
		app, schedule := n.instance("app"), n.schedule("nightly", opsv1alpha1.TypeBackup)
		for _, object := range []client.Object{local, app, schedule, large} {
			harness.Must(t, c.Create(ctx, object))
		}
		setLimits(t, c, `{"unfinishedOperations":10,"storedBytes":"64Ki"}`)

		text := strings.Repeat("y", 30<<10)
		for _, object := range []client.Object{app, schedule, large} {
			wantLimit(t, c.Patch(ctx, object, merge(`{"metadata":{"annotations":{"more":"`+text+`"}}}`)), "storedBytes")
		}
		applied := `{"apiVersion":"apps.vworkspace.io/v1alpha1","kind":"ApplicationInstance","metadata":{"name":"app"},` +
			`"spec":{"values":{"inline":{"text":"` + text + `"}}}}`
		wantLimit(t, c.Patch(ctx, app, client.RawPatch(types.ApplyPatchType, []byte(applied)), client.FieldOwner("git")), "storedBytes")
		owned := app.DeepCopy()
		owned.ManagedFields[0].FieldsV1.SetRawString(`{"f:` + text + `":{}}`)
		wantLimit(t, c.Update(ctx, owned), "storedBytes")

		// A name that is taken is refused only by the store, after admission.
		for range 20 {
			if err := c.Create(ctx, n.operation("large", opsv1alpha1.TypeUpgrade)); !apierrors.IsAlreadyExists(err) {
				t.Fatalf("got %v", err)
			}
		}
		var created atomic.Int32
		var all sync.WaitGroup
		for i := range 30 {
			all.Go(func() {
				if c.Create(ctx, n.operation(fmt.Sprint("flood-", i), opsv1alpha1.TypeUpgrade)) == nil {
					created.Add(1)
				}
			})
		}
		all.Wait()
		wantEqual(t, "the Operations beside the first", created.Load(), 9)
	})

	t.Run("restarted", func(t *testing.T) {
		c, ctx := n.onOwnServer(t, dataDir), t.Context()
		wantLimit(t, c.Create(ctx, n.operation("next", opsv1alpha1.TypeUpgrade)), "unfinishedOperations")
		setLimits(t, c, `{"unfinishedOperations":10,"storedBytes":"1Ki"}`)
		harness.Must(t, c.Patch(ctx, large, merge(`{"spec":{"cancel":true}}`), client.FieldOwner("another")))
		harness.Must(t, c.Status().Patch(ctx, large, merge(`{"status":{"phase":"Cancelled"}}`)))

		wantLimit(t, c.Create(ctx, withPadding(n.operation("next", opsv1alpha1.TypeUpgrade), 10<<10)), "storedBytes")
		harness.Must(t, c.Create(ctx, withPadding(n.operation("restore", opsv1alpha1.TypeRestore), 10<<10), client.DryRunAll))
		harness.Must(t, c.Delete(ctx, large))
		harness.Must(t, c.Patch(ctx, large, merge(`{"metadata":{"finalizers":null}}`)))
		setLimits(t, c, `{"unfinishedOperations":10,"storedBytes":"8Ki"}`)
		n.Eventually(t, func() error { return c.Create(ctx, withPadding(n.operation("next", opsv1alpha1.TypeUpgrade), 10<<10)) })
	})
}

func TestTheStoresLastTenthIsForBackupsAndRestores(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	c, ctx, app := n.onOwnServer(t, t.TempDir(), fmt.Sprint("--store-quota-bytes=", 16<<20)), t.Context(), n.instance("app")
	harness.Must(t, c.Create(ctx, app))
	count := 0
	isClosed := func(err error) bool { return strings.Contains(fmt.Sprint(err), "takes no new objects") }
	// Compaction may open the store again for a moment, so each try fills it anew.
	n.Eventually(t, func() error {
		var err error
		for err == nil {
			count++
			err = c.Create(ctx, withPadding(n.operation(fmt.Sprint("filler-", count), opsv1alpha1.TypeRunCommand), 80<<10))
		}
		if !isClosed(err) {
			return err
		}
		for _, kind := range []opsv1alpha1.OperationType{opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore} {
			if err := c.Create(ctx, n.operation(fmt.Sprint(strings.ToLower(string(kind)), count), kind)); err != nil {
				return err
			}
		}
		growth := merge(`{"metadata":{"annotations":{"more":"` + strings.Repeat("y", 4<<10) + `"}}}`)
		if err := c.Patch(ctx, app.DeepCopy(), growth, client.DryRunAll); !isClosed(err) {
			return fmt.Errorf("a growing edit got %w", err)
		}
		return nil
	})
}
