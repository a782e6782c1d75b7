package fielddiff

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestBetween(t *testing.T) {
	for _, tc := range []struct{ from, to, want string }{
		{`{a: {b: 1}, c: [1]}`, `{a: {b: 1}, c: [1], d: null}`, ``},
		{`{a: {b: 1, c: 1}}`, `{a: {b: 2, d: x}}`, `a.b 1>2; a.c 1><nil>; a.d <nil>>x`},
		{`{}`, `{data: {app.conf: x}, emptyDir: {}}`, `data["app.conf"] <nil>>x; emptyDir <nil>>map[]`},
		{`{a: {b: 1}}`, `{a: text}`, `a map[b:1]>text`},
		{`{env: [{name: A, value: a}]}`, `{env: [{name: B}, {name: A, value: b}]}`, `env[name=A].value a>b; env[name=B] <nil>>map[name:B]`},
		{`{env: [{name: A}, {name: B}]}`, `{env: [{name: B}, {name: A}]}`, `env [A B]>[B A]`},
		{`{ports: [{port: 80, name: a}]}`, `{ports: [{port: 80, name: b}]}`, `ports[port=80].name a>b`},
		{`{volumeMounts: [{name: a, mountPath: /a}]}`, `{volumeMounts: [{name: b, mountPath: /a}]}`, `volumeMounts[mountPath=/a].name a>b`},
		{`{env: [{name: A, value: a}, {name: A}]}`, `{env: [{name: A, value: b}, {name: A}]}`, `env[0].value a>b`},
		{`{args: [a, b]}`, `{args: [a, c]}`, `args [a b]>[a c]`},
		{`{rules: [{host: a}]}`, `{rules: [{host: a}, {host: b}]}`, `rules [map[host:a]]>[map[host:a] map[host:b]]`},
	} {
		var from, to map[string]any
		if yaml.Unmarshal([]byte(tc.from), &from) != nil || yaml.Unmarshal([]byte(tc.to), &to) != nil {
			t.Fatalf("bad YAML in %+v", tc)
		}
		var found []string
		for _, change := range Between(from, to) {
			found = append(found, fmt.Sprintf("%s %v>%v", change.Path, change.From, change.To))
		}
		if got := strings.Join(found, "; "); got != tc.want {
			t.Errorf("from %s to %s: got %q, want %q", tc.from, tc.to, got, tc.want)
		}
	}
}

func TestWithin(t *testing.T) {
	for path, want := range map[string]bool{"data": true, "data.key": true, `data["a.b"]`: true, "dataSource": false, "spec.data": false} {
		if Within(path, "data") != want {
			t.Errorf("Within(%q, data) is not %t", path, want)
		}
	}
}
