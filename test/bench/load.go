package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// manyClients is how many requests are in flight, where it isn't one.
const manyClients = 16

// settleTime lets watches catch up, so that their work counts for the requests that caused it.
const settleTime = 200 * time.Millisecond

type request struct {
	method, path        string
	contentType, accept string
	body                []byte
	// gzip asks for a compressed answer, which a server gives only if it is large.
	gzip bool
}

// caller is a client with a connection of its own. It decodes nothing, to leave the cores to the servers.
type caller struct {
	host string
	http *http.Client
}

func newCaller(config *rest.Config) (caller, error) {
	config = rest.CopyConfig(config)
	config.Dial = (&net.Dialer{}).DialContext
	config.DisableCompression = true
	client, err := rest.HTTPClientFor(config)
	return caller{config.Host, client}, err
}

// open returns the body of a successful answer. As client-go does, it waits when it is told to.
func (c caller) open(ctx context.Context, r request) (io.ReadCloser, error) {
	for {
		out, err := http.NewRequestWithContext(ctx, r.method, c.host+r.path, bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		out.Header.Set("Content-Type", cmp.Or(r.contentType, runtime.ContentTypeJSON))
		out.Header.Set("Accept", cmp.Or(r.accept, runtime.ContentTypeJSON))
		if r.gzip {
			out.Header.Set("Accept-Encoding", "gzip")
		}
		response, err := c.http.Do(out)
		if err != nil {
			return nil, err
		}
		if response.StatusCode < http.StatusMultipleChoices {
			return response.Body, nil
		}
		text, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusTooManyRequests {
			return nil, fmt.Errorf("%s %s: %s: %s", r.method, r.path, response.Status, text)
		}
		if err := pause(ctx, time.Second); err != nil {
			return nil, err
		}
	}
}

func (c caller) fetch(ctx context.Context, r request) ([]byte, error) {
	var answer bytes.Buffer
	err := c.copy(ctx, &answer, r)
	return answer.Bytes(), err
}

// decode is for the few answers that are not measured.
func (c caller) decode(ctx context.Context, r request, into any) error {
	answer, err := c.fetch(ctx, r)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, into)
}

// send sends requests one after the other.
func (c caller) send(ctx context.Context, requests ...request) error {
	for _, r := range requests {
		if err := c.copy(ctx, io.Discard, r); err != nil {
			return err
		}
	}
	return nil
}

func (c caller) copy(ctx context.Context, to io.Writer, r request) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	_, err = io.Copy(to, body)
	return err
}

// task does the i-th piece of some work.
type task func(ctx context.Context, c caller, i int) error

// sending makes a task of one request.
func sending(build func(i int) request) task {
	return func(ctx context.Context, c caller, i int) error { return c.send(ctx, build(i)) }
}

// sample is what some tasks took.
type sample struct {
	latencies    []time.Duration
	elapsed, cpu time.Duration
	// own is the part of cpu that our server used.
	own time.Duration
}

func (s *sample) add(other sample) {
	s.latencies = append(s.latencies, other.latencies...)
	s.elapsed += other.elapsed
	s.cpu += other.cpu
	s.own += other.own
}

// cost is the milliseconds of CPU for one task.
func (s sample) cost() float64 {
	return milliseconds(s.cpu) / float64(len(s.latencies))
}

func (s sample) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(s.latencies))[(len(s.latencies)*p+99)/100-1]
}

// spread has the callers share the tasks numbered from first, and stops at an error.
func spread(ctx context.Context, callers []caller, first, count int, do task) (sample, error) {
	result := sample{latencies: make([]time.Duration, count)}
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, c := range callers {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				begun := time.Now()
				if err := do(ctx, c, first+i); err != nil {
					return err
				}
				result.latencies[i] = time.Since(begun)
			}
			return nil
		})
	}
	err := group.Wait()
	result.elapsed = time.Since(start)
	return result, err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
