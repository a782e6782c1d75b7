// Package podrun holds what the engines that run Pods have in common: how their
// objects are marked and bounded in time, and what their Pods say about the work.
package podrun

import (
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// backstopDelay lets the Operation's own timeout come first, since it gives the clearer reason.
const backstopDelay = time.Minute

// MinTTLSeconds keeps a finished Job or Workflow until its result has been recorded.
const MinTTLSeconds = 600

// Labels returns the labels of an engine's object and of its Pods. A restore would run
// either again, so both are kept out of backups.
func Labels(run engines.Run) map[string]string {
	labels := run.Labels()
	labels[opsv1alpha1.ExcludeFromBackupLabel] = "true"
	return labels
}

// ObjectMeta returns the metadata of the object that runs an Operation's Pods. It holds
// no data of the application's, so it is left to the garbage collector.
func ObjectMeta(run engines.Run) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:      run.ObjectName(),
		Namespace: run.Operation.Namespace,
		Labels:    Labels(run),
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: opsv1alpha1.SchemeGroupVersion.String(),
			Kind:       "Operation",
			Name:       run.Operation.Name,
			UID:        run.Operation.UID,
			Controller: new(true),
		}},
	}
}

// Reference names the object that has ObjectMeta.
func Reference(run engines.Run, kind string) *opsv1alpha1.ObjectReference {
	return &opsv1alpha1.ObjectReference{Kind: kind, Name: run.ObjectName(), Namespace: run.Operation.Namespace}
}

// BackstopSeconds returns a deadline that ends the work even while the controller is down.
func BackstopSeconds(run engines.Run) int64 {
	return int64((run.Operation.Status.Admitted.Timeout.Value() + backstopDelay).Seconds())
}

// DeadlineWarnings warns of a deadline parameter that the Operation's timeout would cut short.
func DeadlineWarnings(request engines.Request, parameter *field.Path, seconds *int64) []string {
	timeout := request.Operation.Status.Admitted.Timeout
	if seconds == nil || float64(*seconds) <= timeout.Value().Seconds() {
		return nil
	}
	return []string{fmt.Sprintf("%s: the Operation times out first, after %s; raise spec.timeout too", parameter, timeout)}
}

// Refusal reports why the cluster won't ever accept an object, or false if the error may
// pass. It leaves out the values of invalid fields, which can be credentials.
func Refusal(err error) (string, bool) {
	var status *apierrors.StatusError
	if !refusal.Final(err) || !errors.As(err, &status) {
		return "", false
	}
	details := status.Status().Details
	if !apierrors.IsInvalid(err) || details == nil || len(details.Causes) == 0 {
		return status.Error(), true
	}
	var causes []string
	for _, cause := range details.Causes {
		if cause.Field == "" {
			causes = append(causes, cause.Message)
			continue
		}
		problem, _, _ := strings.Cut(cause.Message, ":")
		causes = append(causes, cause.Field+": "+problem)
	}
	return strings.Join(causes, "; "), true
}
