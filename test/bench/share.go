package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const (
	// The flooder's instances have even numbers, and the neighbour's odd ones.
	flooder, bystander = 0, 1
	largeInstances     = 8
	largeValuesBytes   = 500 << 10
	largePatchBytes    = 254 << 10
	// paddingBytes brings an Operation close to the 8 KiB that don't count.
	paddingBytes = 5 << 10
	// rewriteTime is twice as long as the watch cache means to keep old versions.
	rewriteTime = 150 * time.Second
)

// sharing is a cluster with two tenants. Without Flux no instance gets ready, so every Operation waits.
type sharing struct {
	*site
	population
}

// share measures the server's memory while one tenant floods it at every limit, and another asks for Restores.
func (b *bench) share(ctx context.Context) error {
	say("Flooding one namespace at every limit")
	site, err := newSite(ctx, fluxPrograms...)
	if err != nil {
		return err
	}
	defer site.close()
	s := sharing{site, population{ours, 2}}
	if err := s.moveIn(ctx); err != nil {
		return err
	}
	heapBefore, heapErr := s.liveHeap(ctx, cluster.APIServer)
	before, err := s.residentMiB(cluster.APIServer)
	if err = cmp.Or(heapErr, err); err != nil {
		return err
	}

	var peak float64
	var restores sample
	group, running := errgroup.WithContext(ctx)
	flooding, endFlood := context.WithCancel(running)
	group.Go(func() error {
		defer endFlood()
		return b.floodAtLimits(running, s, func() {
			resident, _ := s.residentMiB(cluster.APIServer)
			say("The server has grown by %.0f MiB", resident-before)
		})
	})
	group.Go(func() error {
		return repeat(flooding, 50*time.Millisecond, func() error {
			resident, err := s.residentMiB(cluster.APIServer)
			peak = max(peak, resident)
			return err
		})
	})
	group.Go(func() error {
		return repeat(flooding, 3*time.Second, func() error {
			start := time.Now()
			err := s.neighbour.send(running, s.restore(bystander, len(restores.latencies)+1))
			restores.latencies = append(restores.latencies, time.Since(start))
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	heap, err := s.liveHeap(ctx, cluster.APIServer)
	if err != nil {
		return err
	}
	b.report.set("shareLiveHeapGrowthMiB", (heap-heapBefore)/mebibyte)
	b.report.set("sharePeakGrowthMiB", peak-before)
	b.report.set("shareGrowthPerStoredBytes", (peak-before)*mebibyte/policy.DefaultStoredBytes)
	b.report.set("shareRestoresAdmitted", float64(len(restores.latencies)))
	b.report.setLatency("shareRestore", restores)
	if b.profiles == "" {
		return nil
	}
	return s.saveProfile(ctx, cluster.APIServer, "heap?gc=1", filepath.Join(b.profiles, "share-apiserver-heap.pprof"))
}

// moveIn gives each tenant an instance and a first Restore, so that what any first request loads isn't counted as growth.
func (s sharing) moveIn(ctx context.Context) error {
	if err := s.addNamespaces(ctx, s.namespaces, ours); err != nil {
		return err
	}
	for i, account := range []string{flooder: "tenant", bystander: "neighbour"} {
		instance := s.instance(i, 0)
		instance.Annotations[opsv1alpha1.TypeUpgrade.CapabilityAnnotation()] = string(opsv1alpha1.EngineHelm)
		instance.Annotations[opsv1alpha1.TypeRestore.CapabilityAnnotation()] = string(opsv1alpha1.EngineVolSync)
		err := cmp.Or(s.Apply(ctx, render("share.yaml", struct{ Namespace, Account string }{instance.Namespace, account})),
			s.admin.send(ctx, request{method: http.MethodPost, path: s.instances(i), body: encode(instance)}, s.restore(i, 0)))
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) floodAtLimits(ctx context.Context, s sharing, afterEach func()) error {
	if err := s.each(ctx, 0, largeInstances, sending(s.applyLargeValues)); err != nil {
		return err
	}
	large, err := s.sendUntilRefused(ctx, "limit storedBytes", s.largeUpgrade)
	if err != nil {
		return err
	}
	b.report.set("shareLargeOperations", large)
	afterEach()
	small, err := s.sendUntilRefused(ctx, "limit unfinishedOperations", s.paddedCommand)
	if err != nil {
		return err
	}
	b.report.set("shareSmallOperations", small)
	afterEach()

	rewriting, stop := context.WithTimeout(ctx, time.Duration(b.size*float64(rewriteTime)))
	defer stop()
	rewrites, err := s.sendUntilRefused(rewriting, "", s.applyLargeValues)
	if !errors.Is(rewriting.Err(), context.DeadlineExceeded) {
		return err
	}
	b.report.set("shareRewrites", rewrites)
	afterEach()
	return nil
}

// sendUntilRefused has all users send until each gets an error, and returns how many requests were admitted.
// The error is nil if all were refusals with the wanted text.
func (s sharing) sendUntilRefused(ctx context.Context, wanted string, build func(int) request) (float64, error) {
	var sent, admitted atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, user := range s.users {
		group.Go(func() error {
			for {
				if err := user.send(ctx, build(int(sent.Add(1)))); err != nil && wanted != "" && strings.Contains(err.Error(), wanted) {
					return nil
				} else if err != nil {
					return err
				}
				admitted.Add(1)
			}
		})
	}
	err := group.Wait()
	return float64(admitted.Load()), err
}

// applyLargeValues gives one of the flooder's instances new values of the same size.
func (s sharing) applyLargeValues(n int) request {
	i := flooder + s.namespaces*(1+n%largeInstances)
	instance := s.instance(i, 0)
	instance.Spec.Values.Inline.Raw = fmt.Appendf(nil, `{"text":%q}`, randomText(largeValuesBytes))
	return applying(s.path(i), "bench", instance.TypeMeta, instance.ObjectMeta, instance.Spec)
}

func (s sharing) largeUpgrade(n int) request {
	return s.posting(flooder, "upgrade-"+strconv.Itoa(n), opsv1alpha1.TypeUpgrade,
		fmt.Sprintf(`{"valuesPatch":{"text":%q}}`, randomText(largePatchBytes)))
}

func (s sharing) paddedCommand(n int) request {
	op := s.operation(flooder, "command-"+strconv.Itoa(n))
	op.Annotations = map[string]string{"example.com/padding": randomText(paddingBytes)}
	return request{method: http.MethodPost, path: s.operations(flooder), body: encode(op)}
}

func (s sharing) restore(i, n int) request {
	return s.posting(i, "restore-"+strconv.Itoa(n), opsv1alpha1.TypeRestore, `{"pvc":"files","repository":{"secretName":"restic"}}`)
}

func (s sharing) posting(i int, name string, kind opsv1alpha1.OperationType, parameters string) request {
	op := s.operation(i, name)
	op.Spec.Type, op.Spec.Engine, op.Spec.Parameters = kind, "", &runtime.RawExtension{Raw: []byte(parameters)}
	return request{method: http.MethodPost, path: s.operations(i), body: encode(op)}
}

func randomText(size int) string {
	word := rand.Text()
	return strings.Repeat(word, size/len(word)+1)[:size]
}

// repeat calls a function until that fails or the context ends, which is no error.
func repeat(ctx context.Context, interval time.Duration, do func() error) error {
	for pause(ctx, interval) == nil {
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}
