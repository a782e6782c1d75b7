// Package storeaccess runs the API server's snapshot commands on the volume of its embedded store.
// It asks only kube-apiserver, so it works while our server is down.
package storeaccess

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

const (
	deploymentName = "vworkspace-apiserver"
	// program is also the name of its container.
	program = "apiserver"
)

// Store is the embedded store of an installation.
type Store struct {
	kube       kubernetes.Interface
	config     *rest.Config
	deployment *appsv1.Deployment
	// folders are the server's flags that say where the store and its snapshots are.
	folders []string
	// server is the server's Pod as it was found, or nil.
	server *corev1.Pod
	// helper is the Pod that stands in for a server that isn't ready, or nil.
	helper *corev1.Pod
}

// Find finds the server's Deployment in a namespace. Close the result.
func Find(ctx context.Context, kube kubernetes.Interface, config *rest.Config, namespace string) (*Store, error) {
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", deploymentName).String()}
	list, err := kube.AppsV1().Deployments(namespace).List(ctx, named)
	if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("namespace %s has no Deployment %s; pass the server's namespace with --namespace", namespace, deploymentName)
	}
	s := &Store{kube: kube, config: config, deployment: &list.Items[0]}
	container := serverContainer(&s.deployment.Spec.Template.Spec)
	if container == nil {
		return nil, fmt.Errorf("the Deployment %s has no container %s", deploymentName, program)
	}
	for i, arg := range container.Args {
		name, value, hasValue := strings.Cut(arg, "=")
		if !hasValue && i+1 < len(container.Args) {
			value = container.Args[i+1]
		}
		switch name {
		case "--etcd-servers":
			return nil, errors.New("the store is an external etcd; save and restore it with etcd's tools (docs/high-availability.md)")
		case "--data-dir", "--snapshot-dir":
			s.folders = append(s.folders, name+"="+value)
		}
	}
	s.server, err = s.serverPod(ctx)
	return s, err
}

func serverContainer(spec *corev1.PodSpec) *corev1.Container {
	if i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == program }); i >= 0 {
		return &spec.Containers[i]
	}
	return nil
}

// Namespace returns the server's namespace.
func (s *Store) Namespace() string {
	return s.deployment.Namespace
}

// Snapshot runs "apiserver snapshot" with arguments. In may be nil.
func (s *Store) Snapshot(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	pod := s.server
	if !isReady(pod) {
		if err := s.startHelper(ctx); err != nil {
			return err
		}
		pod = s.helper
	}
	url := s.kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: program, Command: slices.Concat([]string{program, "snapshot"}, args, s.folders), Stdin: in != nil, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(s.config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: in, Stdout: out, Stderr: &complaint})
	if err == nil || ctx.Err() != nil {
		// After an interruption, the stream may still be writing its complaint.
		return context.Cause(ctx)
	}
	if _, said, found := strings.Cut(complaint.String(), "error: "); found {
		return errors.New(strings.TrimSpace(said))
	}
	return fmt.Errorf("running apiserver snapshot in Pod %s: %w", pod.Name, err)
}
