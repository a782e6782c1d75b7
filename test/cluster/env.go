package cluster

import "strings"

// Export adds a variable to the env file. It is for add-ons.
func (c *Cluster) Export(name, value string) {
	c.exports = append(c.exports, "export "+name+"="+ShellQuote(value))
}

// WriteEnv writes the file that a shell sources to use the cluster. Its presence says that the cluster is ready.
func (c *Cluster) WriteEnv() error {
	lines := append([]string{
		"export KUBECONFIG=" + ShellQuote(c.KubeconfigPath()),
		"export PATH=" + ShellQuote(c.Path("bin")) + `:"$PATH"`,
		"export CHART_REGISTRY=" + ShellQuote(c.ChartRegistry()),
	}, c.exports...)
	return writeAtomically(c.Path(envFile), []byte(strings.Join(lines, "\n")+"\n"))
}

// ShellQuote returns text as one word of a POSIX shell.
func ShellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
