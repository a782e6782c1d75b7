package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CatalogEntry holds an administrator's rules for one application: its chart,
// the versions that tenants may run, its values, and how it is installed.
type CatalogEntry struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The name is the catalogId that instances refer to.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The rules for this application.
	// +optional
	Spec CatalogEntrySpec `json:"spec,omitempty" protobuf:"bytes,2,opt,name=spec"`
	// The versions that the chart's repository has. Written by the controller.
	// +optional
	Status CatalogEntryStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CatalogEntryList is a list of catalog entries.
type CatalogEntryList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The catalog entries.
	Items []CatalogEntry `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// CatalogEntrySpec is the rules for one application.
type CatalogEntrySpec struct {
	// The only chart that instances of this entry may use. The version rules also bind
	// every instance of this chart under another catalogId.
	// +optional
	Chart *CatalogChart `json:"chart,omitempty" protobuf:"bytes,1,opt,name=chart"`
	// The chart versions that may be installed. Without it, any may.
	// +optional
	Versions *VersionRules `json:"versions,omitempty" protobuf:"bytes,2,opt,name=versions"`
	// The values that each of an instance's integrations stands for in this chart.
	// +optional
	Integrations *CatalogIntegrations `json:"integrations,omitempty" protobuf:"bytes,3,opt,name=integrations"`
	// Commands that run in the application's Pods around a backup or a restore.
	// They need chart, and bind every instance of that chart under any catalogId.
	// +optional
	Hooks *CatalogHooks `json:"hooks,omitempty" protobuf:"bytes,4,opt,name=hooks"`
	// Values below and above each instance's own.
	// +optional
	Values *CatalogValues `json:"values,omitempty" protobuf:"bytes,5,opt,name=values"`
	// What kubectl vworkspace install --catalog puts into a new instance. It needs chart.
	// +optional
	Install *CatalogInstall `json:"install,omitempty" protobuf:"bytes,6,opt,name=install"`
}

// CatalogChart identifies a chart of any version.
type CatalogChart struct {
	// The repository's address, as in an instance's spec.chart.url.
	// +required
	URL string `json:"url" protobuf:"bytes,1,opt,name=url"`
	// The chart's name in the repository.
	// +required
	Name string `json:"name" protobuf:"bytes,2,opt,name=name"`
	// The kind of repository. If it is not set, it follows from the scheme of url.
	// +optional
	SourceType ChartSourceType `json:"sourceType,omitempty" protobuf:"bytes,3,opt,name=sourceType,casttype=ChartSourceType"`
	// A Secret in the controller's namespace with the credentials for listing the versions, in the
	// form of an instance's spec.chart.secretRef. Instances don't get it.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty" protobuf:"bytes,4,opt,name=secretRef"`
	// A Secret in the controller's namespace with the repository's CA, in the form of an instance's spec.chart.certSecretRef.
	// +optional
	CertSecretRef *SecretReference `json:"certSecretRef,omitempty" protobuf:"bytes,5,opt,name=certSecretRef"`
}

// VersionRules limits chart versions. A leading v and build metadata are ignored in every comparison.
type VersionRules struct {
	// Versions or SemVer ranges, such as ">=6.0.0 <7.0.0". If any is given, a version must match one.
	// +listType=atomic
	// +optional
	Allowed []string `json:"allowed,omitempty" protobuf:"bytes,1,rep,name=allowed"`
	// Versions or ranges that are refused, even where allowed matches.
	// +listType=atomic
	// +optional
	Forbidden []string `json:"forbidden,omitempty" protobuf:"bytes,2,rep,name=forbidden"`
	// Versions or ranges that draw a warning.
	// +listType=atomic
	// +optional
	Deprecated []string `json:"deprecated,omitempty" protobuf:"bytes,3,rep,name=deprecated"`
	// The lowest version that is accepted.
	// +optional
	Minimum string `json:"minimum,omitempty" protobuf:"bytes,4,opt,name=minimum"`
	// Exact versions that an upgrade may not skip. An Upgrade walks through each, and an unguarded edit that skips one is refused.
	// +listType=atomic
	// +optional
	Stops []string `json:"stops,omitempty" protobuf:"bytes,5,rep,name=stops"`
}

// CatalogIntegrations maps each integration to a chart's own keys.
type CatalogIntegrations struct {
	// What spec.integrations.ingress stands for.
	// +optional
	Ingress *IntegrationFragment `json:"ingress,omitempty" protobuf:"bytes,1,opt,name=ingress"`
	// What spec.integrations.certManager stands for.
	// +optional
	CertManager *IntegrationFragment `json:"certManager,omitempty" protobuf:"bytes,2,opt,name=certManager"`
	// What spec.integrations.externalSecrets stands for.
	// +optional
	ExternalSecrets *IntegrationFragment `json:"externalSecrets,omitempty" protobuf:"bytes,3,opt,name=externalSecrets"`
}

// IntegrationFragment is the part of a chart's values that turns one integration on.
type IntegrationFragment struct {
	// The values. In their strings, ${host}, ${release} and ${namespace} are replaced, as text.
	// An edit reaches an instance only with that instance's next generation. At most 64 KiB.
	// +optional
	Values *runtime.RawExtension `json:"values,omitempty" protobuf:"bytes,1,opt,name=values"`
	// If set, a message that warns whoever uses this integration, and tells them what to use instead.
	// +optional
	Deprecated string `json:"deprecated,omitempty" protobuf:"bytes,2,opt,name=deprecated"`
}

// CatalogValues is an administrator's two layers of values. Everyone who can read an instance can read them.
type CatalogValues struct {
	// Values just above the chart's own. An instance keeps those that it was created with. At most 64 KiB.
	// +optional
	Defaults *runtime.RawExtension `json:"defaults,omitempty" protobuf:"bytes,1,opt,name=defaults"`
	// Values above all others. An edit reaches an instance with its next change of chart or values.
	// They need chart, and bind every instance of that chart under any catalogId. At most 64 KiB.
	// +optional
	Enforced *runtime.RawExtension `json:"enforced,omitempty" protobuf:"bytes,2,opt,name=enforced"`
}

// CatalogInstall is what a whole instance needs beyond a name and a host.
type CatalogInstall struct {
	// The chart version to install. Without it, the newest that policy allows.
	// +optional
	Version string `json:"version,omitempty" protobuf:"bytes,1,opt,name=version"`
	// The engines for each type of Operation, such as backup: velero. Each becomes a capability annotation.
	// +optional
	Capabilities map[string]string `json:"capabilities,omitempty" protobuf:"bytes,2,rep,name=capabilities"`
	// The instance's spec.deletionPolicy.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,3,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// Paths in the values, such as auth.password. Each gets a random password in a Secret, unless that Secret is already there.
	// +listType=atomic
	// +optional
	GeneratedValues []string `json:"generatedValues,omitempty" protobuf:"bytes,4,rep,name=generatedValues"`
}
