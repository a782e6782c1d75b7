package v1alpha1

import "time"

// Duration is a length of time such as "90s", "10m" or "1h30m". It is kept as
// it was written, so that a stored object never differs from its manifest.
type Duration string

// Value returns the length of time. It is zero for an unset or malformed
// Duration; the server stores no malformed one.
func (d Duration) Value() time.Duration {
	value, err := time.ParseDuration(string(d))
	if err != nil {
		return 0
	}
	return value
}
