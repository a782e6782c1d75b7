// Command volsync is a stand-in for VolSync's controller and its restic mover,
// for the test node. It copies files between the directories of the stand-in
// CSI driver and repository directories of its own, and reports as VolSync
// does: no failure is final, and moving nothing counts as success.
package main

import (
	"errors"
	"flag"
	"log"
	"os"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func main() {
	m := &mover{clock: clock.RealClock{}}
	flag.StringVar(&m.storage, "storage", "", "root directory of the stand-in CSI driver")
	flag.StringVar(&m.repositories, "repositories", "", "directory that holds the repositories")
	flag.StringVar(&m.node, "node", "", "node on which claims that wait for a consumer are provisioned")
	flag.Parse()
	ctrllog.SetLogger(klog.Background())
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *mover) error {
	if m.storage == "" || m.repositories == "" || m.node == "" {
		return errors.New("--storage, --repositories and --node are required")
	}
	if err := os.MkdirAll(m.repositories, 0o755); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), snapshotv1.AddToScheme(scheme)); err != nil {
		return err
	}
	cfg, err := config.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := manager.New(cfg, manager.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	// Uncached, so that a stale read never repeats a finished sync.
	if m.client, err = client.New(cfg, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	for kind, sync := range map[string]syncFunc{"ReplicationSource": m.backUp, "ReplicationDestination": m.restore} {
		err := builder.ControllerManagedBy(mgr).
			For(newObject(kind), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(&reconciler{client: m.client, clock: m.clock, kind: kind, sync: sync})
		if err != nil {
			return err
		}
	}
	return mgr.Start(signals.SetupSignalHandler())
}
