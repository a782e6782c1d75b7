package chartplan

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartrepo"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	// maxAnswerBytes has room for a plan and its words.
	maxAnswerBytes = 4 * MaxPlanBytes
	// maxCrashBytes has room for the lines in which Go's runtime says why it gives up.
	maxCrashBytes = 4 << 10
)

// OutOfMemory is the failure of a chart that takes more than MaxMemoryBytes.
var OutOfMemory = fmt.Sprintf("the chart needs more than the limit of %d MiB of memory to render; "+
	"look for a template that loops, calls itself or repeats a text too often", MaxMemoryBytes>>20)

var turns = fairlock.Lock{Width: AtOnce}

// Compute waits for the namespace's turn, and runs the renderer. Whatever is wrong with the chart,
// its values or its repository is a Result with a Failure. After an error it is worth trying again.
func Compute(ctx context.Context, request Request) (Result, error) {
	release, err := turns.Acquire(ctx, request.Instance.Namespace)
	if err != nil {
		return Result{}, err
	}
	defer release()
	job, err := newJob(ctx, request)
	if apierrors.IsNotFound(err) {
		return Failed("a Secret that spec.chart names is missing"), nil
	} else if err != nil {
		return Result{}, err
	}
	gate, err := openGate(request.Config, job.Namespace)
	if err != nil {
		return Result{}, err
	}
	defer gate.close()
	job.Server, job.Token = gate.address, gate.token

	answer, err := run(ctx, job)
	if err != nil {
		return Result{}, err
	}
	if answer.Unavailable != "" {
		return Result{}, errors.New(answer.Unavailable)
	}
	answer.Result.Plan.ToVersion = job.Version
	return answer.Result, nil
}

func newJob(ctx context.Context, request Request) (Job, error) {
	instance, chart := request.Instance, request.Instance.Spec.Chart
	address, err := url.Parse(chart.URL)
	// Flux speaks plain HTTP to loopback unasked.
	onLoopback := err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
	job := Job{
		Namespace: instance.Namespace, Release: instance.Spec.Release.Name, Version: chart.Version,
		Repository:   chartrepo.Repository{URL: chart.URL, Chart: chart.Name, AllowPlainHTTP: request.Insecure || onLoopback},
		StampsDigest: flux.SourceType(instance) == appsv1alpha1.ChartSourceOCI,
		SkipCRDs:     instance.Spec.Release.SkipCRDs,
		Timeout:      DefaultTimeout,
	}
	if len(request.Values) > 0 {
		job.Values = request.Values
	}
	if request.Timeout > 0 {
		job.Timeout = request.Timeout
	}
	if job.Repository.Credentials, err = secretData(ctx, request, chart.SecretRef); err != nil {
		return Job{}, err
	}
	if job.Repository.TLS, err = secretData(ctx, request, chart.CertSecretRef); err != nil {
		return Job{}, err
	}
	quotas, ranges := &corev1.ResourceQuotaList{}, &corev1.LimitRangeList{}
	for _, list := range []client.ObjectList{quotas, ranges} {
		if err := request.Reader.List(ctx, list, client.InNamespace(instance.Namespace)); err != nil {
			return Job{}, fmt.Errorf("listing the namespace's limits: %w", err)
		}
	}
	job.Quotas, job.LimitRanges = quotas.Items, ranges.Items
	return job, nil
}

func secretData(ctx context.Context, request Request, reference *appsv1alpha1.SecretReference) (map[string][]byte, error) {
	if reference == nil {
		return nil, nil
	}
	secret := corev1.Secret{Data: map[string][]byte{}}
	if err := request.Reader.Get(ctx, client.ObjectKey{Namespace: request.Instance.Namespace, Name: reference.Name}, &secret); err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", reference.Name, err)
	}
	return secret.Data, nil
}

// run starts the renderer, and waits for its end.
func run(ctx context.Context, job Job) (Answer, error) {
	program, err := os.Executable()
	if err != nil {
		return Answer{}, fmt.Errorf("finding the renderer: %w", err)
	}
	limited, cancel := context.WithTimeout(ctx, job.Timeout)
	defer cancel()
	output, crash := &head{room: maxAnswerBytes}, &head{room: maxCrashBytes}
	renderer := exec.CommandContext(limited, program, Command)
	renderer.Env, renderer.Stdout, renderer.Stderr = environment(), output, crash
	input, err := renderer.StdinPipe()
	if err == nil {
		err = renderer.Start()
	}
	if err != nil {
		return Answer{}, fmt.Errorf("starting the renderer: %w", err)
	}
	// If the renderer has already ended, Wait says how.
	_ = json.NewEncoder(input).Encode(job)
	err = renderer.Wait()

	var answer Answer
	switch {
	case ctx.Err() != nil:
		return Answer{}, ctx.Err()
	case err == nil && json.Unmarshal(output.kept, &answer) == nil:
		return answer, nil
	case limited.Err() != nil:
		return Answer{Result: Failed(fmt.Sprintf("the plan takes longer than the limit of %s", job.Timeout.Round(time.Second)))}, nil
	default:
		return explainEnd(renderer.ProcessState, crash.kept)
	}
}

// explainEnd says why a renderer gave no answer. What it has printed can quote a Secret, so none of that is passed on.
func explainEnd(state *os.ProcessState, crash []byte) (Answer, error) {
	says := func(text string) bool { return bytes.Contains(crash, []byte(text)) }
	switch {
	case says("stack overflow"), says("stack exceeds"):
		return Answer{Result: Failed("the chart nests too deeply to render; look for a template that calls itself")}, nil
	case says("out of memory"), says("cannot allocate memory"), says("pthread_create failed"), state.String() == "signal: killed":
		return Answer{Result: Failed(OutOfMemory)}, nil
	case !state.Exited():
		return Answer{}, fmt.Errorf("the renderer was stopped (%s)", state)
	default:
		return Answer{Result: Failed(fmt.Sprintf("the renderer gave up on this chart (%s)", state))}, nil
	}
}

// environment passes on only what the way to a repository needs.
func environment() []string {
	// The C library, where one is linked, would reserve more addresses for each thread than the limit on memory allows.
	kept := []string{"GOMAXPROCS=2", "GOTRACEBACK=none", "MALLOC_ARENA_MAX=1"}
	for _, variable := range os.Environ() {
		switch name, _, _ := strings.Cut(variable, "="); strings.ToUpper(name) {
		case "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR":
			kept = append(kept, variable)
		}
	}
	return kept
}

// head keeps the start of what is written to it.
type head struct {
	room int
	kept []byte
}

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), h.room-len(h.kept))]...)
	return len(data), nil
}
