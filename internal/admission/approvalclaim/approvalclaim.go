// Package approvalclaim verifies the tokens with which a control plane approves an Operation.
package approvalclaim

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	prefix      = "vws1"
	maxLifetime = time.Hour
)

// Subject is the Operation that a token is presented for.
type Subject struct {
	Namespace, Name, Requester string
}

// body leaves out rid and at, which are for the control plane's own records.
type body struct {
	Version   int     `json:"v"`
	Operation string  `json:"op"`
	Namespace *string `json:"ns"`
	Approver  string  `json:"by"`
	Expires   int64   `json:"exp"`
}

// Verify returns the approver that a valid token names. No error quotes the token.
func Verify(token string, secret []byte, subject Subject, now time.Time) (string, error) {
	claims, err := open(token, secret)
	if err != nil {
		return "", err
	}
	switch {
	case claims.Version != 1:
		return "", fmt.Errorf("has v %d, and only 1 is known", claims.Version)
	case claims.Operation == "" || claims.Operation != subject.Name:
		return "", fmt.Errorf("is for Operation %q: its op must equal metadata.name", claims.Operation)
	case claims.Namespace != nil && *claims.Namespace != subject.Namespace:
		return "", fmt.Errorf("is for namespace %q: its ns must equal metadata.namespace", *claims.Namespace)
	case claims.Approver == "":
		return "", errors.New("names no approver in by")
	case claims.Approver == subject.Requester:
		return "", errors.New("names the requester in by, and the requester can never approve")
	case claims.Expires <= now.Unix():
		return "", errors.New("has expired; ask the control plane for a new one")
	case claims.Expires > now.Add(maxLifetime).Unix():
		return "", errors.New("lasts too long: its exp must lie within the next hour")
	}
	return claims.Approver, nil
}

func open(token string, secret []byte) (body, error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || parts[0] != prefix {
		return body{}, errors.New("must have the form vws1.<body>.<mac>")
	}
	signer := hmac.New(sha256.New, secret)
	signer.Write([]byte(parts[1]))
	if mac, err := hex.DecodeString(parts[2]); err != nil || !hmac.Equal(mac, signer.Sum(nil)) {
		return body{}, errors.New("has a signature that doesn't match this server's secret")
	}
	var claims body
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(data, &claims) != nil {
		return body{}, errors.New("must have a body of JSON {v, rid, op, by, at, exp} in unpadded base64url")
	}
	return claims, nil
}

// ReadSecret reads the shared secret, without the byte-order mark and line ending that editors add.
func ReadSecret(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// Windows PowerShell's > writes this. A secret of random bytes has no zero there but by chance.
	if bytes.HasPrefix(content, []byte("\xff\xfe")) && bytes.HasSuffix(content, []byte{0}) || bytes.HasPrefix(content, []byte("\xfe\xff\x00")) {
		return nil, fmt.Errorf("%s is UTF-16, so no signature would match; save it as UTF-8", path)
	}
	secret := bytes.TrimRight(bytes.TrimPrefix(content, []byte("\ufeff")), "\r\n")
	if len(bytes.TrimSpace(secret)) == 0 {
		return nil, fmt.Errorf("%s is empty; fill it with the secret that the control plane signs with", path)
	}
	return secret, nil
}
