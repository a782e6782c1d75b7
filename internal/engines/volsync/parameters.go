package volsync

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// location is the parameters that both templates have.
type location struct {
	PVC        string              `json:"pvc"`
	Repository repositoryParameter `json:"repository"`
	settings
}

type repositoryParameter struct {
	SecretName string   `json:"secretName"`
	CustomCA   customCA `json:"customCA"`
}

const (
	sizePattern = `'^[0-9]{1,18}(\.[0-9]{1,3})?([KMGTP]i|[kMGTP])?$'`
	nameSchema  = `type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'`
	idSchema    = `type: integer, minimum: 0, maximum: 2147483647`
)

const locationSchema = `
  repository:
    type: object
    description: The restic repository. Give each claim one of its own.
    required: [secretName]
    properties:
      secretName:
        type: string
        description: The Secret of this namespace that holds RESTIC_REPOSITORY, RESTIC_PASSWORD and the store's credentials. Needs get on it.
        maxLength: 253
        pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
      type:
        type: string
        description: The kind of repository. Only restic is supported.
        enum: [restic]
      customCA:
        type: object
        description: The authority that signed the store's certificate, in a Secret or a ConfigMap of this namespace.
        required: [key]
        properties:
          secretName: {` + nameSchema + `, description: The Secret. Needs get on it.}
          configMapName: {` + nameSchema + `, description: The ConfigMap. Needs get on it.}
          key: {type: string, maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$', description: The key that holds the certificate.}
  mover:
    type: object
    description: >-
      The Pod that copies the files. A Backup takes the workload's user and groups, and needs update on the instance to name others.
      A Restore takes what its Backup had.
    properties:
      runAsUser: {` + idSchema + `, description: The user that reads the files and that restored files belong to.}
      runAsGroup: {` + idSchema + `, description: That user's group.}
      fsGroup: {` + idSchema + `, description: The group that the volume is handed to.}
      supplementalGroups:
        type: array
        description: More groups of that user.
        maxItems: 32
        items: {` + idSchema + `}
      cpu:
        type: string
        description: Its CPU request and limit, such as 500m. By default, the namespace's.
        pattern: '^[0-9]{1,6}(\.[0-9]{1,3}|m)?$'
      memory:
        type: string
        description: Its memory request and limit, such as 1Gi. By default, the namespace's.
        pattern: ` + sizePattern + `
  cache:
    type: object
    description: The claim in which the mover keeps restic's cache while it runs. A Restore takes what its Backup had.
    properties:
      storageClassName: {` + nameSchema + `, description: Its class. By default the cluster's or the claim's own.}
      accessMode:
        type: string
        description: Its access mode. By default, one that the class serves.
        enum: [ReadWriteOnce, ReadWriteOncePod, ReadWriteMany]
      capacity:
        type: string
        description: Its size. By default a fiftieth of the claim's, and at least 1Gi.
        pattern: ` + sizePattern

func (p location) validate() field.ErrorList {
	errs := slices.Concat(
		validateAmount(p.Mover.CPU, "500m", "mover", "cpu"),
		validateAmount(p.Mover.Memory, "1Gi", "mover", "memory"),
		validateAmount(p.Cache.Capacity, "2Gi", "cache", "capacity"))
	if ca := p.Repository.CustomCA; ca.Key != "" && (ca.SecretName == "") == (ca.ConfigMapName == "") {
		errs = append(errs, field.Required(engines.ParametersPath("repository", "customCA"), "set one of secretName and configMapName"))
	}
	return errs
}

func validateAmount(text, example string, path ...string) field.ErrorList {
	if amount, err := resource.ParseQuantity(text); text != "" && (err != nil || amount.Sign() <= 0) {
		return field.ErrorList{field.Invalid(engines.ParametersPath(path...), text, "must be an amount above zero, such as "+example)}
	}
	return nil
}
