package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// quiesceNone is the word of --quiesce that turns it off. The others are the parameter's modes.
const quiesceNone = "None"

var (
	backupScopes = []string{"Application", "Namespace"}
	quiesceModes = []string{"Hooks", "Stop", quiesceNone}
)

func (s *session) backup() *cobra.Command {
	var scope string
	var quiesce quiesceFlags
	cmd := &cobra.Command{
		Use:   "backup NAME [flags]",
		Short: "Back an application up",
		Example: `  # Back up with the engine that the instance declares, and wait
  kubectl vworkspace backup blog --wait

  # With Velero, and without the rest of the namespace
  kubectl vworkspace backup blog --engine velero --scope Application

  # Stop the application while its snapshots are cut, so that all volumes are of one moment
  kubectl vworkspace backup blog --engine snapshot --quiesce Stop

  # Keep a Velero backup for 90 days, under a name of your own
  kubectl vworkspace backup blog --engine velero --param ttl=90d --name before-move`,
	}
	cmd.Flags().StringVar(&scope, "scope", "", "The `SCOPE` of a Velero backup: Application, or Namespace, which is the default.")
	complete(cmd, "scope", cobra.FixedCompletions(backupScopes, cobra.ShellCompDirectiveNoFileComp))
	quiesce.addFlags(cmd)

	r := newRequest(opsv1alpha1.TypeBackup)
	r.prepare = func(context.Context, string) error {
		chosen, err := choose("--scope", scope, backupScopes)
		r.set("scope", chosen)
		return errors.Join(err, quiesce.applyTo(r))
	}
	return s.requests(cmd, r)
}

// choose returns the choice that a flag names in any case, or "" if the flag was left out.
func choose(flag, given string, choices []string) (string, error) {
	if given == "" {
		return "", nil
	}
	i := slices.IndexFunc(choices, func(known string) bool { return strings.EqualFold(known, given) })
	if i < 0 {
		return "", fmt.Errorf("%s can't be %q; choose %s", flag, given, strings.Join(choices, " or "))
	}
	return choices[i], nil
}

// quiesceFlags fill a Backup's parameter quiesce.
type quiesceFlags struct {
	mode    string
	timeout time.Duration
}

func (q *quiesceFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&q.mode, "quiesce", "",
		"The `MODE` of pausing the application for a backup: Hooks, Stop or None. By default the catalog's hooks run, if it has any.")
	cmd.Flags().DurationVar(&q.timeout, "quiesce-timeout", 0, "Fail rather than pause the application for longer than this, such as 2m.")
	complete(cmd, "quiesce", cobra.FixedCompletions(quiesceModes, cobra.ShellCompDirectiveNoFileComp))
}

func (q *quiesceFlags) applyTo(r *request) error {
	mode, err := choose("--quiesce", q.mode, quiesceModes)
	pauses := mode != "" && mode != quiesceNone
	switch {
	case err != nil:
		return err
	case mode != "" && r.kind != opsv1alpha1.TypeBackup:
		return fmt.Errorf("--quiesce is for a Backup, not a %s", r.kind)
	case q.timeout != 0 && !pauses:
		return errors.New("--quiesce-timeout needs --quiesce Hooks or Stop")
	case q.timeout < 0 || q.timeout%time.Second != 0:
		return fmt.Errorf("--quiesce-timeout must be a positive number of whole seconds, such as 90s, not %s", q.timeout)
	case mode == "":
		return nil
	}
	parameter := freeform.Object{"enabled": pauses}
	if pauses {
		parameter["mode"] = mode
	}
	if q.timeout > 0 {
		parameter["timeoutSeconds"] = int64(q.timeout / time.Second)
	}
	r.own["quiesce"] = parameter
	return nil
}
