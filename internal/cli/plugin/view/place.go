package view

import (
	"regexp"
	"strings"
)

// Place is where the user's command went. A command that we suggest must go there too:
// without the context, a pasted restore or cancel would reach another cluster.
type Place struct {
	Namespace string
	// Context and Kubeconfig are set only if a flag gave them.
	Context, Kubeconfig string
}

// Command returns a command of the plugin, as it would be typed for the namespace.
func (p Place) Command(words ...string) string {
	return p.Kubectl("vworkspace " + strings.Join(words, " ") + " -n " + p.Namespace)
}

// ClusterCommand returns a command of the plugin that no namespace applies to.
func (p Place) ClusterCommand(words ...string) string {
	return p.Kubectl("vworkspace " + strings.Join(words, " "))
}

// Check returns the command that checks the installation.
func (p Place) Check() string { return p.ClusterCommand("check") }

// Kubectl returns a command of kubectl's, as it would be typed for the cluster.
func (p Place) Kubectl(arguments string) string {
	if p.Context != "" {
		arguments += " --context " + Quote(p.Context)
	}
	if p.Kubeconfig != "" {
		arguments += " --kubeconfig " + Quote(p.Kubeconfig)
	}
	return "kubectl " + arguments
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote makes text one word of a POSIX shell.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
