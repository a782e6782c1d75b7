package main

import (
	"strings"
	"testing"

	logsv1 "k8s.io/component-base/logs/api/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/surface"
)

func TestCommandLine(t *testing.T) {
	logsv1.ReapplyHandling = logsv1.ReapplyHandlingIgnoreUnchanged
	for _, tc := range []struct {
		argument, want string
		refused        bool
	}{
		{"--version", "vworkspace-controller devel\n", false},
		{"--logging-format=xml", "--logging-format must be text or json", true},
		{"--kept-logs-namespace=Ours", "--kept-logs-namespace must be a namespace's name", true},
		{"--catalog-interval=-1h", "--catalog-interval must be at least 1s, or 0", true},
		{"--velero-backups-at-once=0", "--velero-backups-at-once must be at least 1", true},
		{"--velero-namespace=", "--velero-namespace must be a namespace's name", true},
		{"--leader-election-namespace=A_B", "--leader-election-namespace must be a namespace's name", true},
	} {
		var output strings.Builder
		command := newCommand()
		command.SetArgs([]string{tc.argument})
		command.SetOut(&output)
		command.SetErr(&output)
		if err := command.Execute(); (err != nil) != tc.refused || !strings.Contains(output.String(), tc.want) {
			t.Errorf("%s: error %v and output %q, want %q", tc.argument, err, output.String(), tc.want)
		}
	}
}

func TestSurfaceOfTheFlags(t *testing.T) {
	surface.Of(newCommand()).Check(t, "controller")
}
