package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/version"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
	appsclient "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/typed/apps/v1alpha1"
	opsclient "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/typed/ops/v1alpha1"
)

const fieldManager = "kubectl-vworkspace"

// session is what the commands share.
type session struct {
	streams     genericiooptions.IOStreams
	out, errOut *terminal.Screen
	config      *genericclioptions.ConfigFlags
	clock       clock.WithTicker
	warned      sync.Map

	// These are set by connect.
	namespace  string
	restConfig *rest.Config
	client     versioned.Interface
	kube       kubernetes.Interface
}

func newSession(streams genericiooptions.IOStreams) *session {
	return &session{
		streams: streams, out: terminal.NewScreen(streams.Out), errOut: terminal.NewScreen(streams.ErrOut),
		config: genericclioptions.NewConfigFlags(true), clock: clock.RealClock{},
	}
}

// connect makes the clients. It sends no request.
func (s *session) connect() error {
	config, err := s.config.ToRESTConfig()
	if err != nil {
		return err
	}
	if s.namespace, _, err = s.config.ToRawKubeConfigLoader().Namespace(); err != nil {
		return err
	}
	config.UserAgent = fmt.Sprintf("%s/%s (%s/%s)", fieldManager, version.String(), runtime.GOOS, runtime.GOARCH)
	config.WarningHandler, config.WarningHandlerWithContext = nil, s
	config.QPS, config.Burst = 50, 100
	s.restConfig = config
	if s.client, err = versioned.NewForConfig(config); err != nil {
		return err
	}
	s.kube, err = kubernetes.NewForConfig(config)
	return err
}

// HandleWarningHeaderWithContext shows a warning of the server's, or hands it to the trial that drew it.
func (s *session) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if t, isTrial := ctx.Value(trialKey{}).(*trial); isTrial {
		t.note(text)
	} else {
		s.warn(text)
	}
}

// warn shows each warning once.
func (s *session) warn(text string) {
	if _, seen := s.warned.LoadOrStore(text, true); !seen && text != "" {
		s.errOut.Say(terminal.Warn, "Warning: %s", text)
	}
}

// in returns a connected session for another namespace.
func (s *session) in(namespace string) *session {
	return &session{
		streams: s.streams, out: s.out, errOut: s.errOut, config: s.config, clock: s.clock,
		namespace: namespace, restConfig: s.restConfig, client: s.client, kube: s.kube,
	}
}

func (s *session) instances() appsclient.ApplicationInstanceInterface {
	return s.client.AppsV1alpha1().ApplicationInstances(s.namespace)
}

func (s *session) operations() opsclient.OperationInterface {
	return s.client.OpsV1alpha1().Operations(s.namespace)
}

// templates lists the templates of a type, or of all types for "".
func (s *session) templates(ctx context.Context, kind opsv1alpha1.OperationType) ([]opsv1alpha1.OperationTemplate, error) {
	list, err := s.client.OpsV1alpha1().OperationTemplates().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the templates: %w", err)
	}
	var found []opsv1alpha1.OperationTemplate
	for _, template := range list.Items {
		if kind == "" || template.Spec.Type == kind {
			found = append(found, template)
		}
	}
	return found, nil
}

func (s *session) place() view.Place {
	return view.Place{Namespace: s.namespace, Context: *s.config.Context, Kubeconfig: *s.config.KubeConfig}
}

func (s *session) command(words ...string) string { return s.place().Command(words...) }

// confirm asks a question. No answer is a no.
func (s *session) confirm(question string) error {
	s.errOut.Ask(question + " [y/N]")
	line, err := bufio.NewReader(s.streams.In).ReadString('\n')
	if err != nil || !printers.IsTerminal(s.streams.In) {
		s.errOut.Say(terminal.Plain, "") // No echo has ended the line.
	}
	switch answer := strings.ToLower(strings.TrimSpace(line)); {
	case answer == "y" || answer == "yes":
		return nil
	case answer == "" && err != nil:
		return errors.New("no answer was given, so nothing was changed; pass --yes to go ahead without the question")
	}
	return errors.New("not confirmed, so nothing was changed")
}

// interruptible returns a context that Ctrl-C ends with errInterrupted. Outside of one, Ctrl-C ends the program.
func interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	go func() {
		select {
		case <-signals:
			cancel(errInterrupted)
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { cancel(nil) }
}
