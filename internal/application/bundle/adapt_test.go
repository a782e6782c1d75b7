package bundle

import (
	"cmp"
	"fmt"
	"testing"
)

func TestWithClasses(t *testing.T) {
	for document, want := range map[string]string{
		"persistence: {storageClass: fast}":                        "persistence:\n  storageClass: new\n",
		"global: {defaultStorageClass: fast}":                      "global:\n  defaultStorageClass: new\n",
		"claims: [{spec: {storageClassName: fast}}]":               "claims:\n- spec:\n    storageClassName: new\n",
		"data: {class: fast, size: 1Gi}":                           "data:\n  class: new\n  size: 1Gi\n",
		"\ufeff---\r\nstorage: {className: fast}\r\n":              "storage:\n  className: new\n",
		"ingress: {className: fast} # and its comment\nmode: fast": "",
		"storageClass: slow":                                       "",
		"not: [yaml":                                               "",
	} {
		if got := string(WithClasses([]byte(document), map[string]string{"fast": "new"})); got != cmp.Or(want, document) {
			t.Errorf("%q became %q", document, got)
		}
	}
}

func TestMoveAddresses(t *testing.T) {
	const text = "db.%[1]s.svc.cluster.local db.%[1]s:5432 prod db.production.svc www.prod.example db.prod.svcs"
	if got, want := string(MoveAddresses(fmt.Appendf(nil, text, "prod"), "prod", "copy")), fmt.Sprintf(text, "copy"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTextsOnlyIn(t *testing.T) {
	got := TextsOnlyIn([]byte("{hosts: [old.example], user: admin, tag: v1, port: 65000}"), []byte("{hosts: [new.example], name: admin}"))
	if fmt.Sprint(got) != "[old.example]" {
		t.Errorf("got %v", got)
	}
}
