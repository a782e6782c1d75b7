package renderer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	maxRenderedBytes = 8 << 20
	maxLookups       = 200
	// laterBy puts the second render at another second, minute, hour and day than the first.
	laterBy = 25*time.Hour + time.Minute + time.Second
)

// renderTwice renders the chart now, and as if a day later. What differs between the two can't be foreseen.
func (p *planner) renderTwice() (first, second *manifest, err error) {
	wanted, running := p.chart.Metadata.KubeVersion, p.cluster.capabilities.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, running.String()) {
		return nil, nil, &failure{"the chart is not for this version of Kubernetes", fmt.Errorf("it requires %s", wanted)}
	}
	p.lookups = &lookups{ask: engine.NewLookupFunction(p.cluster.config), answers: map[[4]string]map[string]any{}}
	type outcome struct {
		files [2]map[string]string
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		if o.files[0], o.err = p.render(false); o.err == nil {
			o.files[1], o.err = p.render(true)
		}
		done <- o
	}()
	limit := p.job.Timeout / shareOfTime
	select {
	case <-time.After(limit):
		// Nothing stops a template but the end of the process.
		return nil, nil, &failure{summary: fmt.Sprintf("the chart's templates run for longer than the limit of %s; "+
			"look for one that loops or calls itself", limit.Round(time.Second))}
	case o := <-done:
		if o.err != nil {
			return nil, nil, o.err
		}
		if first, err = p.assemble(o.files[0]); err != nil || maps.Equal(o.files[0], o.files[1]) {
			return first, first, err
		}
		second, err = p.assemble(o.files[1])
		return first, second, err
	}
}

// render returns what each template gives.
func (p *planner) render(isSecond bool) (map[string]string, error) {
	isUpgrade := p.deployed.release != nil
	values, err := util.ToRenderValuesWithSchemaValidation(p.chart, p.values, common.ReleaseOptions{
		Name: p.job.Release, Namespace: p.job.Namespace, Revision: p.deployed.newest + 1, IsUpgrade: isUpgrade, IsInstall: !isUpgrade,
	}, p.cluster.capabilities, true)
	if err != nil {
		return nil, &failure{"the values don't fit the chart's", err}
	}
	functions := chanceFunctions(isSecond)
	functions["lookup"] = p.lookups.lookup
	files, err := engine.Engine{EnableDNS: false, CustomTemplateFuncs: functions}.RenderWithContext(context.Background(), p.chart, values)
	switch {
	case p.lookups.outage != nil:
		return nil, p.lookups.outage
	case err == nil:
	case strings.Contains(err.Error(), "nested reference name"), strings.Contains(err.Error(), "exceeded maximum template depth"):
		return nil, &failure{"a template of the chart calls itself without end", err}
	default:
		return nil, &failure{"the chart can't be rendered", err}
	}
	size := 0
	for name, text := range files {
		size += len(text)
		if strings.HasSuffix(name, "NOTES.txt") {
			delete(files, name)
		}
	}
	if size > maxRenderedBytes {
		return nil, &failure{summary: fmt.Sprintf("the chart renders more than the limit of %d MiB", maxRenderedBytes>>20)}
	}
	return files, nil
}

// chanceFunctions replaces the functions that could give the same in two renders by chance, and another thing in the upgrade.
func chanceFunctions(isSecond bool) template.FuncMap {
	keysOf := func(dictionaries ...map[string]any) []string {
		all := []string{}
		for _, dictionary := range dictionaries {
			keys := slices.Sorted(maps.Keys(dictionary))
			if isSecond {
				slices.Reverse(keys)
			}
			all = append(all, keys...)
		}
		return all
	}
	functions := template.FuncMap{"keys": keysOf, "values": func(dictionary map[string]any) []any {
		values := []any{}
		for _, key := range keysOf(dictionary) {
			values = append(values, dictionary[key])
		}
		return values
	}}
	if isSecond {
		functions["now"] = func() time.Time { return time.Now().Add(laterBy) }
	}
	return functions
}

// lookups asks the cluster each question once, so that both renders see the same.
type lookups struct {
	ask       func(apiVersion, kind, namespace, name string) (map[string]any, error)
	answers   map[[4]string]map[string]any
	wasCalled atomic.Bool
	outage    error
}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	l.wasCalled.Store(true)
	question := [4]string{apiVersion, kind, namespace, name}
	if l.answers[question] == nil {
		if len(l.answers) == maxLookups {
			return nil, fmt.Errorf("a plan allows no more than %d different lookups", maxLookups)
		}
		found, err := l.ask(apiVersion, kind, namespace, name)
		if err != nil {
			if isOutage(err) {
				l.outage = err
			}
			return nil, err
		}
		l.answers[question] = found
	}
	// A template can change what it is given.
	return runtime.DeepCopyJSON(l.answers[question]), nil
}
