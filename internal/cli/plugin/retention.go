package plugin

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// retentionFlags are the flags that say which backups stay.
type retentionFlags struct {
	rules opsv1alpha1.Retention
}

type retentionFlag struct {
	name, usage string
	count       *int32
}

func (r *retentionFlags) flags() []retentionFlag {
	return []retentionFlag{
		{"keep-last", "Keep the newest `N` backups. With any such rule, those that none keeps are deleted with their data.", &r.rules.Last},
		{"keep-hourly", "Keep one backup for each of `N` hours.", &r.rules.Hourly},
		{"keep-daily", "Keep one backup for each of `N` days.", &r.rules.Daily},
		{"keep-weekly", "Keep one backup for each of `N` weeks.", &r.rules.Weekly},
		{"keep-monthly", "Keep one backup for each of `N` months.", &r.rules.Monthly},
		{"keep-yearly", "Keep one backup for each of `N` years.", &r.rules.Yearly},
	}
}

func (r *retentionFlags) addFlags(cmd *cobra.Command) {
	for _, flag := range r.flags() {
		cmd.Flags().Int32Var(flag.count, flag.name, 0, flag.usage)
	}
}

// retention returns what the flags say, or nil if none was given.
func (r *retentionFlags) retention(cmd *cobra.Command) (*opsv1alpha1.Retention, error) {
	given := false
	for _, flag := range r.flags() {
		if *flag.count < 0 {
			return nil, fmt.Errorf("--%s can't be negative, as %d is", flag.name, *flag.count)
		}
		given = given || cmd.Flags().Changed(flag.name)
	}
	switch {
	case !given:
		return nil, nil
	case r.rules == opsv1alpha1.Retention{}:
		return nil, errors.New("that retention keeps nothing; give at least one rule above 0, such as --keep-daily 7")
	}
	return &r.rules, nil
}
