package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vworkspace-io/vworkspace-apiserver/test/surface"
)

// offline is a kubeconfig for a port on which nothing can listen.
const offline = `
current-context: a
contexts: [{name: a, context: {cluster: a, namespace: team}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:0"}}]
`

func TestWithoutAServer(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(offline), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(clientcmd.RecommendedConfigPathEnvVar, kubeconfig)
	const install = "install blog --version 1.0.0 --dry-run=client --chart "
	const rollOut = "fleet upgrade --catalog-id blog --to 2.0.0 --dry-run=client "
	const run = "run blog --image x --dry-run=client "
	for _, test := range []struct {
		line   string
		status int
		want   string
	}{
		{install + "oci://host:5000/charts/wiki/ -o jsonpath={.spec.chart}", 0, `{"name":"wiki","sourceType":"oci","url":"oci://host:5000/charts","version":"1.0.0"}`},
		{install + "https://host/wiki -o jsonpath={.spec.chart.sourceType},{.spec.release.namespace},{.spec.values}", 0, `helm,team,{"inline":{},"source":"inline"}`},
		{install + "oci://h/c -o jsonpath={.metadata.annotations}", 0, `{"ops.vworkspace.io/upgrade":"helm"}`},
		{install + "oci://h/c --capability upgrade= --capability Backup=a --capability backup=b -o jsonpath={.metadata.annotations}", 0, `{"ops.vworkspace.io/backup":"a,b"}`},
		{install + "oci://h/c --set n=9007199254740993 -o yaml", 0, "9007199254740993"},
		{install + "oci://h/c --set n=9007199254740993 -o jsonpath={.spec.values.inline.n}", 0, "9007199254740993"},
		{install + "oci://h/c --wait", 0, "applicationinstance.apps.vworkspace.io/blog created (dry run)"},
		{install + "oci://h/c --capability bakup=velero", 1, "the types are backup, restore"},
		{install + "oci://h/c --values-secret s --set a=b", 1, "one source"},
		{install + "oci://h/c --set a=" + strings.Repeat("x", 512<<10), 1, "spec.values.inline: Too long"},
		{install + "bitnami/nginx", 1, "oci:// or https://"},
		{install + "oci://host", 1, "followed by the chart's name"},
		{install + "https://host/wiki-1.0.0.tgz", 1, "followed by the chart's name"},
		{install + "oci://host/wiki:1.0.0", 1, "--version"},
		{install + "oci://me:secret@host/wiki", 1, "--chart-secret"},
		{run + "-o jsonpath={.spec.parameters} -e A=b=c -- ls --wait", 0, `{"command":["ls","--wait"],"env":[{"name":"A","value":"b=c"}],"image":"x"}`},
		{run + "ls", 1, "[-- COMMAND [ARG...]]"},
		{run + "-o wide", 1, "choose yaml, json"},
		{run + "--dry-run=true", 1, "choose client, server"},
		{run + "--timeout 1m", 1, "--timeout limits --wait"},
		{"backup " + strings.Repeat("a", 63) + " --dry-run=client -o name", 0, "/" + strings.Repeat("a", 50) + "-backup-xxxxx\n"},
		{"migrate blog --hook h --dry-run=client -o jsonpath={.spec.engine}{.spec.parameters}", 0, `helmHookJob{"hookName":"h"}`},
		{"restore blog --engine snapshot --from b --in-place --dry-run=client -o jsonpath={.spec.parameters}", 0, `{"fromOperation":"b","inPlace":true}`},
		{"upgrade blog --to 2.0.0 --backup-first --on-failure RollbackAndRestore --dry-run=client -o jsonpath={.spec.parameters}", 0,
			`{"backupFirst":true,"onFailure":"RollbackAndRestore","targetVersion":"2.0.0"}`},
		{"schedule a.b --cron @daily --keep 7 --delete-backups --dry-run=client -o jsonpath={.metadata.name},{..successfulHistoryLimit},{..deletionPolicy}", 0, "a-b-backup,7,Delete"},
		{"schedule blog --cron @daily --type runcommand --dry-run=client -o jsonpath={.spec.operation.type}", 0, "RunCommand"},
		{"schedule blog --cron @daily --type bakup --dry-run=client", 1, "the types are backup, restore"},
		{"__complete schedule blog --type r", 0, "runbook\n"},
		{"restore blog --context a", 1, "kubectl vworkspace backups blog -n team --context a\n"},
		{"backup blog --quiesce stop --quiesce-timeout 2m --dry-run=client -o jsonpath={.spec.parameters}", 0,
			`{"quiesce":{"enabled":true,"mode":"Stop","timeoutSeconds":120}}`},
		{"schedule blog --cron @daily --quiesce None --dry-run=client -o jsonpath={..parameters}", 0, `{"quiesce":{"enabled":false}}`},
		{"schedule blog --cron @daily --quiesce Stop --type run", 1, "is for a Backup"},
		{"backup blog --quiesce freeze", 1, "Hooks or Stop or None"},
		{"backup blog --quiesce-timeout 1m", 1, "needs --quiesce"},
		{"backup blog --quiesce Stop --quiesce-timeout 10ms", 1, "whole seconds"},
		{"clone blog", 1, "--to-namespace"},
		{"clone blog --to-namespace team", 1, "must differ"},
		{"recover", 1, "or --all"},
		{"recover blog --all", 1, "or --all"},
		{"recover blog -A", 1, "-A needs --all"},
		{"recover --all --from nightly", 1, "one instance"},
		{install + "oci://h/c --host a.example --tls -o jsonpath={.spec.integrations}", 0,
			`{"certManager":{"enabled":true},"ingress":{"enabled":true,"host":"a.example"}}`},
		{install + "oci://h/c --tls", 1, "--tls needs --host"},
		{install + "oci://h/c --catalog wiki", 1, "[catalog chart]"},
		{"install blog", 1, "unless --catalog"},
		{"upgrade blog --latest --diff --timeout 1m --dry-run=client -o jsonpath={.spec.parameters}", 0, `{"planOnly":true,"toLatest":true}`},
		{"upgrade blog --latest --to 2.0.0", 1, "[latest to]"},
		{"rollback blog --to 3 --backup-first --dry-run=client -o jsonpath={.spec.type}{..parameters}", 0,
			`Upgrade{"backupFirst":true,"toRevision":3}`},
		{"rollback blog --to 0", 1, "from 1 up"},
		{"schedule blog --cron @daily --latest --backup-first --dry-run=client -o jsonpath={.metadata.name}{..parameters}", 0,
			`blog-upgrade{"backupFirst":true,"toLatest":true}`},
		{"schedule blog --cron @daily --latest --type backup", 1, "are for an Upgrade"},
		{"schedule blog --cron @daily --backup-first", 1, "are for an Upgrade"},
		{"schedule blog --cron @daily --keep-last 2 --keep-daily 7 --dry-run=client -o jsonpath={.spec.retention}", 0,
			`{"daily":7,"last":2}`},
		{"schedule blog --cron @daily --keep-daily 0", 1, "keeps nothing"},
		{"schedule blog --cron @daily --keep-weekly -1", 1, "--keep-weekly can't be negative"},
		{"schedule blog --cron @daily --keep-daily 7 --latest", 1, "are for a Backup"},
		{"schedule blog --cron @daily --keep-daily 7 --delete-backups", 1, "only one of the two"},
		{"list blog", 1, "takes only flags"},
		{"list -l a=b=c", 1, "--selector"},
		{"history --since 7", 1, "such as 7d"},
		{"history --since 0d", 1, "above zero"},
		{"history --since 1d-2h", 1, "above zero"},
		{rollOut + "-o jsonpath={.metadata.generateName}{.spec.selector}{.spec.operation}", 0,
			`blog-upgrade-{"catalogId":"blog"}{"parameters":{"targetVersion":"2.0.0"},"type":"Upgrade"}`},
		{rollOut + "-o jsonpath={.spec.stages}", 0, `[{"count":1,"name":"canary","soak":"5m"},` +
			`{"name":"batch-1","percent":10,"soak":"5m"},{"name":"batch-2","percent":30,"soak":"5m"}]`},
		{rollOut + "--canary 2 --canary-selector a=b --soak 1h --batch-soak 0 --batches 7 -o jsonpath={.spec.stages}", 0,
			`[{"count":2,"instanceSelector":{"matchLabels":{"a":"b"}},"name":"canary","soak":"1h"},{"count":7,"name":"batch-1"}]`},
		{rollOut + "--canary 0 --batches none --max-failures 0 -o jsonpath=[{.spec.stages}]{.spec.maxFailures}", 0, "[]0"},
		{rollOut + "--namespace-selector a!=b,!c -o jsonpath={..matchExpressions}", 0,
			`[{"key":"a","operator":"NotIn","values":["b"]},{"key":"c","operator":"DoesNotExist"}]`},
		{rollOut + "-l a=b,a=c -o jsonpath={..matchLabels}{..matchExpressions[0].key}", 0, `"}a`},
		{rollOut + "-l a>1", 1, "can't select by < or >"},
		{rollOut + "--selector=", 1, "--selector is empty"},
		{rollOut + "--canary-selector=", 1, "--canary-selector is empty"},
		{rollOut + "-n team", 1, "-n doesn't narrow it"},
		{rollOut + "--batches 10,101%", 1, `"101%" is no size`},
		{rollOut + "--canary 0 --canary-selector a=b", 1, "no canary"},
		{rollOut + "--max-parallel 0", 1, "at least 1"},
		{rollOut + "--schedule @daily --wait", 1, "no end to wait for"},
		{"fleet upgrade --catalog-id blog --to 2.x", 1, "an exact version"},
		{"fleet upgrade --to 2.0.0", 1, "with --catalog-id"},
		{"fleet upgrade --to latest --backup-first --schedule @daily --dry-run=client -o jsonpath={.metadata.name}{..parameters}", 0,
			`fleet-upgrade{"backupFirst":true,"toLatest":true}`},
		{"fleet backup --schedule @daily --keep-monthly 12 --quiesce None --dry-run=client -o jsonpath={..retention}{..parameters}", 0,
			`{"monthly":12}{"quiesce":{"enabled":false}}`},
		{"fleet status --wait", 1, "give its name"},
		{"fleet pause op/x", 1, "not the name of a FleetOperation"},
		{"fleet upgrde", 1, "did you mean upgrade?"},
		{"schedule blog", 1, "--cron"},
		{"upgrade blog", 1, "--to"},
		{"status op/blog", 1, "not the name of an ApplicationInstance"},
		{"status blog", 1, "can't reach the cluster"},
		{"check", 1, "✗ Kubernetes"},
		{"check --context a", 1, "kubectl cluster-info --context a\n"},
		{"stats", 1, "did you mean status?"},
		{"rm", 1, "for \"kubectl vworkspace\"\nSee: kubectl vworkspace --help"},
		{"options", 0, "--kubeconfig"},
	} {
		t.Run(test.line[:min(len(test.line), 100)], func(t *testing.T) {
			streams, _, out, errOut := genericiooptions.NewTestIOStreams()
			status := Main(t.Context(), append([]string{"kubectl-vworkspace"}, strings.Fields(test.line)...), streams)
			if got := out.String() + errOut.String(); status != test.status || !strings.Contains(got, test.want) || strings.Contains(got, "me:secret") {
				t.Errorf("exit status %d with %q, want %d with %q", status, got, test.status, test.want)
			}
		})
	}
}

func TestSurfaceOfTheFlags(t *testing.T) {
	surface.Of(newSession(genericiooptions.NewTestIOStreamsDiscard()).root()).Check(t, "plugin")
}
