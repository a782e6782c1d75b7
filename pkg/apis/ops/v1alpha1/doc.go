// +k8s:deepcopy-gen=package
// +k8s:defaulter-gen=TypeMeta
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=io.vworkspace.ops.v1alpha1
// +k8s:protobuf-gen=package
// +groupName=ops.vworkspace.io

// Package v1alpha1 holds the ops.vworkspace.io API:
// work done on running applications, and the policy that governs it.
package v1alpha1
