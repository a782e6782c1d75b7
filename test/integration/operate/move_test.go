package operate

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/oldoperator"
)

// moveThrough runs the move through a proxy, which tells of each write that the cluster has taken, before the program can know.
func moveThrough(t *testing.T, site *oldoperator.Site, wrote func(request string, kill func()), args ...string) (string, error) {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	host, err := url.Parse(site.Config.Host)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(host)
	proxy.Transport, err = rest.TransportFor(site.Config)
	harness.Must(t, err)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(response *http.Response) error {
		if request := response.Request; request.Method != http.MethodGet && response.StatusCode < http.StatusMultipleChoices {
			wrote(request.Method+" "+request.URL.Path, kill)
		}
		return ctx.Err()
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() == nil {
			proxy.ServeHTTP(w, r)
		}
		// A killed program must get no further, not even by an error.
		if ctx.Err() != nil {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, cluster.WriteKubeconfig(kubeconfig, &rest.Config{Host: server.URL}))
	return site.Move(ctx, t, append(args, "--kubeconfig", kubeconfig)...)
}

func TestMoveSurvivesAKillAfterEachWrite(t *testing.T) {
	t.Parallel()
	site := oldoperator.Start(t, cluster.Options{}, "{message: kept}")
	before := site.Running(t)
	noWrite := func(request string, _ func()) { t.Errorf("it sent %s", request) }

	plan, err := moveThrough(t, site, noWrite, "--dry-run")
	harness.Must(t, err)
	harness.WantText(t, plan, "2 ApplicationInstances, 4 Operations, 1 Cluster.", "Cluster spec.registrationToken: prod", "Operation status.logsRef.url: team/backup",
		"ApplicationInstance team/wiki: spec.integrations", "Operation team/waiting is unfinished", "jobs.batch team/running")
	if _, err := os.Stat(site.Saved); err == nil || strings.Contains(plan, "one-time-token") {
		t.Error("the dry run wrote files, or showed a credential")
	}
	site.Kubectl(t, "label", "namespace", oldoperator.Namespace, "managed-by-")
	refused, err := moveThrough(t, site, noWrite)
	harness.WantText(t, fmt.Sprint(refused, err), "Problems:", "managed-by=vworkspace", "exit status 1")
	site.Kubectl(t, "label", "namespace", oldoperator.Namespace, "managed-by=vworkspace")

	var writes []string
	for installed, allowed, interfered := false, false, false; ; {
		count := len(writes)
		out, err := moveThrough(t, site, func(request string, kill func()) {
			if _, err := os.Stat(filepath.Join(site.Saved, "before.json")); err != nil {
				t.Errorf("%s came before the saving", request)
			}
			writes = append(writes, request)
			kill()
		})
		if err == nil {
			harness.WantText(t, out, "The move is complete", "team/wiki is suspended")
			break
		}
		switch killed := len(writes) > count && len(writes) < 50; {
		case killed && !interfered && strings.HasSuffix(writes[count], "/applicationinstances/wiki"):
			interfered = true
			testRunningOperatorStopsTheMove(t, site)
		case killed:
		case !installed && strings.Contains(out, oldoperator.InstallNow):
			installed = true
			site.Install(t)
		case !allowed && strings.Contains(out, "2 of 7 objects are not loaded"):
			allowed = true
			site.AllowRepository(t)
		default:
			t.Fatalf("after %q: %v\n%s", writes, err, out)
		}
	}
	t.Logf("killed after each of:\n%s", strings.Join(writes, "\n"))
	if !slices.ContainsFunc(writes, func(write string) bool { return strings.HasSuffix(write, "/applicationinstances/wiki") }) {
		t.Error("the running operator was never tried")
	}

	site.AwaitTakeOver(t)
	if diff := cmp.Diff(before, site.Running(t)); diff != "" {
		t.Errorf("what was running has changed:\n%s", diff)
	}
	wantHistory(t, site)

	// The control plane applies as before, and a finished move brings nothing back.
	harness.Must(t, site.TryKubectl(t, strings.ReplaceAll(site.Manifests, "catalogId: sample", "catalogId: other"),
		"apply", "--server-side", "--field-manager=control-plane", "--dry-run=server", "--selector=app.vworkspace.io/managed-by=control-plane", "-f", "-").Err)
	site.Kubectl(t, "delete", "operation", "backup", "--namespace", oldoperator.Namespace)
	_, err = moveThrough(t, site, noWrite)
	harness.Must(t, err)
}

func testRunningOperatorStopsTheMove(t *testing.T, site *oldoperator.Site) {
	reconcile := func() error {
		return site.TryKubectl(t, "", "patch", "applicationinstance", "blog", "--namespace", oldoperator.Namespace,
			"--type=merge", "--patch", `{"metadata":{"finalizers":["apps.vworkspace.io/finalizer"]}}`).Err
	}
	harness.Must(t, reconcile())
	out, _ := moveThrough(t, site, func(request string, _ func()) {
		if err := reconcile(); err != nil || !strings.HasPrefix(request, "PATCH") {
			t.Errorf("after %s: %v", request, err)
		}
	})
	harness.WantText(t, out, "has a finalizer again")
}

func wantHistory(t *testing.T, site *oldoperator.Site) {
	t.Helper()
	got := map[string]string{}
	for _, name := range []string{"backup", "orphaned", "running", "waiting"} {
		op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: oldoperator.Namespace, Name: name}}
		site.Await(t, op, func() error {
			if op.Status.ObservedGeneration != op.Generation {
				return fmt.Errorf("the controller has not seen it")
			}
			return nil
		})
		got[name] = fmt.Sprint(op.Status.Phase, " ", meta.FindStatusCondition(op.Status.Conditions, string(op.Status.Phase)).Reason, " ", op.Status.Outputs)
	}
	if diff := cmp.Diff(map[string]string{
		"backup":   "Succeeded EngineCompleted map[backupName:backup items:12]",
		"orphaned": "Succeeded EngineCompleted map[]",
		"running":  "Failed InterruptedByMove map[]",
		"waiting":  "Cancelled InterruptedByMove map[]",
	}, got); diff != "" {
		t.Errorf("the history:\n%s", diff)
	}
	var jobs batchv1.JobList
	harness.Must(t, site.Client.List(t.Context(), &jobs, client.InNamespace(oldoperator.Namespace)))
	if len(jobs.Items) != 1 || len(jobs.Items[0].OwnerReferences) > 0 {
		t.Errorf("want only the old Job, without an owner; got %v", jobs.Items)
	}
}
