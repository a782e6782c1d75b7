package view

import (
	"cmp"
	"fmt"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// heldEdit says which edit the spec holds but Flux hasn't got, and what keeps it. It is empty if there is none.
func (s Status) heldEdit() string {
	held := s.Instance.Status.HeldEdit
	if held == nil {
		return ""
	}
	edit := fmt.Sprintf("revision %d", held.Revision)
	if held.RequestedBy != nil {
		edit += " by " + held.RequestedBy.Username
	}
	switch upgrade := s.guardingUpgrade(); {
	case held.Phase == appsv1alpha1.HeldEditFailed:
		return edit + " has failed; the spec still holds it"
	case upgrade != nil:
		return fmt.Sprintf("%s; its Upgrade %s is %s", edit, upgrade.Name, OperationState(upgrade).Brief())
	}
	return edit + " waits for " + cmp.Or(held.Operation, "its Upgrade")
}

// guardingUpgrade returns the Upgrade that deploys the held edit, or nil.
func (s Status) guardingUpgrade() *opsv1alpha1.Operation {
	for i := range s.Operations {
		if held := s.Instance.Status.HeldEdit; held != nil && held.Operation == s.Operations[i].Name {
			return &s.Operations[i]
		}
	}
	return nil
}

// nextStep is NextStep, which knows no Operations, and the approval that a held edit waits for.
func (s Status) nextStep() string {
	upgrade := s.guardingUpgrade()
	isHeld := InstanceState(s.Instance).Reason == appsv1alpha1.ReasonAwaitingUpgrade
	if isHeld && upgrade != nil && OperationState(upgrade).Reason == opsv1alpha1.ReasonAwaitingApproval {
		return "A second person must run: " + s.Place.Command("approve", upgrade.Name)
	}
	return NextStep(s.Instance, s.Place)
}

// available names a newer version, and the way to it.
func (s Status) available() string {
	version, chart := s.Instance.Status.AvailableVersion, s.Instance.Spec.Chart
	if version == "" || chart == nil || version == chart.Version {
		return ""
	}
	return version + "; to see what it changes: " + s.Place.Command("upgrade", s.Instance.Name, "--latest", "--diff")
}
