package operate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// query is a PromQL expression, with the text that shows its labels.
type query struct{ expr, text string }

func shippedQueries(t *testing.T) (queries []query) {
	t.Helper()
	read := func(name string, into any) {
		content, err := os.ReadFile(filepath.Join("..", "..", "..", "artifacts", "monitoring", name))
		harness.Must(t, errors.Join(err, yaml.Unmarshal(content, into)))
	}
	var rules struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	read("rules.yaml", &rules)
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Expr, rule.Annotations.Summary})
		}
	}
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	read("dashboard.json", &dashboard)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, query{strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"), target.LegendFormat})
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, query{expr: labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")})
		}
	}
	if len(rules.Groups) == 0 || len(dashboard.Panels) == 0 {
		t.Fatal("no rules or no panels were read")
	}
	return queries
}

func TestRulesAndQueriesPassPromtool(t *testing.T) {
	t.Parallel()
	var rules []string
	for i, q := range shippedQueries(t) {
		expr, err := json.Marshal(q.expr)
		harness.Must(t, err)
		rules = append(rules, fmt.Sprintf("{record: query%d, expr: %s}", i, expr))
	}
	all := filepath.Join(t.TempDir(), "queries.yaml")
	harness.Must(t, os.WriteFile(all, []byte("groups: [{name: all, rules: ["+strings.Join(rules, ", ")+"]}]"), 0o600))
	for _, args := range [][]string{{"test", "rules", "testdata/rules_test.yaml"}, {"check", "rules", all}} {
		runPromtool(t, args...)
	}
}

func runPromtool(t *testing.T, args ...string) {
	t.Helper()
	cache, err := tools.Open(io.Discard)
	harness.Must(t, err)
	promtool, err := cache.Promtool(t.Context())
	harness.Must(t, err)
	if out, _, err := (process.Command{Path: promtool, Args: args}).Output(t.Context()); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

var (
	labelValues = regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`)
	grouping    = regexp.MustCompile(`\b(?:by|unless on) \(([^)]*)\)`)
	// term is a function, or a metric with its matchers.
	term    = regexp.MustCompile(`\b([a-z_]\w*)\s*(\(|\{[^}]*\})?`)
	matcher = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"([^"]*)"`)
	shown   = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// needWorkloads are the labels that no instance gets on this cluster. The unit tests of the metrics show that they are exported.
var needWorkloads = []string{`health="` + string(appsv1alpha1.HealthDown) + `"`, `state="` + string(appsv1alpha1.HealthStopped) + `"`}

// check fails unless each of the query's metrics has a series with every label that the query
// uses, and with the values that it asks for outright.
func (q query) check(exported []string) error {
	var labels []string
	for _, match := range slices.Concat(grouping.FindAllStringSubmatch(q.expr, -1), shown.FindAllStringSubmatch(q.text, -1)) {
		labels = append(labels, strings.Split(match[1], ", ")...)
	}
	metrics := slices.DeleteFunc(term.FindAllStringSubmatch(grouping.ReplaceAllString(q.expr, ""), -1), func(match []string) bool {
		return match[2] == "(" || match[1] == "or"
	})
	if len(metrics) == 0 {
		return fmt.Errorf("no metric is found in %s", q.expr)
	}
	for _, metric := range metrics {
		var needs []string
		for _, label := range labels {
			needs = append(needs, ","+label+`="`)
		}
		for _, m := range matcher.FindAllStringSubmatch(metric[2], -1) {
			if needs = append(needs, ","+m[1]+`="`); m[2] == "=" && !slices.Contains(needWorkloads, m[0]) {
				needs = append(needs, ","+m[0])
			}
		}
		if !slices.ContainsFunc(exported, func(line string) bool {
			line = strings.Replace(line, "{", ",", 1)
			return (strings.HasPrefix(line, metric[1]+",") || strings.HasPrefix(line, metric[1]+" ")) &&
				!slices.ContainsFunc(needs, func(need string) bool { return !strings.Contains(line, need) })
		}) {
			return fmt.Errorf("no series of %s has %q, which this needs: %s", metric[1], needs, q.expr)
		}
	}
	return nil
}

func TestQueriesUseWhatIsExported(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	waiting, _ := busyNamespace(t, env)
	namespace := waiting.Namespace
	if err := env.Client.Create(t.Context(), placeholder(env.NamespaceWithLabels(t, nil), "ungated")); err == nil {
		t.Fatal("an instance outside the gate was admitted")
	}
	cancelled := command(namespace, "cancelled")
	cancelled.Spec.Cancel = new(true)
	env.Create(t, cancelled, &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "yearly"},
		Spec: opsv1alpha1.OperationScheduleSpec{Schedule: "@yearly", Operation: opsv1alpha1.OperationSpec{
			Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero, TargetRef: opsv1alpha1.TargetReference{Name: "blog"},
		}},
	})

	troubled := troubledNamespace(t, env)

	web, err := rest.HTTPClientFor(env.Config)
	harness.Must(t, err)
	var exported []string
	env.Eventually(t, func() error {
		exported = slices.Concat(scrape(t, web, "https://"+env.Addr(cluster.APIServer)), scrape(t, http.DefaultClient, "http://"+env.Addr(cluster.MetricsPort(cluster.Controller))))
		for _, want := range []string{
			`vworkspace_admission_refusals_total{outcome="forbidden",rule="namespacegate"} 1`,
			`vworkspace_operations_finished_total{engine="job",result="Cancelled",type="RunCommand"} 1`,
			`vworkspace_store_snapshots 1`,
			`vworkspace_fleet_operation_instances{name="` + troubled + `",state="failed",type="Backup"} 1`,
			`vworkspace_instance_last_backup_result{name="blog",namespace="` + troubled + `",result="Failed"} 1`,
			`vworkspace_instance_state{name="blog",namespace="` + namespace + `",state="Ready"} 1`,
			`vworkspace_schedule_state{name="yearly",namespace="` + namespace + `",state="Scheduled",target="blog",type="Backup"} 1`,
			`vworkspace_operation_waiting{engine="job",name="waiting",namespace="` + namespace + `",reason="AwaitingApproval",type="RunCommand"} 1`,
			`vworkspace_operation_running{engine="job",name="running",namespace="` + namespace + `",type="RunCommand"} 1`,
		} {
			if !slices.ContainsFunc(exported, func(line string) bool {
				return strings.HasPrefix(line, want[:len(want)-1]) && !strings.HasSuffix(line, " 0")
			}) {
				return fmt.Errorf("not exported: %s", want)
			}
		}
		return nil
	})
	// This cluster has no Flux. The test of a lost store shows that this series is exported.
	exported = append(exported, `vworkspace_release_without_instance{application_instance="app",name="app",namespace="n"} 1`)
	for _, q := range shippedQueries(t) {
		if err := q.check(exported); err != nil {
			t.Error(err)
		}
	}
	checkListsAgree(t, env, troubled, exported)
	for _, wrong := range []query{
		{expr: "sum(vworkspace_instance)"}, {expr: "sum by (phase) (vworkspace_instance_state)"},
		{expr: `vworkspace_operations_finished_total{result="Broken"}`}, {"vworkspace_instance_state", "{{ $labels.engine }}"},
	} {
		if wrong.check(exported) == nil {
			t.Errorf("the check passes %v", wrong)
		}
	}
}

func scrape(t *testing.T, web *http.Client, server string) []string {
	t.Helper()
	response, err := web.Get(server + "/metrics")
	harness.Must(t, err)
	content, err := io.ReadAll(response.Body)
	harness.Must(t, errors.Join(err, response.Body.Close()))
	return strings.Split(string(content), "\n")
}
