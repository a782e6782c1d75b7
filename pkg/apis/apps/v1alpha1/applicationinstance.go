package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:method=GetCapabilities,verb=get,subresource=capabilities,result=ApplicationInstanceCapabilities
// +genclient:method=GetReport,verb=get,subresource=report,result=ApplicationInstanceReport
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ApplicationInstance says that a Helm chart runs in this namespace with these
// values. The controller keeps a Flux HelmRelease in step with it. The namespace
// must carry the label managed-by=vworkspace. An annotation such as
// ops.vworkspace.io/upgrade: helm opens the instance to one type of Operation.
type ApplicationInstance struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata. The name holds at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The application that should run.
	// +required
	Spec ApplicationInstanceSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// What is running now. Written by the controller.
	// +optional
	Status ApplicationInstanceStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ApplicationInstanceList is a list of application instances.
type ApplicationInstanceList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// The application instances.
	Items []ApplicationInstance `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// ApplicationInstanceSpec describes the application that should run.
type ApplicationInstanceSpec struct {
	// Which application of the catalog this is.
	// +required
	AppRef AppReference `json:"appRef" protobuf:"bytes,1,opt,name=appRef"`
	// Whether a release is installed for this instance. Defaults to managed. Immutable.
	// +default="managed"
	// +optional
	Mode InstanceMode `json:"mode,omitempty" protobuf:"bytes,2,opt,name=mode,casttype=InstanceMode"`
	// The chart to install. Required in managed mode, and not allowed for a placeholder.
	// +optional
	Chart *ChartSpec `json:"chart,omitempty" protobuf:"bytes,3,opt,name=chart"`
	// The Helm release to keep. Required in managed mode.
	// +optional
	Release *ReleaseSpec `json:"release,omitempty" protobuf:"bytes,4,opt,name=release"`
	// Where the chart's values come from. Required in managed mode, and not allowed for a placeholder.
	// +optional
	Values *ValuesSpec `json:"values,omitempty" protobuf:"bytes,5,opt,name=values"`
	// Short forms for common chart features. Each becomes values that lie
	// below the instance's own, so explicit values always win.
	// +optional
	Integrations *Integrations `json:"integrations,omitempty" protobuf:"bytes,6,opt,name=integrations"`
	// Pauses installs, upgrades and drift correction while true. The application
	// keeps running, and deleting the instance still uninstalls it. Defaults to false.
	// +optional
	Suspend bool `json:"suspend,omitempty" protobuf:"varint,7,opt,name=suspend"`
	// What deleting the instance does to its release. Defaults to Delete.
	// +default="Delete"
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,8,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// Refuses the instance's deletion while true. It doesn't hold up the deletion
	// of the namespace. Defaults to false.
	// +optional
	DeletionProtection bool `json:"deletionProtection,omitempty" protobuf:"varint,9,opt,name=deletionProtection"`
	// Stops every workload and CronJob of the release while true, and keeps the data.
	// Other changes to the spec are deployed when it is started again. Defaults to false.
	// +optional
	Stopped bool `json:"stopped,omitempty" protobuf:"varint,10,opt,name=stopped"`
	// Starts the instance from a backup: its claims and Secrets are put in place, and Helm installs over them.
	// It does nothing where the release or kept claims exist. Set at creation; it can only be removed.
	// +optional
	RestoreFrom *RestoreFrom `json:"restoreFrom,omitempty" protobuf:"bytes,11,opt,name=restoreFrom"`
	// Values from Secrets, such as passwords. They lie above the integrations and below spec.values,
	// and a later item wins. Whoever adds or changes one must be allowed to get its Secret.
	// +listType=atomic
	// +optional
	SecretValues []SecretValue `json:"secretValues,omitempty" protobuf:"bytes,12,rep,name=secretValues"`
	// Guards every change of the chart or the values. An edit of them is stored, and then
	// deployed by an Upgrade in the editor's name.
	// +optional
	UpgradePolicy *UpgradePolicy `json:"upgradePolicy,omitempty" protobuf:"bytes,13,opt,name=upgradePolicy"`
}

// AppReference names an application of the catalog.
type AppReference struct {
	// The application's stable name, such as nextcloud. If a CatalogEntry of this
	// name exists, its version rules and integrations apply.
	// +required
	CatalogID string `json:"catalogId" protobuf:"bytes,1,opt,name=catalogId"`
}

// InstanceMode says whether a release is installed.
// +enum
type InstanceMode string

const (
	// ModeManaged installs the chart and keeps it up to date.
	ModeManaged InstanceMode = "managed"
	// ModePlaceholder installs nothing. The instance exists to be the target of Operations.
	ModePlaceholder InstanceMode = "placeholder"
)

// DeletionPolicy says what becomes of a release when its instance is deleted.
// +enum
type DeletionPolicy string

const (
	// DeletionPolicyDelete uninstalls the release, with the claims that its chart holds.
	DeletionPolicyDelete DeletionPolicy = "Delete"
	// DeletionPolicyKeepData uninstalls the release, but leaves its claims and Secrets
	// for the next instance with that release name.
	DeletionPolicyKeepData DeletionPolicy = "KeepData"
	// DeletionPolicyOrphan leaves the release running.
	DeletionPolicyOrphan DeletionPolicy = "Orphan"
)

// ChartSpec identifies one version of a Helm chart.
type ChartSpec struct {
	// The kind of repository that url points to.
	// +required
	SourceType ChartSourceType `json:"sourceType" protobuf:"bytes,1,opt,name=sourceType,casttype=ChartSourceType"`
	// The repository's address, without the chart's name: oci://host/path for oci,
	// https://host/path for helm. It can't hold credentials, a query or dot segments.
	// Plain HTTP works only under a prefix that the Cluster lists as insecure.
	// +required
	URL string `json:"url" protobuf:"bytes,2,opt,name=url"`
	// The chart's name in the repository. Immutable, because Flux uninstalls a
	// release whose chart name changes.
	// +required
	Name string `json:"name" protobuf:"bytes,3,opt,name=name"`
	// One exact SemVer version, such as 6.6.0 or v1.14.5. Ranges and "latest" are refused.
	// +required
	Version string `json:"version" protobuf:"bytes,4,opt,name=version"`
	// A Secret in this namespace with the repository's credentials: of type
	// kubernetes.io/dockerconfigjson for oci, with keys username and password for helm.
	// Whoever sets it, or changes url while it is set, must be allowed to get the Secret.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty" protobuf:"bytes,5,opt,name=secretRef"`
	// A Secret in this namespace with the repository's CA under ca.crt, and optionally a
	// client certificate under tls.crt and tls.key. It needs the same right as secretRef.
	// +optional
	CertSecretRef *SecretReference `json:"certSecretRef,omitempty" protobuf:"bytes,6,opt,name=certSecretRef"`
	// Whether Flux follows an OCI chart's digest, which it then appends to .Chart.Version.
	// With false the chart sees its own version, as a chart that puts it in a label needs,
	// and a tag that is pushed again is not deployed. True if not set.
	// +optional
	TrackDigest *bool `json:"trackDigest,omitempty" protobuf:"varint,7,opt,name=trackDigest"`
}

