// Package crdmove moves a cluster from the CRD-based operator to this API server.
//
// Each run reads the cluster and does whatever is left, so no record of steps can go
// stale. Its only memory is the saved objects, which are on disk before any CRD goes.
package crdmove

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	fieldManager = "vworkspace-move"
	pollPeriod   = 250 * time.Millisecond
	// settleTime is how long an operator that is still running gets to give itself away.
	settleTime = 2 * time.Second
)

// Options configures a move.
type Options struct {
	// Dir holds the saved objects. Every run of one move needs the same.
	Dir string
	// DryRun prints the plan, and changes neither the cluster nor Dir.
	DryRun bool
	// Wait bounds each wait, of which the longest is for the API server's installation.
	Wait time.Duration
	// Out takes the plan and the progress.
	Out io.Writer
}

type mover struct {
	Options
	kube     kubernetes.Interface
	dynamic  dynamic.Interface
	metadata metadata.Interface
}

// Run starts a move, or resumes it.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	m := &mover{Options: options}
	var errs [3]error
	m.kube, errs[0] = kubernetes.NewForConfig(config)
	m.dynamic, errs[1] = dynamic.NewForConfig(config)
	m.metadata, errs[2] = metadata.NewForConfig(config)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	system, err := m.kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	saved, err := m.open(system.UID)
	if err != nil {
		return err
	}
	if m.has(doneFile) {
		m.say("The move in %s is complete. Nothing is left to do.", m.Dir)
		return nil
	}

	live, err := m.survey(ctx, system.UID)
	switch {
	case err != nil:
		return err
	case len(live.Definitions) > 0:
		if saved, err = m.leave(ctx, live, saved); err != nil || m.DryRun {
			return err
		}
	case saved == nil:
		return fmt.Errorf("the cluster has none of the operator's CRDs, and %s holds no saved objects; to resume a move, give the --dir of its first run", m.Dir)
	case m.DryRun:
		m.say("The CRDs are gone. A real run loads what is missing of the %s.", counted(len(saved.Objects), "saved object"))
		return nil
	}
	if err := m.awaitServer(ctx); err != nil {
		return err
	}
	return m.load(ctx, saved)
}

// leave does all that comes before the installation, and returns what there is to load.
func (m *mover) leave(ctx context.Context, live, saved *inventory) (*inventory, error) {
	plan, err := m.plan(ctx, live.over(saved))
	if err != nil {
		return nil, err
	}
	m.say("%s", plan)
	if err := plan.refusal(); err != nil || m.DryRun {
		return nil, err
	}
	if !m.has(beforeFile) {
		if err := errors.Join(m.write(planFile, []byte(plan.String()+"\n")), m.save(beforeFile, live)); err != nil {
			return nil, err
		}
	}
	if err := m.stopOperator(ctx, live); err != nil {
		return nil, err
	}
	if err := m.removeWebhooks(ctx, live); err != nil {
		return nil, err
	}
	if live, err = m.detach(ctx, live.ClusterUID); err != nil {
		return nil, err
	}
	// An earlier run's deletion of the CRDs has just ended. Without them a survey reads nothing, so there is no more to plan.
	if len(live.Definitions) == 0 && saved != nil {
		return saved, nil
	}
	// Objects may have changed since the first look, and this is the last.
	final := live.over(saved)
	if plan, err = m.plan(ctx, final); err != nil {
		return nil, err
	}
	if err := plan.refusal(); err != nil {
		m.say("%s", plan)
		return nil, err
	}
	final.Holds = plan.holds
	if err := m.save(objectsFile, final); err != nil {
		return nil, err
	}
	return final, m.deleteDefinitions(ctx, live)
}

func (m *mover) say(format string, args ...any) {
	// A closed pipe must not stop a move halfway.
	_, _ = fmt.Fprintf(m.Out, format+"\n", args...)
}

// counted returns a number with its noun, whose plural must end in a plain s.
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// await polls until check returns nil.
func (m *mover) await(ctx context.Context, what string, check func(context.Context) error) error {
	last := check(ctx)
	if last == nil {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, m.Wait, false, func(ctx context.Context) (bool, error) {
		if err := check(ctx); ctx.Err() == nil {
			last = err
		}
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("stopped waiting for %s (%w); run the same command again to resume", what, last)
	}
	return nil
}
