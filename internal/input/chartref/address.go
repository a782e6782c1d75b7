package chartref

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const maxURLLength = 2048

// Address is a repository, a chart in one, or a prefix of either, in a form in
// which two spellings of one place are equal.
type Address struct {
	// Scheme is oci, https or http.
	Scheme string
	host   string
	path   []string
}

// ParseURL parses a repository's URL or a prefix. Its errors never quote the URL,
// which could hold a password.
func ParseURL(raw string) (Address, error) {
	if len(raw) > maxURLLength {
		return Address{}, errors.New("must be at most 2048 characters")
	}
	if strings.ContainsFunc(raw, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII || r == 0x7f || r == '\\' }) {
		return Address{}, errors.New("must not hold spaces, backslashes, control or non-ASCII characters")
	}
	parsed, err := url.Parse(raw)
	switch {
	case err != nil, !slices.Contains([]string{"oci", "https", "http"}, parsed.Scheme),
		!strings.HasPrefix(raw, parsed.Scheme+"://"), parsed.Hostname() == "":
		return Address{}, errors.New("must be a URL such as oci://registry.example.com/charts or https://charts.example.com")
	case parsed.User != nil:
		return Address{}, errors.New("must not hold credentials; put them in a Secret and name it in spec.chart.secretRef")
	case strings.ContainsAny(raw, "?#"):
		return Address{}, errors.New("must not have a query or a fragment")
	}
	address := Address{Scheme: parsed.Scheme, host: canonicalHost(parsed)}
	if path := strings.TrimSuffix(parsed.EscapedPath(), "/"); path != "" {
		for _, escaped := range strings.Split(path, "/")[1:] {
			segment, err := url.PathUnescape(escaped)
			// Servers differ on what these mean, so a prefix could not vouch for them.
			if err != nil || segment == "" || segment == "." || segment == ".." || strings.ContainsAny(segment, `/\%;`) {
				return Address{}, errors.New("must not have empty or dot segments, semicolons or encoded separators in its path")
			}
			if address.Scheme == "oci" && strings.ContainsAny(escaped, ":@%") {
				return Address{}, errors.New("must be a registry path without a tag, a digest or escapes; the version goes in spec.chart.version")
			}
			address.path = append(address.path, segment)
		}
	}
	return address, nil
}

func canonicalHost(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	port, usual := strings.TrimLeft(u.Port(), "0"), "443"
	if u.Scheme == "http" {
		usual = "80"
	}
	if port == "" {
		port = usual
	}
	return net.JoinHostPort(host, port)
}

// Chart returns the address of a chart in this repository.
func (a Address) Chart(name string) Address {
	a.path = append(slices.Clone(a.path), strings.Split(name, "/")...)
	return a
}

// Under reports whether the address is the prefix itself or lies below it, at a path boundary.
func (a Address) Under(prefix Address) bool {
	return a.Scheme == prefix.Scheme && a.host == prefix.host &&
		len(a.path) >= len(prefix.path) && slices.Equal(a.path[:len(prefix.path)], prefix.path)
}

// Equal reports whether two addresses are the same place.
func (a Address) Equal(other Address) bool {
	return a.Under(other) && len(a.path) == len(other.path)
}
