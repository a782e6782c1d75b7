package crdmove

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	patchOptions = metav1.PatchOptions{FieldManager: fieldManager}
	apiServices  = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// stopOperator comes first: a running operator would answer the deletion of its objects by uninstalling them.
func (m *mover) stopOperator(ctx context.Context, live *inventory) error {
	for _, operator := range live.Operators {
		if ptr.Deref(operator.Spec.Replicas, 1) == 0 {
			continue
		}
		_, err := m.kube.AppsV1().Deployments(operator.Namespace).Patch(ctx, operator.Name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), patchOptions)
		if err != nil {
			return fmt.Errorf("stopping the operator: %w", err)
		}
		m.say("Scaled Deployment %s/%s to zero.", operator.Namespace, operator.Name)
	}
	return m.await(ctx, "the operator to stop", func(ctx context.Context) error {
		pods, err := m.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: operatorPods.String()})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				return fmt.Errorf("its Pod %s/%s is still there", pod.Namespace, pod.Name)
			}
		}
		return nil
	})
}

// removeWebhooks removes what would now refuse every write, to the CRDs and later to our server.
func (m *mover) removeWebhooks(ctx context.Context, live *inventory) error {
	configurations := m.kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	for _, saved := range live.Webhooks {
		configuration := saved.DeepCopy()
		var err error
		if configuration.Webhooks = slices.DeleteFunc(configuration.Webhooks, oldWebhook); len(configuration.Webhooks) > 0 {
			_, err = configurations.Update(ctx, configuration, metav1.UpdateOptions{FieldManager: fieldManager})
		} else {
			err = configurations.Delete(ctx, configuration.Name, metav1.DeleteOptions{})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing the operator's webhooks: %w", err)
		}
		m.say("Removed the operator's webhooks from %s.", configuration.Name)
	}
	return nil
}

// detach cuts the ties that would make deleting the CRDs delete more, or hang. It returns a survey that shows none.
func (m *mover) detach(ctx context.Context, cluster types.UID) (*inventory, error) {
	live, err := m.survey(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for _, d := range live.Dependents {
		if err := m.disown(ctx, d); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("removing the ownerReference of %s: %w", d, err)
		}
	}
	for _, object := range live.Objects {
		// A finalizer of someone else's stays, for the plan to refuse.
		if len(object.GetFinalizers()) == 0 || slices.ContainsFunc(object.GetFinalizers(), foreignFinalizer) {
			continue
		}
		// The host takes a moment to forget the webhooks.
		err := m.await(ctx, "the finalizer of "+describe(object)+" to go", func(ctx context.Context) error {
			_, err := m.metadata.Resource(resources[object.GetKind()]).Namespace(object.GetNamespace()).
				Patch(ctx, object.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), patchOptions)
			return client.IgnoreNotFound(err)
		})
		if err != nil {
			return nil, err
		}
	}
	m.say("Removed the finalizers, and the ownerReferences of %s.", counted(len(live.Dependents), "object"))

	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(settleTime):
	}
	if live, err = m.survey(ctx, cluster); err != nil {
		return nil, err
	}
	const advice = "the operator still runs somewhere, or something has started it again. Stop it, and run the same command again. No CRD was deleted"
	if len(live.Dependents) > 0 {
		return nil, fmt.Errorf("%s has an ownerReference again: %s", live.Dependents[0], advice)
	}
	for _, object := range live.Objects {
		if len(object.GetFinalizers()) > 0 {
			return nil, fmt.Errorf("%s has a finalizer again: %s", describe(object), advice)
		}
	}
	return live, nil
}

type patchStep struct {
	Op    string    `json:"op"`
	Path  string    `json:"path"`
	Value types.UID `json:"value,omitempty"`
}

// disown tests each reference that it removes, where a resourceVersion would lose to every status write.
func (m *mover) disown(ctx context.Context, d dependent) error {
	var steps []patchStep
	for i, owner := range slices.Backward(d.OwnerReferences) {
		if oldOwner(owner) {
			path := fmt.Sprintf("/metadata/ownerReferences/%d", i)
			steps = append(steps, patchStep{Op: "test", Path: path + "/uid", Value: owner.UID}, patchStep{Op: "remove", Path: path})
		}
	}
	patch, err := json.Marshal(steps)
	if err != nil {
		return err
	}
	_, err = m.metadata.Resource(d.Resource).Namespace(d.Namespace).Patch(ctx, d.Name, types.JSONPatchType, patch, patchOptions)
	return err
}

func (m *mover) deleteDefinitions(ctx context.Context, live *inventory) error {
	for _, definition := range live.Definitions {
		if definition.GetDeletionTimestamp() != nil {
			continue
		}
		if err := m.metadata.Resource(definitions).Delete(ctx, definition.GetName(), metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting CRD %s: %w", definition.GetName(), err)
		}
		m.say("Deleted CRD %s.", definition.GetName())
	}
	return nil
}

// cleared fails while a CRD is left, or the APIService that the host keeps for one: Helm would refuse to install over either.
func (m *mover) cleared(ctx context.Context) error {
	for _, resource := range resources {
		name := resource.GroupResource().String()
		if _, err := m.metadata.Resource(definitions).Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(err, fmt.Errorf("CRD %s is still there", name))
		}
		service, err := m.metadata.Resource(apiServices).Get(ctx, resource.Version+"."+resource.Group, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		} else if err == nil && service.Labels["kube-aggregator.kubernetes.io/automanaged"] != "" {
			return fmt.Errorf("APIService %s is still the host's own; has the group another CRD?", service.Name)
		}
	}
	return nil
}
