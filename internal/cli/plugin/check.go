package plugin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/health"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
)

// checkTimeout bounds each request, since a server that hangs is among the things to be found.
const checkTimeout = 15 * time.Second

func (s *session) check() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Check the installation, and say how to fix what is wrong",
		Long: `Check the APIServices, certificates, controllers, Flux, engines and add-ons, and say how to fix what is wrong.
It lists the instances that a restored store has left Blocked, the releases that have no instance,
and the FleetOperations that wait for a person.

It works while the vWorkspace API server is down. What you may not read is skipped, and an engine
or add-on that isn't installed is only a warning.`,
		Example:           "  kubectl vworkspace check",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.connect(); err != nil {
				return err
			}
			config := rest.CopyConfig(s.restConfig)
			config.Timeout = cmp.Or(config.Timeout, checkTimeout)
			kube, err := kubernetes.NewForConfig(config)
			if err != nil {
				return err
			}
			return s.showFindings(health.Checker{Kube: kube, Now: s.clock.Now, Place: s.place()}.Run(cmd.Context()))
		},
	}
}

func (s *session) showFindings(findings []health.Finding) error {
	styles := map[health.Verdict]terminal.Style{health.Passed: terminal.Good, health.Skipped: terminal.Faint, health.Warning: terminal.Warn, health.Failed: terminal.Bad}
	count := map[health.Verdict]int{}
	var rows []terminal.Row
	for _, finding := range findings {
		count[finding.Verdict]++
		rows = append(rows, terminal.Row{terminal.Marked(styles[finding.Verdict], finding.Subject), {Text: finding.Detail}})
		if finding.Fix != "" {
			rows = append(rows, terminal.Row{{}, {Style: terminal.Bold, Text: "Fix: " + finding.Fix}})
		}
	}
	page := s.out.NewPage()
	page.Table(rows...)
	s.out.Print(page)
	if count[health.Failed] > 0 {
		return fmt.Errorf("%d of %d checks failed", count[health.Failed], len(findings))
	}
	s.out.Say(terminal.Plain, "No check failed. Passed: %d, warnings: %d, skipped: %d.", count[health.Passed], count[health.Warning], count[health.Skipped])
	return nil
}
