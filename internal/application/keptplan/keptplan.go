// Package keptplan keeps an Upgrade's plan, from the controller that computes it to the server that serves it.
//
// Each plan is one Secret in the controller's own namespace. There it takes no room in our
// store or in a tenant's quota, and no tenant can read or forge it.
package keptplan

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The limits of one plan with both its views: as JSON, which the server holds for a request, and as it is stored.
const (
	maxPlainBytes  = 2 << 20
	maxStoredBytes = 256 << 10
)

// ErrTooLarge is returned for a plan past those limits.
var ErrTooLarge = errors.New("the plan is too large to keep")

// A later release reads these Secrets, so none of their names and keys may change.
const (
	// Label holds the UID of the Operation that a Secret keeps the plan of.
	Label = "ops.vworkspace.io/plan-of"

	secretType       = "ops.vworkspace.io/kept-plan"
	dataKey          = "plan.json.gz"
	basisAnnotation  = "ops.vworkspace.io/basis"
	failedAnnotation = "ops.vworkspace.io/failed"
)

// Plan is what is kept for one Operation.
type Plan struct {
	// Basis stands for all that the plan was computed from.
	Basis Basis `json:"basis"`
	// Summary is one line that anyone who can read the Operation may see.
	Summary string `json:"summary"`
	// Failed says that the chart could not be rendered.
	Failed bool `json:"failed,omitempty"`
	// Whole is for a reader who holds the rights in Needs.
	Whole opsv1alpha1.OperationPlan `json:"whole"`
	Needs Needs                     `json:"needs,omitzero"`
	// Withheld is for every other reader. It is nil if Needs is empty.
	Withheld *opsv1alpha1.OperationPlan `json:"withheld,omitempty"`
	// Probe completes "the change", if that could be a question about what Needs protects. Even the list
	// of objects would answer it, so that is withheld too, unless the requester holds those rights.
	Probe string `json:"probe,omitempty"`
}

// Needs is what a reader must be allowed to read in the Operation's namespace, because the plan could quote it.
type Needs struct {
	// Secrets stands for the verb list on Secrets.
	Secrets bool `json:"secrets,omitempty"`
	// ConfigMaps names those that need the verb get.
	ConfigMaps []string `json:"configMaps,omitempty"`
}

// IsZero reports whether everyone may see the whole plan.
func (n Needs) IsZero() bool {
	return !n.Secrets && len(n.ConfigMaps) == 0
}

// String completes the phrase "whoever may".
func (n Needs) String() string {
	var rights []string
	if n.Secrets {
		rights = append(rights, "list this namespace's Secrets")
	}
	for _, name := range n.ConfigMaps {
		rights = append(rights, "get ConfigMap "+name)
	}
	return strings.Join(rights, " and ")
}

// Key returns the place of an Operation's plan, given the controller's namespace.
func Key(namespace string, operation types.UID) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: "vworkspace-plan-" + string(operation)}
}

// IsBasedOn reports, from a Secret's metadata, whether its plan has this basis.
func IsBasedOn(secret metav1.Object, basis Basis) bool {
	return secret.GetAnnotations()[basisAnnotation] == basis.String()
}

// HasFailed reports, from a Secret's metadata, whether its plan is Failed.
func HasFailed(secret metav1.Object) bool {
	return secret.GetAnnotations()[failedAnnotation] == "true"
}

// NewSecret returns the Secret that keeps a plan in the controller's namespace.
func NewSecret(namespace string, op *opsv1alpha1.Operation, plan *Plan) (*corev1.Secret, error) {
	plain, err := json.Marshal(plan)
	if err != nil {
		return nil, fmt.Errorf("encoding the plan: %w", err)
	}
	if len(plain) > maxPlainBytes {
		return nil, ErrTooLarge
	}
	packed, err := keptlog.Compress(plain)
	if err != nil {
		return nil, fmt.Errorf("compressing the plan: %w", err)
	}
	if len(packed) > maxStoredBytes {
		return nil, ErrTooLarge
	}
	metadata := keptlog.Metadata(Label, op, len(packed))
	metadata.Namespace, metadata.Name = namespace, Key(namespace, op.UID).Name
	metadata.Annotations[basisAnnotation], metadata.Annotations[failedAnnotation] = plan.Basis.String(), strconv.FormatBool(plan.Failed)
	return &corev1.Secret{ObjectMeta: metadata, Type: secretType, Data: map[string][]byte{dataKey: packed}}, nil
}

// Read returns an Operation's plan from the controller's namespace, or nil if none is kept.
func Read(ctx context.Context, reader client.Reader, namespace string, op *opsv1alpha1.Operation) (*Plan, error) {
	var secret corev1.Secret
	if err := reader.Get(ctx, Key(namespace, op.UID), &secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the kept plan: %w", err)
	} else if err != nil || keptlog.DescribeAs(Label, &secret).Operation != client.ObjectKeyFromObject(op) {
		return nil, nil
	}
	plan := &Plan{}
	plain, err := gzip.NewReader(bytes.NewReader(secret.Data[dataKey]))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(plain, maxPlainBytes)).Decode(plan)
	}
	if err != nil || plan.Withheld == nil && !plan.Needs.IsZero() {
		// A decoder's own error can quote what it read.
		return nil, fmt.Errorf("the kept plan in Secret %s/%s is damaged; an administrator must delete it", namespace, secret.Name)
	}
	return plan, nil
}
