// Package pki issues the certificates of a local cluster.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const lifetime = 10 * 365 * 24 * time.Hour

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert, Key []byte
}

// Write saves the pair as base.crt and base.key.
func (p Pair) Write(base string) error {
	// The certificate comes last, because LoadOrCreate takes it as proof of both.
	if err := os.WriteFile(base+".key", p.Key, 0o600); err != nil {
		return err
	}
	return os.WriteFile(base+".crt", p.Cert, 0o600)
}

// Authority is a certificate authority.
type Authority struct {
	Pair
	parsed tls.Certificate
}

// NewAuthority returns a new self-signed authority.
func NewAuthority(name string) (*Authority, error) {
	pair, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return &Authority{Pair: pair, parsed: parsed}, err
}

// LoadOrCreate returns the authority saved as base.crt and base.key, making it if there is none.
func LoadOrCreate(base, name string) (*Authority, error) {
	certificate, err := os.ReadFile(base + ".crt")
	if errors.Is(err, fs.ErrNotExist) {
		authority, err := NewAuthority(name)
		if err != nil {
			return nil, err
		}
		return authority, authority.Write(base)
	}
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(base + ".key")
	if err != nil {
		return nil, err
	}
	parsed, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("reading %s.crt: %w", base, err)
	}
	return &Authority{Pair: Pair{Cert: certificate, Key: key}, parsed: parsed}, nil
}

// Pool returns a pool that trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.parsed.Leaf)
	return pool
}

// Client issues a certificate that Kubernetes reads as a user and its groups.
func (a *Authority) Client(user string, groups ...string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, a)
}

// Server issues a serving certificate for loopback and the given names or addresses.
func (a *Authority) Server(hosts ...string) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range append([]string{"localhost", "127.0.0.1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, a)
}

// sign makes a key and its certificate, which is self-signed if issuer is nil.
func sign(template *x509.Certificate, issuer *Authority) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(lifetime)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	parent, signer := template, crypto.PrivateKey(key)
	if issuer != nil {
		parent, signer = issuer.parsed.Leaf, issuer.parsed.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	certPEM, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: certPEM, Key: keyPEM}, err
}
