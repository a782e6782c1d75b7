// Command volsync is a stand-in for VolSync's controller, for the test node. It runs
// the stand-in mover in Jobs like VolSync's, and reports as VolSync does:
// no failure is final, and moving nothing counts as success.
package main

import (
	"errors"
	"flag"
	"log"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	s := &syncer{clock: clock.RealClock{}}
	flag.StringVar(&s.image, "restic-container-image", "", "image that holds the mover")
	flag.Parse()
	ctrllog.SetLogger(klog.Background())
	if err := run(s); err != nil {
		log.Fatal(err)
	}
}

func run(s *syncer) error {
	if s.image == "" {
		return errors.New("--restic-container-image is required")
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), snapshotv1.AddToScheme(scheme)); err != nil {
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
	if s.client, err = client.New(cfg, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if s.pods, err = corev1client.NewForConfig(cfg); err != nil {
		return err
	}
	for _, kind := range []string{sourceKind, destinationKind} {
		err := builder.ControllerManagedBy(mgr).For(newObject(kind)).Owns(&batchv1.Job{}).
			Complete(&reconciler{client: s.client, clock: s.clock, kind: kind, sync: s.sync, cleanUp: s.cleanUp})
		if err != nil {
			return err
		}
	}
	return mgr.Start(signals.SetupSignalHandler())
}
