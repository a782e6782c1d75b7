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

// Whatever lies under a prefix is on its host, and under its path for a server that cleans paths.
func FuzzPrefix(f *testing.F) {
	f.Add("https://good.example/charts/a", "https://good.example/charts")
	f.Add("https://good.example/charts/%2e%2e/a", "https://good.example/charts/")
	f.Add("oci://GOOD.example.:0443/charts/", "oci://good.example")
	f.Add("http://[::1]:80/%61", "http://[::1]/a")
	f.Fuzz(func(t *testing.T, raw, rawPrefix string) {
		address, err := ParseURL(raw)
		prefix, prefixErr := ParseURL(rawPrefix)
		if err != nil || prefixErr != nil || !address.Under(prefix) {
			return
		}
		place := func(raw string) string {
			parsed, err := url.Parse(raw)
			if err != nil || parsed.User != nil || parsed.RawQuery != "" {
				t.Fatalf("%q passed: %v", raw, err)
			}
			host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
			return parsed.Scheme + "://" + host + strings.TrimSuffix(path.Clean("/"+parsed.Path), "/") + "/"
		}
		if !strings.HasPrefix(place(raw), place(rawPrefix)) {
			t.Errorf("%q leaves %q", raw, rawPrefix)
		}
	})
}

// Neither a leading v nor build metadata changes what a rule says of a version.
func FuzzVersionRule(f *testing.F) {
	f.Add("1.2.3", "1.2.3")
	f.Add("v1.2.3+up4", ">=1.2.0 <2.0.0")
	f.Add("1.0.0-rc.1", "<1.0.0 || 2.x")
	f.Fuzz(func(t *testing.T, text, rule string) {
		version, err := ParseVersion(text)
		limits, ruleErr := ParseRange(rule)
		if err != nil || ruleErr != nil {
			return
		}
		plain, _, _ := strings.Cut(strings.TrimPrefix(text, "v"), "+")
		same, err := ParseVersion(plain)
		if err != nil {
			t.Fatalf("%q passed, but %q doesn't", text, plain)
		}
		if limits.Admits(version) != limits.Admits(same) || limits.Covers(version) != limits.Covers(same) {
			t.Errorf("%q tells %q from %q", rule, text, plain)
		}
	})
}
