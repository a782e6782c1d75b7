package renderer

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuekeys"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// findUnknownValues must run while the chart still has the subcharts that the values switch off.
func (p *planner) findUnknownValues() {
	keys := keysOf(p.chart)
	eachText(p.values, func(text string) { keys.Reads.AddTemplate([]byte(text)) })
	for _, unknown := range valuekeys.UnknownValues(*keys, p.values) {
		p.plan.UnknownValues = append(p.plan.UnknownValues, p.finding(unknown.Path, "%s", unknown.Message()))
	}
}

func keysOf(chart *chartv2.Chart) *valuekeys.Chart {
	keys := &valuekeys.Chart{Defaults: chart.Values, Subcharts: map[string]*valuekeys.Chart{}}
	addReads(&keys.Reads, chart)
	for _, subchart := range chart.Dependencies() {
		keys.Subcharts[subchart.Name()] = keysOf(subchart)
	}
	byName := maps.Clone(keys.Subcharts)
	for _, dependency := range chart.Metadata.Dependencies {
		keys.Subcharts[cmp.Or(dependency.Alias, dependency.Name)] = byName[dependency.Name]
		for condition := range strings.SplitSeq(dependency.Condition, ",") {
			keys.Reads.AddPath(strings.TrimSpace(condition))
		}
		for _, tag := range dependency.Tags {
			keys.Reads.AddPath("tags." + tag)
		}
	}
	return keys
}

// addReads counts a library's templates as the chart's own, since they run on its values.
func addReads(reads *valuekeys.Reads, chart *chartv2.Chart) {
	for _, file := range sourcesOf(chart) {
		reads.AddTemplate(file.Data)
	}
	eachText(chart.Values, func(text string) { reads.AddTemplate([]byte(text)) })
	for _, subchart := range chart.Dependencies() {
		if subchart.Metadata.Type == "library" {
			addReads(reads, subchart)
		}
	}
}

// checkSchemas stands in for Helm's own check, which would fetch whatever a schema refers to.
func (p *planner) checkSchemas() error {
	merged, err := util.CoalesceValues(p.chart, p.values)
	if err != nil {
		return &failure{"the values don't fit the chart's", err}
	}
	p.checkSchema(p.chart, nil, merged)
	slices.SortStableFunc(p.plan.SchemaErrors, func(a, b opsv1alpha1.PlanFinding) int { return strings.Compare(a.Subject, b.Subject) })
	p.plan.SchemaErrors = slices.Compact(p.plan.SchemaErrors)
	return nil
}

func (p *planner) checkSchema(chart *chartv2.Chart, path []string, values map[string]any) {
	for _, subchart := range chart.Dependencies() {
		if own, isMap := values[subchart.Name()].(map[string]any); isMap {
			p.checkSchema(subchart, append(slices.Clip(path), subchart.Name()), own)
		}
	}
	if chart.Schema == nil {
		return
	}
	schema, err := p.compile(chart.Schema)
	if err != nil {
		p.addSchemaError(path, "the chart's values.schema.json is not valid: "+err.Error())
	} else if refused, isRefused := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); isRefused {
		p.addSchemaErrors(path, refused)
	}
}

var english = message.NewPrinter(language.English)

func (p *planner) addSchemaErrors(path []string, refused *jsonschema.ValidationError) {
	for _, cause := range refused.Causes {
		p.addSchemaErrors(path, cause)
	}
	if len(refused.Causes) == 0 {
		p.addSchemaError(slices.Concat(path, refused.InstanceLocation), refused.ErrorKind.LocalizedString(english))
	}
}

func (p *planner) addSchemaError(path []string, text string) {
	p.plan.SchemaErrors = append(p.plan.SchemaErrors, p.finding(cmp.Or(strings.Join(path, "."), "values"), "%s", text))
}

func (p *planner) compile(text []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	schema, err := compileAlone(document)
	if _, refersOutside := errors.AsType[*jsonschema.LoadURLError](err); refersOutside {
		p.note("The chart's values.schema.json refers to other documents. A plan doesn't fetch those, so their rules are not checked.")
		dropOutsideReferences(document)
		return compileAlone(document)
	}
	return schema, err
}

func compileAlone(document any) (*jsonschema.Schema, error) {
	const address = "file:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	// With a loader for no scheme, neither the network nor a file is read.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	return compiler.Compile(address)
}

func dropOutsideReferences(schema any) {
	switch schema := schema.(type) {
	case map[string]any:
		for key, value := range schema {
			target, isText := value.(string)
			isReference := key == "$ref" || key == "$dynamicRef" || key == "$recursiveRef"
			isOwnDialect := key == "$schema" && !strings.Contains(target, "://json-schema.org/")
			if isText && (isReference && !strings.HasPrefix(target, "#") || isOwnDialect) {
				delete(schema, key)
			}
			dropOutsideReferences(value)
		}
	case []any:
		for _, item := range schema {
			dropOutsideReferences(item)
		}
	}
}
