package engines

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DefaultVeleroNamespace is where Velero installs itself.
const DefaultVeleroNamespace = "velero"

// DefaultKeptLogsNamespace is where the programs are installed by default.
const DefaultKeptLogsNamespace = "vworkspace-system"

// Options configures the engines. The server and the controller must agree on it.
type Options struct {
	// VeleroNamespace is the one namespace that Velero watches.
	VeleroNamespace string
	// KeptLogsNamespace is the programs' own. It holds the logs of removed Pods, bundles, and the restore points of no other namespace.
	KeptLogsNamespace string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.VeleroNamespace, "velero-namespace", DefaultVeleroNamespace,
		"The namespace that Velero watches. The API server and the controller must be given the same.")
	flags.StringVar(&o.KeptLogsNamespace, "kept-logs-namespace", DefaultKeptLogsNamespace,
		"The programs' own namespace. Its Secrets keep the logs of removed Pods and the Secrets of snapshot backups, and it lists "+
			"the restore points of lost namespaces. The API server and the controller must be given the same.")
}

// Validate names the flag that is wrong.
func (o *Options) Validate() error {
	if problems := validation.IsDNS1123Label(o.VeleroNamespace); len(problems) > 0 {
		return fmt.Errorf("--velero-namespace must be a namespace's name: %s", strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Label(o.KeptLogsNamespace); len(problems) > 0 {
		return fmt.Errorf("--kept-logs-namespace must be a namespace's name: %s", strings.Join(problems, "; "))
	}
	return nil
}
