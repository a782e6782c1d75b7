// Package chartplan computes what an upgrade would change.
//
// A chart is a tenant's code, so this package never opens one. It runs the renderer, which is the
// same program under the subcommand Command, as a process with limits and without the program's credentials.
package chartplan

import (
	"encoding/json"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartrepo"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Command is the only argument with which the running program must act as the renderer.
const Command = "render-plan"

// The limits of one plan.
const (
	// AtOnce is how many renderers run at a time. A namespace has at most one of them.
	AtOnce = 2
	// MaxMemoryBytes is what a renderer may take. The chart's limit for the controller has room for AtOnce of them.
	MaxMemoryBytes = 256 << 20
	// MaxPlanBytes bounds Result.Plan as JSON. It is small enough to be stored twice, however badly it compresses.
	MaxPlanBytes = 128 << 10
	// DefaultTimeout bounds a renderer's whole life.
	DefaultTimeout = time.Minute
)

// Request asks for the plan of one change.
type Request struct {
	// Config reaches the cluster as someone who may impersonate the namespace's deployer.
	Config *rest.Config
	// Reader reads the Secrets that the instance's spec.chart names, and the namespace's quotas and LimitRanges.
	Reader client.Reader
	// Instance is the instance as the change would leave it.
	Instance *appsv1alpha1.ApplicationInstance
	// Values is the JSON of all layers above the chart's own, merged.
	Values []byte
	// Insecure says that the cluster's policy allows plain HTTP to the chart's repository.
	Insecure bool
	// Timeout replaces DefaultTimeout, if it is set.
	Timeout time.Duration
}

// Result is a plan, or the reason why the chart has none.
type Result struct {
	// Plan has the versions, Failure, Objects, DroppedClaims, the three kinds of findings and Notes.
	//
	// It never has the data of the release's Secrets. But a chart can put what it was given or has looked up
	// anywhere else, in any encoding: in values, images, messages and Failure, and also in the kinds, namespaces
	// and names of objects, claims and containers, in paths and in subjects. Notes quote nothing.
	Plan opsv1alpha1.OperationPlan `json:"plan"`
	// Summary is set with Plan.Failure. It says what kind of failure that is, and quotes nothing.
	Summary string `json:"summary,omitempty"`
	// UsesLookup is true unless both the new and the deployed chart, with their values, are known not to call lookup.
	UsesLookup bool `json:"usesLookup,omitempty"`
	// Words holds those of the plan's words, as WordsOf cuts them, that also stand in the files
	// of the two charts or are names from Kubernetes' API. So they are known without any Secret.
	Words []string `json:"words,omitempty"`
}

// Failed returns a result whose failure quotes nothing.
func Failed(summary string) Result {
	return Result{Plan: opsv1alpha1.OperationPlan{Failure: summary}, Summary: summary}
}

// WordsOf returns a text's runs of letters and digits, in lower case.
func WordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// Job is what the renderer reads from its standard input. That stays open for as long as an answer is awaited.
type Job struct {
	// Server and Token reach the cluster through a gate, which is open for this job alone.
	Server, Token      string
	Namespace, Release string
	Repository         chartrepo.Repository
	Version            string
	// StampsDigest says that Flux will append the chart's digest to its version.
	StampsDigest bool
	SkipCRDs     bool
	Values       json.RawMessage
	// Quotas and LimitRanges are the namespace's, which the deployer may not read.
	Quotas      []corev1.ResourceQuota
	LimitRanges []corev1.LimitRange
	// Timeout is how long the renderer has in all.
	Timeout time.Duration
}

// Answer is what the renderer writes to its standard output.
type Answer struct {
	Result Result `json:"result"`
	// Unavailable says that the cluster failed to answer, which is no fault of the chart's. It quotes nothing.
	Unavailable string `json:"unavailable,omitempty"`
}
