// Package harness holds what the integration and end-to-end tests share.
//
// A package's TestMain calls Main. A test then takes the cluster and a namespace of its own:
//
//	t.Parallel()
//	env := harness.Shared(t)
//	instance := env.Instance(env.Namespace(t), "blog")
//	env.Create(t, instance)
//	env.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	// runDirVariable points the tests at the directory of a running make run.
	runDirVariable = "TEST_RUN_DIR"
	// withoutVariable lists, with commas, components that the shared cluster leaves out.
	withoutVariable = "TEST_WITHOUT"
)

// Env is a cluster, with the clients of its administrator.
type Env struct {
	*cluster.Cluster
	*User
	// Config and Kube are the administrator's.
	Config *rest.Config
	Kube   kubernetes.Interface

	shared, temporary bool
}

// shared is the cluster of the package under test.
var shared struct {
	start func() (*Env, error)
	env   *Env
}

// Main runs a package's tests and returns its exit code. The shared cluster
// starts when a test first asks for it. After a failure its directory is kept.
func Main(m *testing.M, options cluster.Options) int {
	ctrllog.SetLogger(logr.Discard())
	shared.start = sync.OnceValues(func() (env *Env, err error) {
		if env, err = startShared(options); err == nil {
			env.shared, shared.env = true, env
		}
		return env, err
	})
	code := m.Run()
	if shared.env == nil || os.Getenv(runDirVariable) != "" {
		return code
	}
	if err := shared.env.finish(code != 0); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func startShared(options cluster.Options) (*Env, error) {
	dir := os.Getenv(runDirVariable)
	if dir == "" {
		if without := os.Getenv(withoutVariable); without != "" {
			options.Without = slices.Concat(options.Without, strings.Split(without, ","))
		}
		return start(context.Background(), options)
	}
	if !filepath.IsAbs(dir) {
		root, err := tools.Root()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(root, dir)
	}
	c, err := cluster.Attach(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", runDirVariable, err)
	}
	if options.Node && !node.In(c.Dir).Running() {
		return nil, fmt.Errorf("%s: the cluster in %s has no node: start it with make run NODE=1", runDirVariable, c.Dir)
	}
	return newEnv(c)
}

// Shared returns the package's cluster. Tests that use it keep to their own namespaces.
func Shared(t testing.TB) *Env {
	t.Helper()
	if shared.start == nil {
		t.Fatal("this package's TestMain must call harness.Main")
	}
	env, err := shared.start()
	if err != nil {
		t.Fatalf("starting the cluster: %v", err)
	}
	return env
}

// Start returns a cluster for one test alone, and stops it when the test ends.
func Start(t testing.TB, options cluster.Options) *Env {
	t.Helper()
	env, err := start(t.Context(), options)
	if err != nil {
		t.Fatalf("starting a cluster: %v", err)
	}
	t.Cleanup(func() {
		if err := env.finish(t.Failed()); err != nil {
			t.Error(err)
		}
	})
	return env
}

func start(ctx context.Context, options cluster.Options) (*Env, error) {
	temporary := options.Dir == ""
	if temporary {
		dir, err := os.MkdirTemp("", "vworkspace-test-")
		if err != nil {
			return nil, err
		}
		options.Dir = dir
	}
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("%w\nThe logs are in %s", err, filepath.Join(options.Dir, "logs"))
	}
	env, err := newEnv(c)
	if err != nil {
		c.Stop()
		return nil, err
	}
	env.temporary = temporary
	return env, nil
}

func newEnv(c *cluster.Cluster) (*Env, error) {
	admin, err := newUser(c, "admin", c.Config, c.KubeconfigPath())
	return &Env{Cluster: c, User: admin, Config: c.Config, Kube: c.Kube}, err
}

// finish stops the cluster. After a failure it returns the logs' tails, and keeps the logs.
func (e *Env) finish(failed bool) error {
	died := context.Cause(e.Processes.Health())
	var tails string
	if failed {
		tails = e.tails()
	}
	e.Stop()
	if !failed && died == nil {
		if e.temporary {
			return os.RemoveAll(e.Dir)
		}
		return nil
	}
	errs := []error{died, fmt.Errorf("%sThe whole logs are in %s", tails, e.Path("logs"))}
	if e.temporary {
		errs = append(errs, os.RemoveAll(e.Path("data"))) // Hundreds of megabytes.
	}
	return errors.Join(errs...)
}
