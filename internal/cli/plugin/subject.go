package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// subject is what a command's one argument names.
type subject struct {
	what string
	// resources are what may stand before a slash, as -o name writes it.
	resources []string
}

func anInstance() subject {
	return subject{"an ApplicationInstance", []string{"applicationinstance", "applicationinstances", "appinst"}}
}

func anOperation() subject { return subject{"an Operation", []string{"operation", "operations", "op"}} }

func aFleetOperation() subject {
	return subject{"a FleetOperation", []string{"fleetoperation", "fleetoperations", "fleetop"}}
}

func aRestorePoint() subject {
	return subject{"a RestorePoint", []string{"restorepoint", "restorepoints", "rp"}}
}

func (s subject) name(argument string) (string, error) {
	prefix, name, found := strings.Cut(argument, "/")
	if !found {
		return argument, nil
	}
	if resource, _, _ := strings.Cut(prefix, "."); name == "" || !slices.Contains(s.resources, strings.ToLower(resource)) {
		return "", fmt.Errorf("%q is not the name of %s", argument, s.what)
	}
	return name, nil
}

// isNamedIn reports whether an argument spells the kind out, as in fleetop/NAME.
func (s subject) isNamedIn(argument string) bool {
	_, err := s.name(argument)
	return err == nil && strings.Contains(argument, "/")
}

// takes makes cmd take one name, and call run once the clients are there. Words after -- are
// left to commands whose usage line has them.
func (s *session) takes(cmd *cobra.Command, subject subject, run func(ctx context.Context, name string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 && strings.Contains(cmd.Use, "-- ") {
			args = args[:dash]
		}
		if len(args) != 1 || args[0] == "" {
			return usageError(cmd, fmt.Errorf("give the name of %s, and only that: %s", subject.what, cmd.UseLine()))
		}
		name, err := subject.name(args[0])
		if err != nil {
			return usageError(cmd, err)
		}
		if err := s.connect(); err != nil {
			return err
		}
		return run(cmd.Context(), name)
	}
	return cmd
}

// mayTake is takes for a command whose name may be left out. Then run is given "".
func (s *session) mayTake(cmd *cobra.Command, subject subject, run func(ctx context.Context, name string) error) *cobra.Command {
	withName := s.takes(cmd, subject, run).RunE
	withoutName := s.takesNothing(cmd, func(ctx context.Context) error { return run(ctx, "") }).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return withoutName(cmd, args)
		}
		return withName(cmd, args)
	}
	return cmd
}

// takesNothing makes cmd refuse arguments, and call run once the clients are there.
func (s *session) takesNothing(cmd *cobra.Command, run func(ctx context.Context) error) *cobra.Command {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(cmd, fmt.Errorf("%q is not expected, since this command takes only flags: %s", args[0], cmd.UseLine()))
		}
		if err := s.connect(); err != nil {
			return err
		}
		return run(cmd.Context())
	}
	return cmd
}
