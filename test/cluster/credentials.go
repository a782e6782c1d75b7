package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
)

const (
	frontProxyUser = "front-proxy-client"
	tokenLifetime  = 365 * 24 * time.Hour
)

// connect makes the administrator's clients.
func (c *Cluster) connect() (err error) {
	if c.CA, err = pki.LoadOrCreate(c.Path("pki", "ca"), "local-cluster"); err != nil {
		return err
	}
	if c.Config, err = c.UserConfig("admin", "system:masters"); err != nil {
		return err
	}
	c.Kube, err = kubernetes.NewForConfig(c.Config)
	return err
}

// writeCredentials issues this run's certificates. The authorities and secrets last across runs.
func (c *Cluster) writeCredentials() error {
	if err := c.connect(); err != nil {
		return err
	}
	// A front proxy may claim to be anyone, so the users' authority must not sign for it.
	proxyCA, err := pki.LoadOrCreate(c.Path("pki", "front-proxy-ca"), "front-proxy")
	if err != nil {
		return err
	}
	proxy, err := proxyCA.Client(frontProxyUser)
	if err != nil {
		return err
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(c.Path("pki", "service-account.key")); err != nil {
		return err
	}
	if !fileutil.Exist(c.ClaimSecretPath()) {
		if err := writeAtomically(c.ClaimSecretPath(), []byte(rand.Text()+rand.Text())); err != nil {
			return err
		}
	}
	return errors.Join(proxy.Write(c.Path("pki", frontProxyUser)), WriteKubeconfig(c.KubeconfigPath(), c.Config))
}

// ServingFlags issues a serving certificate for loopback and hosts, and
// returns the flags that give it to one of Kubernetes' servers.
func (c *Cluster) ServingFlags(name string, hosts ...string) ([]string, error) {
	pair, err := c.CA.Server(hosts...)
	if err != nil {
		return nil, err
	}
	base := c.Path("pki", name)
	return []string{"--tls-cert-file=" + base + ".crt", "--tls-private-key-file=" + base + ".key"}, pair.Write(base)
}

// UserConfig returns a configuration that signs in as a user, by a certificate.
func (c *Cluster) UserConfig(name string, groups ...string) (*rest.Config, error) {
	pair, err := c.CA.Client(name, groups...)
	config := c.anonymousConfig()
	config.CertData, config.KeyData = pair.Cert, pair.Key
	return config, err
}

// ServiceAccountConfig returns a configuration that signs in as an existing ServiceAccount.
func (c *Cluster) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	config := c.anonymousConfig()
	config.BearerToken = request.Status.Token
	return config, nil
}

func (c *Cluster) anonymousConfig() *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.Addr(KubeAPIServer),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.Cert},
		QPS:             -1,
	}
}

// WriteKubeconfig saves a configuration from UserConfig or ServiceAccountConfig.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "local"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData,
			ClientKeyData:         config.KeyData,
			Token:                 config.BearerToken,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
