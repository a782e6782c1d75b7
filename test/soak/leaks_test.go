package soak

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	mebibyte = 1 << 20
	// warmUp is how long bounded caches take to fill, and the store to hold two compactions' worth of history.
	warmUp = 15 * time.Minute
)

// gauge is a series that must stay flat.
type gauge struct {
	program, metric string
	// slack is the growth that is put down to chance.
	slack float64
}

var gauges = []gauge{
	{cluster.APIServer, "go_goroutines", 10},
	{cluster.APIServer, "go_gc_heap_live_bytes", 2 * mebibyte},
	{cluster.APIServer, "process_open_fds", 3},
	{cluster.APIServer, "vworkspace_store_used_bytes", mebibyte},
	{cluster.APIServer, "vworkspace_store_size_bytes", 2 * mebibyte},
	{cluster.Controller, "go_goroutines", 10},
	{cluster.Controller, "go_gc_heap_live_bytes", mebibyte},
	{cluster.Controller, "process_open_fds", 3},
}

type sample map[gauge]float64

// TestChurn compares the last third of a run with the middle one.
func TestChurn(t *testing.T) {
	t.Parallel()
	// The short form is over before anything is warm, and finds only what grows fast.
	pace, sampleCount, leeway := 2*time.Second, 120, 1.0
	if *churnTime < 3*warmUp {
		pace, sampleCount, leeway = 300*time.Millisecond, 12, 5
	}
	env := startCluster(t, cluster.Options{})
	found := &breaches{}
	w := newWorkload(t, env, tenantAccount(t, env), found, pace)
	stop := w.start(t)
	var samples []sample
	ticker := time.NewTicker(*churnTime / time.Duration(sampleCount))
	defer ticker.Stop()
	for range sampleCount {
		<-ticker.C
		samples = append(samples, measure(t, env))
	}
	stop()
	wantNone(t, slices.Concat(w.settle(t, cluster.Controller), found.all(), crashes(t, env, cluster.APIServer, cluster.Controller)))
	t.Log(w.ledger)

	third := len(samples) / 3
	middle, last := floor(samples[third:2*third]), floor(samples[2*third:])
	for _, g := range gauges {
		var sixths []string
		for part := range slices.Chunk(samples, third/2) {
			sixths = append(sixths, fmt.Sprintf("%.0f", floor(part)[g]))
		}
		t.Logf("%s %s, the least in each sixth of the run: %s", g.program, g.metric, strings.Join(sixths, " "))
	}
	wantNone(t, growth(middle, last, leeway))

	plantLeaks(t, env)
	env.Eventually(t, func() error {
		caught := fmt.Sprint(growth(last, measure(t, env), leeway))
		for _, g := range gauges {
			if !strings.Contains(caught, g.program+" "+g.metric) {
				return fmt.Errorf("the check missed what was planted in %s; it found %s", g.metric, caught)
			}
		}
		return nil
	})
}

// floor holds each gauge's least value. A leak raises it, and a burst of work doesn't.
func floor(samples []sample) sample {
	least := sample{}
	for _, g := range gauges {
		least[g] = math.Inf(1)
		for _, s := range samples {
			least[g] = min(least[g], s[g])
		}
	}
	return least
}

func growth(before, after sample, leeway float64) (found []breach) {
	for _, g := range gauges {
		if after[g] > before[g]+g.slack*leeway {
			found = append(found, breachOf(staysFlat, "%s %s grew from %.0f to %.0f", g.program, g.metric, before[g], after[g]))
		}
	}
	return found
}

func measure(t *testing.T, env *harness.Env) sample {
	t.Helper()
	// The server collects its garbage before it serves this, which brings its live heap up to date.
	fetch(t, direct(env, cluster.APIServer), "/debug/pprof/heap?gc=1")
	values := sample{}
	for program, config := range map[string]*rest.Config{
		cluster.APIServer:  direct(env, cluster.APIServer),
		cluster.Controller: {Host: "http://" + env.Addr(cluster.MetricsPort(cluster.Controller))},
	} {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(bytes.NewReader(fetch(t, config, "/metrics")))
		harness.Must(t, err)
		for _, g := range gauges {
			if g.program != program {
				continue
			}
			series := families[g.metric].GetMetric()
			if len(series) != 1 {
				t.Fatalf("%s exports %d series of %s", program, len(series), g.metric)
			}
			values[g] = series[0].GetGauge().GetValue()
		}
	}
	return values
}

func fetch(t *testing.T, config *rest.Config, uri string) (body []byte) {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	harness.Must(t, err)
	harness.Must(t, process.Await(t.Context(), uri, func(ctx context.Context) error {
		body, err = client.RESTClient().Get().RequestURI(uri).SetHeader("Accept", "text/plain").DoRaw(ctx)
		return err
	}))
	return body
}

// plantLeaks makes both programs hold connections, goroutines and data that nothing frees,
// twice as much as the short form allows.
func plantLeaks(t *testing.T, env *harness.Env) {
	t.Helper()
	config := direct(env, cluster.APIServer)
	config.NextProtos = []string{"http/1.1"}
	client, err := kubernetes.NewForConfig(config)
	harness.Must(t, err)
	for i := range 100 {
		stream, err := client.RESTClient().Get().RequestURI("/apis/ops.vworkspace.io/v1alpha1/clusters?watch=true").Stream(t.Context())
		harness.Must(t, err)
		t.Cleanup(func() { _ = stream.Close() })
		meta := metav1.ObjectMeta{Name: fmt.Sprintf("leak-%d", i), Annotations: map[string]string{"padding": strings.Repeat("x", 200<<10)}}
		env.Create(t, &appsv1alpha1.CatalogEntry{ObjectMeta: meta})
		idle, err := net.Dial("tcp", env.Addr(cluster.MetricsPort(cluster.Controller)))
		harness.Must(t, err)
		t.Cleanup(func() { _ = idle.Close() })
	}
}
