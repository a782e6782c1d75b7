package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// The prefixes of keys in etcd.
const (
	allKeys       = "/registry/"
	instanceKeys  = allKeys + "vworkspace.io/apps.vworkspace.io/applicationinstances/"
	operationKeys = allKeys + "vworkspace.io/ops.vworkspace.io/operations/"
	templateKeys  = allKeys + "vworkspace.io/ops.vworkspace.io/operationtemplates/"
	releaseKeys   = allKeys + "helm.toolkit.fluxcd.io/helmreleases/"
	workflowKeys  = allKeys + "argoproj.io/workflows/"
	jobKeys       = allKeys + "jobs/"
	configMapKeys = allKeys + "configmaps/"
	markerKey     = allKeys + "witness"
)

// controlPlaneKeys are those that the referee reads where there is no node.
var controlPlaneKeys = []string{instanceKeys, operationKeys, releaseKeys, jobKeys, configMapKeys}

// witness feeds the referee from etcd itself. A watch through kube-apiserver would miss
// what happens around a restart, and could not order the changes of different kinds.
type witness struct {
	etcd    *clientv3.Client
	decoder runtime.Decoder
	// prefixes select the keys that are decoded. Each observer sees them after the referee.
	prefixes  []string
	observers []observer

	mu       sync.Mutex
	referee  *referee
	revision int64
}

// observer is shown an object as it is after a change, or as it was before its deletion.
type observer func(object runtime.Object, gone bool)

func startWitness(t *testing.T, env *harness.Env, referee *referee, prefixes []string, observers ...observer) *witness {
	t.Helper()
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: []string{env.Addr(cluster.Etcd)}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: time.Minute,
		})},
	})
	harness.Must(t, err)
	decoder := serializer.NewCodecFactory(scheme.New()).UniversalDeserializer()
	w := &witness{etcd: etcd, decoder: decoder, prefixes: prefixes, observers: observers, referee: referee}
	now, err := etcd.Put(t.Context(), markerKey, "")
	harness.Must(t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		// The client resumes after an outage, and fails if anything was compacted meanwhile.
		for response := range etcd.Watch(t.Context(), allKeys, clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(now.Header.Revision)) {
			if err := response.Err(); err != nil && t.Context().Err() == nil {
				t.Errorf("the witness has lost track: %v", err)
			}
			for _, event := range response.Events {
				if err := w.see(event); err != nil {
					t.Errorf("the witness can't read %s: %v", event.Kv.Key, err)
				}
			}
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		_ = etcd.Close()
	})
	return w
}

func (w *witness) see(event *clientv3.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.revision = event.Kv.ModRevision
	key, value, gone := string(event.Kv.Key), event.Kv.Value, event.Type == clientv3.EventTypeDelete
	if gone {
		value = event.PrevKv.GetValue()
	}
	if strings.HasPrefix(key, workflowKeys) {
		var found workflow
		err := json.Unmarshal(value, &found)
		if err == nil {
			w.referee.workflow(&found, gone)
		}
		return err
	}
	for _, prefix := range w.prefixes {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		object, _, err := w.decoder.Decode(value, nil, nil)
		if err != nil {
			return err
		}
		switch object := object.(type) {
		case *opsv1alpha1.Operation:
			w.referee.operation(object, gone)
		case *appsv1alpha1.ApplicationInstance:
			err = w.referee.instance(object)
		case *batchv1.Job:
			w.referee.job(object, gone)
		case *helmv2.HelmRelease:
			w.referee.partOfRelease(object, gone)
		case *corev1.ConfigMap:
			w.referee.partOfRelease(object, gone)
		case *corev1.Namespace:
			w.referee.namespace(object, gone)
		}
		for _, observe := range w.observers {
			observe(object, gone)
		}
		return err
	}
	return nil
}

// catchUp returns once the referee has seen all that has happened.
func (w *witness) catchUp(ctx context.Context) error {
	now, err := w.etcd.Put(ctx, markerKey, "")
	for err == nil {
		w.mu.Lock()
		seen := w.revision >= now.Header.Revision
		w.mu.Unlock()
		if seen {
			break
		}
		pause(ctx, 20*time.Millisecond)
		err = ctx.Err()
	}
	return err
}

// started counts the Operations whose work has begun.
func (w *witness) started() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.referee.starts
}

func (w *witness) everyEngineSucceeded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	endings := w.referee.endings
	return min(endings["Succeeded/JobSucceeded"], endings["Succeeded/WorkflowSucceeded"], endings["Succeeded/HelmUpgradeSucceeded"]) > 0
}

func (w *witness) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.referee
	return fmt.Sprintf("of %d Operations, %d started, %d waited for a conflicting one and %d were taken over as they started; %d releases were installed; the endings: %v",
		len(r.byUID), r.starts, r.count("Blocked/ConflictingOperation"), r.count("Running/TakingOver"), len(r.installed), r.endings)
}
