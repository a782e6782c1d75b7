package catalog

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const index = `{entries: {app: [{version: 1.0.0, appVersion: "7"}], next: [{version: 2.0.0}]}}`

// bench is a reconciler with a fake cluster and clock, and one server whose requests it counts.
type bench struct {
	*reconciler
	t        *testing.T
	time     *clocktesting.FakePassiveClock
	ended    chan reconcile.Request
	host     string
	requests atomic.Int32
}

func newBench(t *testing.T, handler http.HandlerFunc) *bench {
	b := &bench{t: t, time: clocktesting.NewFakePassiveClock(time.Unix(2e9, 5e8)), ended: make(chan reconcile.Request, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	b.host = server.Listener.Addr().String()
	cluster := &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "here"}}
	cluster.Spec.ChartSources = &opsv1alpha1.ChartSources{Insecure: []string{server.URL + "/open", "oci://" + b.host}}
	store := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(cluster).WithStatusSubresource(&appsv1alpha1.CatalogEntry{}).Build()
	b.reconciler = &reconciler{
		client: store, reader: reader{secrets: store, namespace: "system", timeLimit: time.Hour}, clock: b.time, interval: time.Hour,
		lifetime: t.Context(), enqueue: func(request reconcile.Request) { b.ended <- request }, entries: map[string]*tracked{},
	}
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// add creates an entry. Its address has HOST for the server's.
func (b *bench) add(name, address string) *appsv1alpha1.CatalogEntry {
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1}}
	entry.Spec.Chart = &appsv1alpha1.CatalogChart{URL: strings.Replace(address, "HOST", b.host, 1), Name: "app"}
	b.must(b.client.Create(b.t.Context(), entry))
	return entry
}

func (b *bench) edit(entry *appsv1alpha1.CatalogEntry) {
	entry.Generation++
	b.must(b.client.Update(b.t.Context(), entry))
}

// pass reconciles once, and returns the time until the next.
func (b *bench) pass(entry *appsv1alpha1.CatalogEntry) time.Duration {
	b.t.Helper()
	key := client.ObjectKeyFromObject(entry)
	result, err := b.Reconcile(b.t.Context(), reconcile.Request{NamespacedName: key})
	b.must(err)
	b.must(client.IgnoreNotFound(b.client.Get(b.t.Context(), key, entry)))
	return result.RequeueAfter
}

// after moves the clock, and reconciles until no read of the entry is under way.
func (b *bench) after(elapsed time.Duration, entry *appsv1alpha1.CatalogEntry) time.Duration {
	b.t.Helper()
	b.time.SetTime(b.time.Now().Add(elapsed))
	for {
		if wait := b.pass(entry); wait > 0 {
			return wait
		}
		<-b.ended
	}
}

func (b *bench) expect(entry *appsv1alpha1.CatalogEntry, parts ...string) {
	b.t.Helper()
	ready := meta.FindStatusCondition(entry.Status.Conditions, appsv1alpha1.ConditionReady)
	got := fmt.Sprintf("%s/%s %s %v", ready.Status, ready.Reason, ready.Message, entry.Status.Versions)
	for _, part := range parts {
		if !strings.Contains(got, part) || ready.ObservedGeneration != entry.Generation {
			b.t.Errorf("%s is %s at generation %d, want %q", entry.Name, got, ready.ObservedGeneration, part)
		}
	}
}

func (b *bench) expectRequests(when string, want int32) {
	b.t.Helper()
	if got := b.requests.Swap(0); got != want {
		b.t.Errorf("%s: %d requests, want %d", when, got, want)
	}
}

func serveIndex(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, index)
}

func TestARepositoryIsReadOnceAnIntervalAndWhenTheChartChanges(t *testing.T) {
	b := newBench(t, serveIndex)
	entry := b.add("app", "http://HOST/open")
	if wait := b.after(0, entry); wait != time.Hour {
		t.Errorf("the next read is in %s", wait)
	}
	b.expect(entry, "True/VersionsListed", "[{1.0.0 7}]")
	b.expectRequests("at first", 1)

	stored, checked := entry.ResourceVersion, entry.Status.LastCheckedTime.Time
	b.after(time.Minute, entry)
	clear(b.entries)
	if b.after(time.Minute, entry); entry.ResourceVersion != stored {
		t.Error("an entry at rest was written, before a restart or after it")
	}
	entry.Spec.Versions = &appsv1alpha1.VersionRules{Minimum: "1.0.0"}
	b.edit(entry)
	b.after(0, entry)
	b.expect(entry, "True/")
	b.expectRequests("within the interval", 0)

	if b.after(58*time.Minute, entry); entry.Status.LastCheckedTime.Sub(checked) != time.Hour {
		t.Errorf("last checked at %s", entry.Status.LastCheckedTime)
	}
	b.expectRequests("after the interval", 1)

	entry.Spec.Chart.Name = "next"
	b.edit(entry)
	b.after(0, entry)
	b.expect(entry, "True/", "[{2.0.0 }]")
}

