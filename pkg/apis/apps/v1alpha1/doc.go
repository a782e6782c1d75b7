// +k8s:deepcopy-gen=package
// +k8s:defaulter-gen=TypeMeta
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=io.vworkspace.apps.v1alpha1
// +k8s:protobuf-gen=package
// +groupName=apps.vworkspace.io

// Package v1alpha1 holds the apps.vworkspace.io API:
// the applications that tenants run, and the catalog that governs them.
package v1alpha1
