package apiserver

import (
	genericserver "k8s.io/apiserver/pkg/server"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/servingcert"
)

// applySelfIssuedCertificate replaces the in-memory certificate, if the options ask for that.
func applySelfIssuedCertificate(o *Options, config *genericserver.RecommendedConfig) (err error) {
	if o.selfIssued.Service == "" {
		return nil
	}
	var apiServices []string
	for _, served := range servedVersions {
		apiServices = append(apiServices, served.Version+"."+served.Group)
	}
	config.SecureServing.Cert, err = servingcert.New(config.ClientConfig, o.selfIssued, apiServices)
	return err
}
