package approvalclaim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var (
	now     = time.Unix(1000, 0)
	subject = Subject{Namespace: "team", Name: "op", Requester: "ann"}
)

func sign(secret, body string) string {
	encoded := base64.RawURLEncoding.EncodeToString([]byte(body))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(encoded))
	return fmt.Sprintf("vws1.%s.%x", encoded, mac.Sum(nil))
}

func TestVerify(t *testing.T) {
	const good = `{"v":1,"rid":"r","op":"op","by":"bob","at":"2026-01-01T00:00:00Z","exp":4600}`
	with := func(from, to string) string { return sign("s", strings.Replace(good, from, to, 1)) }
	for token, want := range map[string]string{
		sign("s", good):                  "",
		with(`"rid":"r"`, `"ns":"team"`): "",
		with(`"rid":"r"`, `"ns":"else"`): "metadata.namespace",
		with(`"v":1`, `"v":2`):           "only 1",
		with(`"op":"op"`, `"op":"x"`):    "metadata.name",
		with(`"bob"`, `"ann"`):           "requester",
		with(`"bob"`, `""`):              "no approver",
		with("4600", "4601"):             "next hour",
		with("4600", "1000"):             "expired",
		sign("other", good):              "signature",
		sign("s", "[]"):                  "JSON",
		"vws2" + sign("s", good)[4:]:     "form",
		"vws1.e30.":                      "signature",
	} {
		approver, err := Verify(token, []byte("s"), subject, now)
		if want == "" && (err != nil || approver != "bob") || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %q, %v; want %q", token, approver, err, want)
		}
	}
}

func TestReadSecret(t *testing.T) {
	for content, want := range map[string]string{"s": "s", "s\n": "s", "\ufeffs\r\n": "s", "\n": "", "\xff\xfes\x00\r\x00\n\x00": "", "\xfe\xff\x00s": "", "\xff\xfe\x01": "\xff\xfe\x01"} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret(path); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(sign("other", `{"v":1,"op":"op","by":"bob","exp":2000}`))
	f.Fuzz(func(t *testing.T, token string) {
		if _, err := Verify(token, []byte("s"), subject, now); err == nil {
			t.Errorf("%q passed without the secret", token)
		}
	})
}

// Whatever the control plane signs, it approves one name, for at most an hour, and never in the requester's own name.
func FuzzSignedClaim(f *testing.F) {
	f.Add(`{"v":1,"op":"op","by":"bob","exp":2000}`)
	f.Add(`{"v":1,"op":"op","ns":"team","by":"bob","by":"ann","exp":4600}`)
	f.Add(`{"v":1,"op":"op","ns":null,"by":"bob","exp":9223372036854775807}`)
	f.Fuzz(func(t *testing.T, body string) {
		token, secret := sign("s", body), []byte("s")
		approver, err := Verify(token, secret, subject, now)
		if err != nil {
			return
		}
		if approver == "" || approver == subject.Requester {
			t.Errorf("approved by %q", approver)
		}
		if _, err := Verify(token, secret, Subject{subject.Namespace, "other", subject.Requester}, now); err == nil {
			t.Error("it approves another name too")
		}
		if _, err := Verify(token, secret, subject, now.Add(time.Hour)); err == nil {
			t.Error("it still approves after an hour")
		}
	})
}
