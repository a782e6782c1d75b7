package helmstore

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestUnknownValues(t *testing.T) {
	template := base64.StdEncoding.EncodeToString([]byte("{{ .Values.messages }}"))
	chart := `{"values":{"message":"hi","storage":{"enabled":true},"caches":1},"templates":[{"name":"a","data":"` + template + `"}],` +
		`"metadata":{"dependencies":[{"name":"redis","alias":"cache","condition":"storage.enable"}]}}`
	for name, test := range map[string]struct{ given, want string }{
		"none":                {`null`, "[]"},
		"two slips":           {`{"mesage":[{"a":1e999}],"storage":{"enabeld":true}}`, "[{mesage message} {storage.enabeld storage.enabled}]"},
		"read by a template":  {`{"messages":1}`, "[]"},
		"a subchart":          {`{"cache":{"size":1}}`, "[]"},
		"a condition":         {`{"storage":{"enable":true}}`, "[]"},
		"too many to compare": {`{"mesage":[` + strings.Repeat("{},", maxKeys) + `1]}`, "[]"},
	} {
		payload := fmt.Appendf(nil, `{"chart":%s,"config":%s}`, chart, test.given)
		secret := &corev1.Secret{Type: SecretType, Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, payload)}}
		if got := fmt.Sprint(UnknownValues(secret)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