// ChartSourceType is a kind of chart repository.
// +enum
type ChartSourceType string

const (
	// ChartSourceOCI is an OCI registry.
	ChartSourceOCI ChartSourceType = "oci"
	// ChartSourceHelm is a classic Helm repository with an index.yaml.
	ChartSourceHelm ChartSourceType = "helm"
)

// SecretReference names a Secret.
type SecretReference struct {
	// The Secret's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
}

// ReleaseSpec identifies the Helm release and says how it is kept.
type ReleaseSpec struct {
	// The name of the Helm release and of its HelmRelease: at most 53 characters,
	// and unique in the namespace. Immutable.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The release's namespace, which must be the instance's own. Immutable.
	// +required
	Namespace string `json:"namespace" protobuf:"bytes,2,opt,name=namespace"`
	// How long one install, upgrade or rollback may take, such as 90s or 10m.
	// Defaults to 5m; at most 1h.
	// +default="5m"
	// +optional
	Timeout Duration `json:"timeout,omitempty" protobuf:"bytes,3,opt,name=timeout,casttype=Duration"`
	// What happens when the release's objects are changed outside Helm. Defaults to Warn.
	// +default="Warn"
	// +optional
	DriftDetection DriftDetectionMode `json:"driftDetection,omitempty" protobuf:"bytes,4,opt,name=driftDetection,casttype=DriftDetectionMode"`
	// Whether Helm waits for all of the chart's objects to be ready. With false it waits for
	// none, and the instance is Ready once its workloads are available. True if not set.
	// +optional
	Wait *bool `json:"wait,omitempty" protobuf:"varint,5,opt,name=wait"`
	// Leaves the chart's crds folder out of the install, for CRDs that an administrator
	// has installed already. Defaults to false.
	// +optional
	SkipCRDs bool `json:"skipCRDs,omitempty" protobuf:"varint,6,opt,name=skipCRDs"`
}