func TestAFailureShowsKeepsTheVersionsAndIsTriedAgain(t *testing.T) {
	var isDown atomic.Bool
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		if isDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		serveIndex(w, r)
	})
	entry := b.add("app", "http://HOST/open")
	wait := b.after(0, entry)
	isDown.Store(true)
	for want := firstRetry; want < 4*time.Hour; want *= 2 {
		if wait = b.after(wait, entry); wait != min(want, time.Hour) {
			t.Errorf("tried again in %s, want %s", wait, want)
		}
	}
	b.expect(entry, "False/RepositoryUnreadable", "status 503", "[{1.0.0 7}]")
	stored := entry.ResourceVersion
	clear(b.entries)
	if wait = b.after(0, entry); entry.ResourceVersion != stored {
		t.Error("a restart wrote the same failure again")
	}
	isDown.Store(false)
	b.after(wait, entry)
	b.expect(entry, "True/")
}

func TestSlowRepositoriesDelayNoOtherEntry(t *testing.T) {
	const slowOnes = 40
	arrived, abandoned := make(chan bool, slowOnes+1), make(chan bool, slowOnes+1)
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "slow") {
			arrived <- true
			<-r.Context().Done()
			abandoned <- true
		}
		serveIndex(w, r)
	})
	var slow []*appsv1alpha1.CatalogEntry
	for i := range slowOnes {
		slow = append(slow, b.add(fmt.Sprint("slow-", i), "http://HOST/open/slow"))
		b.pass(slow[i])
		<-arrived
	}
	b.expect(slow[0], "Unknown/ReadingRepository")
	quick := b.add("quick", "http://HOST/open")
	b.after(0, quick)
	b.expect(quick, "True/")

	// A mended address doesn't wait for the old one, and a deleted entry's read ends.
	slow[0].Spec.Chart.URL = quick.Spec.Chart.URL
	b.edit(slow[0])
	b.after(0, slow[0])
	b.expect(slow[0], "True/")
	for _, entry := range slow {
		b.must(b.client.Delete(t.Context(), entry))
		b.pass(entry)
		<-abandoned
	}

	hasty := newBench(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	hasty.reader.timeLimit = 50 * time.Millisecond
	late := hasty.add("late", "http://HOST/open")
	hasty.after(0, late)
	hasty.expect(late, "False/", "did not answer in time")
}

func TestPlainHTTPAndSecrets(t *testing.T) {
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "hunter2" {
			serveIndex(w, r)
		}
	})
	entry := b.add("app", "http://HOST/closed")
	b.after(0, entry)
	b.expect(entry, "False/", "chartSources.insecure")

	login := func(namespace string) *corev1.Secret {
		data := map[string][]byte{"username": []byte("ann"), "password": []byte("hunter2")}
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "login"}, Data: data}
	}
	b.must(b.client.Create(t.Context(), login("team")))
	entry.Spec.Chart.URL, entry.Spec.Chart.SecretRef = "http://"+b.host+"/open", &appsv1alpha1.SecretReference{Name: "login"}
	b.edit(entry)
	wait := b.after(0, entry)
	b.expect(entry, "False/", "Secret login, which namespace system doesn't have")
	b.expectRequests("so far", 0)

	b.must(b.client.Create(t.Context(), login("system")))
	b.after(wait, entry)
	b.expect(entry, "True/")
}

func TestARegistryIsAskedForEachAppVersionOnce(t *testing.T) {
	var tags []string
	content := map[string]string{}
	for i := range maxLookups + 5 {
		tag, config := fmt.Sprintf("1.%d.0", i), fmt.Sprintf(`{"appVersion":"%d"}`, i)
		if i == 0 {
			config = `{}`
		}
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(config)))
		tags, content[digest], content[tag] = append(tags, tag), config, fmt.Sprintf(`{"config":{"digest":%q,"size":%d}}`, digest, len(config))
	}
	list, _ := json.Marshal(map[string][]string{"tags": tags})
	content["list"] = string(list)
	b := newBench(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, content[path.Base(r.URL.Path)]) })
	entry := b.add("app", "oci://HOST/charts")
	b.after(0, entry)
	b.expect(entry, "[{1.29.0 29} ", "{1.5.0 5} {1.4.0 }")
	b.expectRequests("the first read", 1+2*maxLookups)
	b.after(time.Hour, entry)
	b.expect(entry, "[{1.29.0 29} ", "{1.1.0 1} {1.0.0 }]")
	b.expectRequests("the second", 1+2*5)
	b.after(time.Hour, entry)
	b.expectRequests("the third", 1)
}
