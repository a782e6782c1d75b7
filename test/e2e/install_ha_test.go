//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

func (s *installSite) rollsOver(t *testing.T) {
	const nextTag = "next"
	_, _, err := node.In(s.Dir).Command("ctr", "--namespace=k8s.io", "images", "tag", installImage+":"+installVersion, installImage+":"+nextTag).Output(t.Context())
	harness.Must(t, err)
	values := []string{s.haValues(), "--set=tls.lifetime=2m", "--set-json=apiserver.hostAliases=" + s.startEtcd(t)}
	harness.Must(t, s.tryHelm(t, "install", values...))

	// The store is a new one: the instance takes its release back.
	again := s.Instance(s.instance.Namespace, s.instance.Name)
	again.Spec = s.instance.Spec
	s.Create(t, again)
	s.AwaitCondition(t, again, "Ready", metav1.ConditionTrue, "")

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: installNamespace, Name: "vworkspace-apiserver-tls"}}
	s.Await(t, secret, func() error { return nil })
	_, firstCA, _ := strings.Cut(string(secret.Data[corev1.TLSCertKey]), "-----END CERTIFICATE-----\n")
	stop := s.streamRequests(t)

	harness.Must(t, s.tryHelm(t, "upgrade", append(values, "--set=image.tag="+nextTag)...))
	s.Eventually(t, func() error {
		images := s.Kubectl(t, "get", "pods", "--namespace", installNamespace, "--selector=app.kubernetes.io/name=vworkspace", "--output=jsonpath={..spec.containers[*].image}")
		if strings.Contains(images, installVersion) || strings.Count(images, ":"+nextTag) != 4 {
			return fmt.Errorf("the Pods run %s", images)
		}
		return nil
	})
	s.Eventually(t, func() error {
		bundles := s.Kubectl(t, "get", "apiservices", "--selector=app.kubernetes.io/name=vworkspace", "--output=go-template={{range .items}}{{base64decode .spec.caBundle}}{{end}}")
		if strings.Contains(bundles, firstCA) {
			return errors.New("the first CA is still trusted")
		}
		return nil
	})
	stop()
	s.checkSameWorkload(t)
	s.uninstall(t)
	s.Kubectl(t, "delete", "--namespace", installNamespace, "--filename", s.artifact("etcd/etcd.yaml"), "--wait=false")
}

// streamRequests reads and writes through kube-apiserver, never retrying, until stop has seen a few more answers.
func (s *installSite) streamRequests(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	answered, done := make(chan struct{}), make(chan struct{})
	client := s.Kube.Discovery().RESTClient()
	const path = "/apis/apps.vworkspace.io/v1alpha1/namespaces/tenant/applicationinstances/app"
	go func() {
		defer close(done)
		for count := 0; ; count++ {
			request := client.Get().AbsPath("/apis/ops.vworkspace.io/v1alpha1/operationtemplates").Param("limit", "1")
			if count%2 == 1 {
				request = client.Patch(types.MergePatchType).AbsPath(path).Body(fmt.Appendf(nil, `{"metadata":{"annotations":{"count":"%d"}}}`, count))
			}
			if err := request.MaxRetries(0).Do(ctx).Error(); err != nil && ctx.Err() == nil {
				t.Errorf("request %d, at %s: %v", count, time.Now().Format(time.TimeOnly), err)
			}
			select {
			case <-ctx.Done():
				t.Logf("%d requests were made", count)
				return
			case answered <- struct{}{}:
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		defer func() { cancel(); <-done }()
		for range 20 {
			select {
			case <-answered:
			case <-done:
			}
		}
	})
	t.Cleanup(stop)
	return stop
}

// startEtcd sets etcd up as the manual does. The node has no DNS, so each member gets a
// Service, and the host aliases that startEtcd returns, as JSON, stand in for its name.
func (s *installSite) startEtcd(t *testing.T) string {
	const etcdImage = "registry.test/etcd:1"
	program, err := s.Tools.Pinned(t.Context(), tools.Etcd)
	harness.Must(t, err)
	s.LoadImage(t, image.Image{Name: etcdImage, Programs: map[string]string{"usr/local/bin/" + cluster.Etcd: program}})

	issue := func(dir string) error {
		return s.Run(t, process.Command{
			Path: s.artifact("etcd/certificates.sh"), Args: []string{installNamespace, dir},
			Env: s.KubectlCommand().Env,
		}).Err
	}
	authority := t.TempDir()
	harness.Must(t, errors.Join(issue(authority), issue(authority)))
	if err := issue(t.TempDir()); err == nil || !strings.Contains(err.Error(), "another CA") {
		t.Fatalf("renewing under another CA: got %v, want a refusal", err)
	}

	var aliases []corev1.HostAlias
	for member := range 3 {
		name := fmt.Sprintf("vworkspace-etcd-%d", member)
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: installNamespace, Name: name}, Spec: corev1.ServiceSpec{
			Selector:                 map[string]string{"statefulset.kubernetes.io/pod-name": name},
			Ports:                    []corev1.ServicePort{{Name: "client", Port: 2379}, {Name: "peer", Port: 2380}},
			PublishNotReadyAddresses: true,
		}}
		s.Create(t, service)
		aliases = append(aliases, corev1.HostAlias{IP: service.Spec.ClusterIP, Hostnames: []string{name + ".vworkspace-etcd"}})
	}
	encoded, err := json.Marshal(aliases)
	harness.Must(t, err)
	manifest, err := os.ReadFile(s.artifact("etcd/etcd.yaml"))
	harness.Must(t, err)
	local := regexp.MustCompile(`image: .*`).ReplaceAllString(string(manifest), "image: "+etcdImage)
	local = strings.Replace(local, "      containers:", "      hostAliases: "+string(encoded)+"\n      containers:", 1)
	harness.Must(t, s.TryKubectl(t, local, "apply", "--namespace", installNamespace, "--filename=-").Err)
	s.Kubectl(t, "rollout", "status", "--namespace", installNamespace, "statefulset/vworkspace-etcd", "--timeout=5m")
	return string(encoded)
}