// DriftDetectionMode says how changes made outside Helm are handled.
// +enum
type DriftDetectionMode string

const (
	// DriftDetectionWarn reports drift in the Degraded condition.
	DriftDetectionWarn DriftDetectionMode = "Warn"
	// DriftDetectionCorrect puts drifted objects back.
	DriftDetectionCorrect DriftDetectionMode = "Correct"
	// DriftDetectionDisabled doesn't look for drift.
	DriftDetectionDisabled DriftDetectionMode = "Disabled"
)

// ValuesSpec supplies the chart's values from exactly one source.
type ValuesSpec struct {
	// Which of the other three fields holds the values. Only that one may be set.
	// +required
	Source ValuesSource `json:"source" protobuf:"bytes,1,opt,name=source,casttype=ValuesSource"`
	// The values themselves, passed to the chart unchanged; {} means none. Required when
	// source is inline. At most 512 KiB, nested at most 64 deep. Everyone who can read
	// the instance can read them, so keep credentials in a Secret.
	// +optional
	Inline *runtime.RawExtension `json:"inline,omitempty" protobuf:"bytes,2,opt,name=inline"`
	// A key of a Secret in this namespace that holds the values as a YAML mapping.
	// Required when source is secretRef. Whoever sets it must be allowed to get the
	// Secret. An edit to the Secret is deployed within seconds.
	// +optional
	SecretRef *KeyReference `json:"secretRef,omitempty" protobuf:"bytes,3,opt,name=secretRef"`
	// A key of a ConfigMap in this namespace that holds the values as a YAML mapping.
	// Required when source is configMapRef. An edit to it is deployed within seconds.
	// +optional
	ConfigMapRef *KeyReference `json:"configMapRef,omitempty" protobuf:"bytes,4,opt,name=configMapRef"`
}

// ValuesSource is a place that values come from.
// +enum
type ValuesSource string

const (
	// ValuesSourceInline takes the values from the instance itself.
	ValuesSourceInline ValuesSource = "inline"
	// ValuesSourceSecret takes the values from a Secret.
	ValuesSourceSecret ValuesSource = "secretRef"
	// ValuesSourceConfigMap takes the values from a ConfigMap.
	ValuesSourceConfigMap ValuesSource = "configMapRef"
)

// SecretValue takes values from one key of a Secret in the instance's namespace.
type SecretValue struct {
	// The Secret's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The key. It holds a YAML mapping of values, or with targetPath one string.
	// +required
	Key string `json:"key" protobuf:"bytes,2,opt,name=key"`
	// Where the key's content goes as one literal string, such as auth.password.
	// A dot that is part of a key is written with a backslash before it.
	// +optional
	TargetPath string `json:"targetPath,omitempty" protobuf:"bytes,3,opt,name=targetPath"`
}

// KeyReference names one key of an object in the instance's namespace.
type KeyReference struct {
	// The object's name.
	// +required
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// The key that holds the values document, such as values.yaml.
	// +required
	Key string `json:"key" protobuf:"bytes,2,opt,name=key"`
}

// Integrations turns on common chart features without naming the chart's own keys.
type Integrations struct {
	// Has the chart take its secrets from external-secrets, which must be installed.
	// +optional
	ExternalSecrets *Integration `json:"externalSecrets,omitempty" protobuf:"bytes,1,opt,name=externalSecrets"`
	// Has the chart request TLS certificates from cert-manager, which must be installed.
	// +optional
	CertManager *Integration `json:"certManager,omitempty" protobuf:"bytes,2,opt,name=certManager"`
	// Publishes the application through the chart's Ingress.
	// +optional
	Ingress *IngressIntegration `json:"ingress,omitempty" protobuf:"bytes,3,opt,name=ingress"`
}

// Integration is the switch of one integration.
type Integration struct {
	// Turns the integration on. Defaults to false.
	// +optional
	Enabled bool `json:"enabled,omitempty" protobuf:"varint,1,opt,name=enabled"`
}

// IngressIntegration publishes an application under a host name.
type IngressIntegration struct {
	// Turns the chart's Ingress on. Defaults to false.
	// +optional
	Enabled bool `json:"enabled,omitempty" protobuf:"varint,1,opt,name=enabled"`
	// The DNS name to serve, such as files.example.com. Required when enabled is true.
	// +optional
	Host string `json:"host,omitempty" protobuf:"bytes,2,opt,name=host"`
}
