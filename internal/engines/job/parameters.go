package job

import (
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/batchjob"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// parameters are those of schema.yaml, which leaves out most of what the core types could hold.
type parameters struct {
	batchjob.Limits
	Image              string                      `json:"image"`
	Command            []string                    `json:"command"`
	Args               []string                    `json:"args"`
	Env                []corev1.EnvVar             `json:"env"`
	EnvFrom            []corev1.EnvFromSource      `json:"envFrom"`
	Mounts             []mount                     `json:"mounts"`
	Resources          corev1.ResourceRequirements `json:"resources"`
	ServiceAccountName string                      `json:"serviceAccountName"`
}

type mount struct {
	Secret    string `json:"secret"`
	ConfigMap string `json:"configMap"`
	PVC       string `json:"pvc"`
	Path      string `json:"path"`
	ReadOnly  bool   `json:"readOnly"`
}

// reference is a parameter that names an object of the namespace.
type reference struct {
	resource, name string
	field          *field.Path
}

const (
	secrets         = "secrets"
	configMaps      = "configmaps"
	volumeClaims    = "persistentvolumeclaims"
	serviceAccounts = "serviceaccounts"
)

// references returns every object that the parameters bring into the Pod.
func (p parameters) references() []reference {
	var all []reference
	for i, variable := range p.Env {
		if variable.ValueFrom == nil {
			continue
		}
		at := engines.ParametersPath("env").Index(i).Child("valueFrom")
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			all = append(all, reference{secrets, ref.Name, at.Child("secretKeyRef", "name")})
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			all = append(all, reference{configMaps, ref.Name, at.Child("configMapKeyRef", "name")})
		}
	}
	for i, source := range p.EnvFrom {
		at := engines.ParametersPath("envFrom").Index(i)
		if source.SecretRef != nil {
			all = append(all, reference{secrets, source.SecretRef.Name, at.Child("secretRef", "name")})
		}
		if source.ConfigMapRef != nil {
			all = append(all, reference{configMaps, source.ConfigMapRef.Name, at.Child("configMapRef", "name")})
		}
	}
	for i, mount := range p.Mounts {
		all = append(all, mount.references(engines.ParametersPath("mounts").Index(i))...)
	}
	if p.ServiceAccountName != "" {
		all = append(all, reference{serviceAccounts, p.ServiceAccountName, engines.ParametersPath("serviceAccountName")})
	}
	return all
}

func (m mount) references(at *field.Path) []reference {
	return slices.DeleteFunc([]reference{
		{secrets, m.Secret, at.Child("secret")},
		{configMaps, m.ConfigMap, at.Child("configMap")},
		{volumeClaims, m.PVC, at.Child("pvc")},
	}, func(r reference) bool { return r.name == "" })
}

func validate(_ *opsv1alpha1.OperationSpec, p parameters) field.ErrorList {
	errs := slices.Concat(validateEnv(p.Env), validateEnvFrom(p.EnvFrom), validateMounts(p.Mounts), validateResources(p.Resources))
	for _, ref := range p.references() {
		errs = append(errs, invalid(ref.field, validation.IsDNS1123Subdomain(ref.name)...)...)
	}
	if p.ServiceAccountName == appsv1alpha1.DeployerServiceAccount {
		errs = append(errs, field.Forbidden(engines.ParametersPath("serviceAccountName"),
			appsv1alpha1.DeployerServiceAccount+" is for Helm alone; name an account with only the rights that the command needs"))
	}
	return errs
}

func validateEnv(env []corev1.EnvVar) field.ErrorList {
	var errs field.ErrorList
	for i, variable := range env {
		at := engines.ParametersPath("env").Index(i)
		errs = append(errs, invalid(at.Child("name"), validation.IsEnvVarName(variable.Name)...)...)
		from := variable.ValueFrom
		switch {
		case from == nil:
		case variable.Value != "":
			errs = append(errs, invalid(at, "set either value or valueFrom")...)
		case (from.SecretKeyRef == nil) == (from.ConfigMapKeyRef == nil):
			errs = append(errs, invalid(at.Child("valueFrom"), "set exactly one of secretKeyRef and configMapKeyRef")...)
		case from.SecretKeyRef != nil:
			errs = append(errs, invalid(at.Child("valueFrom", "secretKeyRef", "key"), validation.IsConfigMapKey(from.SecretKeyRef.Key)...)...)
		default:
			errs = append(errs, invalid(at.Child("valueFrom", "configMapKeyRef", "key"), validation.IsConfigMapKey(from.ConfigMapKeyRef.Key)...)...)
		}
	}
	return errs
}

func validateEnvFrom(sources []corev1.EnvFromSource) field.ErrorList {
	var errs field.ErrorList
	for i, source := range sources {
		at := engines.ParametersPath("envFrom").Index(i)
		if (source.SecretRef == nil) == (source.ConfigMapRef == nil) {
			errs = append(errs, invalid(at, "set exactly one of secretRef and configMapRef")...)
		}
		if source.Prefix != "" {
			errs = append(errs, invalid(at.Child("prefix"), validation.IsEnvVarName(source.Prefix)...)...)
		}
	}
	return errs
}

func validateMounts(mounts []mount) field.ErrorList {
	var errs field.ErrorList
	taken := sets.New[string]()
	for i, mount := range mounts {
		at := engines.ParametersPath("mounts").Index(i)
		if len(mount.references(at)) != 1 {
			errs = append(errs, invalid(at, "set exactly one of secret, configMap and pvc")...)
		}
		switch clean := path.Clean(mount.Path); {
		case !path.IsAbs(clean) || clean == "/" || strings.Contains(clean, ":"):
			errs = append(errs, field.Invalid(at.Child("path"), mount.Path, "must be an absolute path below /, without a colon"))
		case taken.Has(clean):
			errs = append(errs, field.Duplicate(at.Child("path"), mount.Path))
		default:
			taken.Insert(clean)
		}
	}
	return errs
}

func validateResources(resources corev1.ResourceRequirements) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		if limit, limited := resources.Limits[name]; limited && request.Cmp(limit) > 0 {
			errs = append(errs, field.Invalid(engines.ParametersPath("resources", "requests", string(name)), request.String(), "must not exceed its limit, "+limit.String()))
		}
	}
	return errs
}

// invalid leaves the value out: a credential is easily pasted where its Secret's name belongs.
func invalid(at *field.Path, problems ...string) field.ErrorList {
	if len(problems) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(at, field.OmitValueType{}, strings.Join(problems, "; "))}
}
