package servingcert

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
)

var (
	testOptions  = Options{Service: "system/api", Lifetime: 10 * time.Minute}
	testServices = []string{"v1.a.example.com", "v1.b.example.com"}
)

// world is a host cluster with two replicas.
type world struct {
	*testing.T
	core     *fake.Clientset
	dynamic  *dynamicfake.FakeDynamicClient
	clock    *clocktesting.FakeClock
	replicas []*Rotator
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, core: fake.NewClientset(), dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()),
		clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	for _, name := range testServices {
		w.register(name, "api")
	}
	w.replicas = []*Rotator{w.newReplica(), w.newReplica()}
	w.syncAll()
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) register(name, service string) {
	var object unstructured.Unstructured
	w.must(object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService",
		"metadata":{"name":%q},"spec":{"service":{"namespace":"system","name":%q}}}`, name, service)))
	w.must(w.dynamic.Tracker().Create(apiServiceResource, &object, ""))
}

func (w *world) newReplica() *Rotator {
	return &Rotator{options: testOptions, apiServices: testServices, core: w.core.CoreV1(), dynamic: w.dynamic, clock: w.clock}
}

func (w *world) syncAll() {
	w.Helper()
	for _, replica := range w.replicas {
		w.must(replica.RunOnce(w.Context()))
	}
}

func (w *world) bundle(name string) []byte {
	service, err := getAPIService(w.Context(), w.dynamic, name)
	w.must(err)
	return service.Spec.CABundle
}

// checkTrusted does what kube-apiserver does, with a given bundle, for every replica.
func (w *world) checkTrusted(bundle []byte) {
	w.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	for _, replica := range w.replicas {
		served, err := parse(replica.CurrentCertKeyContent())
		w.must(err)
		_, err = served.leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "api.system.svc", CurrentTime: w.clock.Now()})
		w.must(err)
	}
}

// run lets time pass, with replicas that miss turns and a kube-apiserver that lags.
// It returns how many certificates were served.
func (w *world) run(duration time.Duration) int {
	w.Helper()
	const lag = 3
	random := rand.New(rand.NewPCG(1, 2))
	served := map[string]bool{}
	var seen [][]byte
	for turn := range int(duration / testOptions.period()) {
		w.clock.Step(testOptions.period())
		for i, replica := range w.replicas {
			if (turn+i)%lag == 0 || random.IntN(2) == 0 {
				w.must(replica.RunOnce(w.Context()))
			}
			served[string(replica.serving.chain)] = true
			w.checkTrusted(w.bundle(testServices[1]))
		}
		seen = append(seen, w.bundle(testServices[0]))
		w.checkTrusted(seen[max(0, turn-lag)])
	}
	return len(served)
}

func TestEveryReplicaIsTrustedThroughRollovers(t *testing.T) {
	w := newWorld(t)
	first := w.replicas[0].serving
	if served := w.run(2 * testOptions.Lifetime); served != 4 {
		t.Errorf("%d certificates were served in two lifetimes, want 4", served)
	}
	if bytes.Contains(w.bundle(testServices[0]), first.ca) {
		t.Error("the first CA is still trusted")
	}
}

func TestNothingIsWrittenAtRest(t *testing.T) {
	w := newWorld(t)
	w.run(2 * testOptions.pause())
	w.core.ClearActions()
	w.dynamic.ClearActions()
	w.syncAll()
	for _, action := range append(w.core.Actions(), w.dynamic.Actions()...) {
		if action.GetVerb() != "get" {
			t.Errorf("%s on %s", action.GetVerb(), action.GetResource().Resource)
		}
	}
}

func TestRolloverWaitsForEveryAPIService(t *testing.T) {
	w := newWorld(t)
	first := w.replicas[0].serving
	w.dynamic.PrependReactor("patch", "apiservices", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.(clienttesting.PatchAction).GetName() == testServices[1], nil, errors.New("refused")
	})
	w.clock.Step(testOptions.Lifetime / 2)
	for range 4 {
		if err := w.replicas[0].RunOnce(t.Context()); err == nil {
			t.Fatal("the refusal was not reported")
		}
		w.clock.Step(testOptions.Lifetime / 9)
	}
	if !bytes.Equal(w.replicas[0].serving.chain, first.chain) {
		t.Error("a certificate is served that one APIService doesn't trust")
	}
}

func TestLostSecretIsReplacedWithoutAGap(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"deleted": func(w *world) {
			w.must(w.core.CoreV1().Secrets("system").Delete(w.Context(), "api-tls", metav1.DeleteOptions{}))
		},
		"damaged": func(w *world) {
			_, err := w.core.CoreV1().Secrets("system").Update(w.Context(), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: "api-tls"}, Data: map[string][]byte{"tls.crt": []byte("x"), "since": []byte("y")},
			}, metav1.UpdateOptions{})
			w.must(err)
		},
		"deleted, and a new replica is first to see it": func(w *world) {
			w.must(w.core.CoreV1().Secrets("system").Delete(w.Context(), "api-tls", metav1.DeleteOptions{}))
			w.replicas = append(w.replicas, w.newReplica())
			w.must(w.replicas[2].RunOnce(w.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			first := w.replicas[0].serving
			lose(w)
			w.run(5 * testOptions.pause() / 2)
			if bytes.Contains(w.bundle(testServices[0]), first.ca) {
				t.Error("the lost certificate is still trusted")
			}
		})
	}
}

func TestUnusableCertificateIsReplacedAtOnce(t *testing.T) {
	for name, jump := range map[string]time.Duration{"expired while off": 2 * testOptions.Lifetime, "clock set back": -2 * clockSkew} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.clock.Step(jump)
			w.syncAll()
			w.checkTrusted(w.bundle(testServices[0]))
		})
	}
}

func TestOnlyOurAPIServicesAreTouched(t *testing.T) {
	w := newWorld(t)
	w.must(w.dynamic.Tracker().Delete(apiServiceResource, "", testServices[0]))
	w.register(testServices[0], "other")
	replica := w.newReplica()
	if err := replica.RunOnce(t.Context()); err == nil || !strings.Contains(err.Error(), "doesn't point at Service system/api") {
		t.Errorf("got %v", err)
	}
	if len(w.bundle(testServices[0])) > 0 {
		t.Error("another server's APIService got our bundle")
	}
	if replica.serving == nil {
		t.Error("the replica has no certificate")
	}
}

func TestValidate(t *testing.T) {
	for _, tc := range []struct {
		options Options
		files   bool
		want    string
	}{
		{NewOptions(), true, ""},
		{testOptions, false, ""},
		{testOptions, true, "excludes --tls-cert-file"},
		{Options{Service: "api", Lifetime: time.Hour}, false, "NAMESPACE/NAME"},
		{Options{Service: "a/b/c", Lifetime: time.Hour}, false, "NAMESPACE/NAME"},
		{Options{Service: "a/b", Lifetime: 59 * time.Second}, false, "1m0s or more"},
	} {
		if err := tc.options.Validate(tc.files); (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%+v: got %v, want %q", tc, err, tc.want)
		}
	}
}
