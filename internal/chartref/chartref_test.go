package chartref

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"
)

func TestParseVersion(t *testing.T) {
	for version, valid := range map[string]bool{
		"1.2.3": true, "v1.14.5": true, "1.0.0-rc.1": true, "1.2.3+up4": true,
		"": false, "1.2": false, "1.x": false, "^1.0.0": false, "latest": false, "01.2.3": false,
		"vv1.2.3": false, "1.2.3-": false, "1.2.3+": false, "1.2.3\n": false, "1.2.3-" + strings.Repeat("a", 128): false,
	} {
		if _, err := ParseVersion(version); (err == nil) != valid {
			t.Errorf("ParseVersion(%q) = %v, want valid: %t", version, err, valid)
		}
	}
}

func TestParseURLRefuses(t *testing.T) {
	for _, url := range []string{
		"", "registry.example/charts", "ftp://a.example", "oci://", "OCI://a.example", "oci:a.example",
		"oci://user:hunter2@a.example", "https://a.example?token=hunter2", "https://a.example/#hunter2", "https://a.example/?",
		"oci://a.example/a/../b", "oci://a.example/./b", "oci://a.example//b", "https://a.example/%2e%2e/b", "https://a.example/a%2Fb",
		"https://a.example/%252e%252e", "https://a.example/..;/b", `https://a.example\b`, "oci://a.example/b:1.0.0", "oci://a.example/b\n",
		"https://a.example:hunter2/", "https://a.example/" + strings.Repeat("a", 2048),
	} {
		if _, err := ParseURL(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("ParseURL(%q) = %v", url, err)
		}
	}
}

func TestUnder(t *testing.T) {
	for _, c := range []struct {
		url, prefix string
		want        bool
	}{
		{"oci://good.example/charts", "oci://good.example/charts", true},
		{"oci://good.example/charts/", "oci://good.example/charts/app", true},
		{"oci://GOOD.example.:443/charts/team", "oci://good.example/charts/", true},
		{"oci://good.example/charts-evil", "oci://good.example/charts", false},
		{"oci://good.example.evil", "oci://good.example", false},
		{"oci://good.example:5000", "oci://good.example", false},
		{"oci://good.example/charts", "oci://good.example/charts/ap", false},
		{"http://good.example", "https://good.example", false},
	} {
		url, urlErr := ParseURL(c.url)
		prefix, prefixErr := ParseURL(c.prefix)
		if err := errors.Join(urlErr, prefixErr); err != nil {
			t.Fatal(err)
		}
		if got := url.Chart("app").Under(prefix); got != c.want {
			t.Errorf("chart app at %s under %s = %t", c.url, c.prefix, got)
		}
	}
}

// FuzzParseURL checks that whatever lies under a prefix also does for a server that cleans the path.
func FuzzParseURL(f *testing.F) {
	f.Add("https://good.example/charts/a")
	f.Add("https://good.example/charts/%2e%2e/a")
	prefix, _ := ParseURL("https://good.example/charts")
	f.Fuzz(func(t *testing.T, raw string) {
		if address, err := ParseURL(raw); err != nil || !address.Under(prefix) {
			return
		}
		if parsed, err := url.Parse(raw); err != nil || !strings.HasPrefix(path.Clean(parsed.Path)+"/", "/charts/") {
			t.Errorf("%q leaves the prefix", raw)
		}
	})
}
