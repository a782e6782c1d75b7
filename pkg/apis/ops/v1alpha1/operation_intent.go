package v1alpha1

// CancelRequested reports whether spec.cancel is true.
func (s *OperationSpec) CancelRequested() bool {
	return s.Cancel != nil && *s.Cancel
}

// ApprovalRequired reports whether the Operation needs a second person: because it
// was admitted so, or because spec.approvals.required has been set since.
func (o *Operation) ApprovalRequired() bool {
	if approvals := o.Spec.Approvals; approvals != nil && approvals.Required != nil && *approvals.Required {
		return true
	}
	return o.Status.Admitted != nil && o.Status.Admitted.RequiresApproval
}
