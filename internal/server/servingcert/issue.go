package servingcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSkew backdates certificates, for a control plane whose clock is behind ours.
const clockSkew = time.Hour

// credential is a serving certificate with a CA that has signed nothing else.
type credential struct {
	// chain (the certificate, then its CA), ca and key are PEM.
	chain, ca, key []byte
	leaf           *x509.Certificate
}

// issue makes a credential. The CA's key is never stored, so nobody can sign with it again.
func issue(host string, now time.Time, lifetime time.Duration) (*credential, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, err); err != nil {
		return nil, err
	}
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("vworkspace-ca@%d", now.Unix())},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "vworkspace-apiserver"},
		DNSNames:    []string{host},
		NotBefore:   ca.NotBefore,
		NotAfter:    ca.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, err := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	if err := errors.Join(caErr, err); err != nil {
		return nil, err
	}
	chain, chainErr := cert.EncodeCertificates(&x509.Certificate{Raw: leafDER}, &x509.Certificate{Raw: caDER})
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(chainErr, err); err != nil {
		return nil, err
	}
	return parse(chain, keyPEM)
}

func parse(chain, key []byte) (*credential, error) {
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	if len(pair.Certificate) != 2 {
		return nil, errors.New("the chain must hold a certificate and its CA")
	}
	ca, err := cert.EncodeCertificates(&x509.Certificate{Raw: pair.Certificate[1]})
	return &credential{chain: chain, ca: ca, key: key, leaf: pair.Leaf}, err
}

// usable reports whether a client that trusts the CA would accept the credential, which may be nil.
func (c *credential) usable(host string, now time.Time) bool {
	return c != nil && now.After(c.leaf.NotBefore) && now.Before(c.leaf.NotAfter) && c.leaf.VerifyHostname(host) == nil
}

// due reports whether half the credential's life is over, or half of lifetime if that is shorter.
func (c *credential) due(now time.Time, lifetime time.Duration) bool {
	issued := c.leaf.NotBefore.Add(clockSkew)
	return now.Sub(issued) >= min(lifetime, c.leaf.NotAfter.Sub(issued))/2
}
