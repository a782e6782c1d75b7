package servingcert

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The Secret's keys, beside tls.crt and tls.key.
const (
	bundleKey   = "ca.crt"
	nextCertKey = "next.crt"
	nextKeyKey  = "next.key"
	retiredKey  = "retired-ca.crt"
	sinceKey    = "since"
)

// rollover is what the replicas share. It replaces a CA in three steps, with a pause
// between them for every kube-apiserver and every replica to catch up: trust the next
// CA too, serve the next certificate, stop trusting the retired CA.
type rollover struct {
	serving, next *credential
	// retired holds the CAs that a replica may still be serving under.
	retired []byte
	// since is when the present pause began.
	since time.Time
}

// load reads a Secret's data. What is missing or damaged is left out, and so gets replaced.
func load(data map[string][]byte) rollover {
	r := rollover{retired: data[retiredKey]}
	if serving, err := parse(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]); err == nil {
		r.serving = serving
	}
	if next, err := parse(data[nextCertKey], data[nextKeyKey]); err == nil {
		r.next = next
	}
	if since, err := time.Parse(time.RFC3339, string(data[sinceKey])); err == nil {
		r.since = since
	}
	return r
}

func (r *rollover) data() map[string][]byte {
	data := map[string][]byte{corev1.TLSCertKey: r.serving.chain, corev1.TLSPrivateKeyKey: r.serving.key, bundleKey: r.bundle()}
	if r.next != nil {
		data[nextCertKey], data[nextKeyKey] = r.next.chain, r.next.key
	}
	if len(r.retired) > 0 {
		data[retiredKey] = r.retired
	}
	if !r.since.IsZero() {
		data[sinceKey] = []byte(r.since.UTC().Format(time.RFC3339))
	}
	return data
}

// bundle returns the CAs that clients must trust.
func (r *rollover) bundle() []byte {
	bundle := slices.Concat(r.serving.ca, r.retired)
	if r.next != nil {
		bundle = append(bundle, r.next.ca...)
	}
	return bundle
}

// advance takes the step that is due, if any. trusted reports whether every APIService holds a CA.
func (r *rollover) advance(o Options, now time.Time, trusted func(ca []byte) bool) (err error) {
	if !r.next.usable(o.host(), now) {
		r.next = nil
	}
	// A clock that was set back must not stretch the pause.
	if r.since.After(now.Add(o.pause())) {
		r.since = now
	}
	paused := now.Before(r.since.Add(o.pause()))
	switch {
	case !r.serving.usable(o.host(), now):
		// Requests fail already, so there is nothing to wait for.
		r.serving, r.next, r.since = r.next, nil, now
		if r.serving == nil {
			r.serving, err = issue(o.host(), now, o.Lifetime)
		}
	case r.next == nil && r.serving.due(now, o.Lifetime):
		r.next, err = issue(o.host(), now, o.Lifetime)
		r.since = time.Time{}
	case r.next != nil && !trusted(r.next.ca):
		r.since = time.Time{}
	case r.next != nil && r.since.IsZero():
		r.since = now
	case paused:
	case r.next != nil:
		r.serving, r.next, r.retired, r.since = r.next, nil, r.serving.ca, now
	default:
		r.retired, r.since = nil, time.Time{}
	}
	return err
}
