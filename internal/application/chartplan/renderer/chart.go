package renderer

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

const (
	maxArchiveBytes  = 10 << 20
	maxUnpackedBytes = 32 << 20
	// digestDigits is how much of a chart's digest Flux appends to its version.
	digestDigits = 12
	// shareOfTime is the part of a job's time that fetching may take, and that the templates may take.
	shareOfTime = 3
)

var lookupCall = regexp.MustCompile(`(?s)\{\{(?:[^}]|\}[^}])*?\blookup\b`)

// readCharts fetches the new chart, and notes what it and the deployed one mean for secrecy.
func (p *planner) readCharts(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.job.Timeout/shareOfTime)
	defer cancel()
	if p.chart, err = p.fetch(ctx, p.job.Version); err != nil {
		return err
	}
	p.scanChart(p.chart)
	p.scanValues(p.values)
	p.secrets.declarePublic(p.job.Release + " " + p.job.Namespace)
	old := p.deployed.release
	if old == nil {
		return nil
	}
	p.scanChart(old.Chart)
	p.scanValues(old.Config)
	if old.Chart.Name() == p.chart.Name() && old.Chart.Metadata.Version == p.chart.Metadata.Version {
		return nil
	}
	// Helm stores a chart without its subcharts, so only the repository can tell whether those looked anything up.
	whole, err := p.fetch(ctx, withoutDigest(old.Chart.Metadata.Version))
	if err == nil && whole.Name() == old.Chart.Name() {
		p.scanChart(whole)
	} else if !p.usesLookup {
		p.usesLookup = true
		p.note("The deployed version of the chart could not be fetched, so it is treated as one that uses lookup.")
	}
	return nil
}

func (p *planner) fetch(ctx context.Context, version string) (*chartv2.Chart, error) {
	fetched, err := p.job.Repository.Fetch(ctx, version, maxArchiveBytes)
	if err != nil {
		return nil, &failure{summary: "the chart can't be fetched: " + err.Error()}
	}
	archive.MaxDecompressedChartSize = maxUnpackedBytes
	chart, err := loader.LoadArchive(bytes.NewReader(fetched.Data))
	if err != nil && strings.Contains(err.Error(), "larger than the maximum") {
		return nil, &failure{summary: fmt.Sprintf("the chart is larger than the limit of %d MiB when unpacked", maxUnpackedBytes>>20)}
	} else if err != nil {
		return nil, &failure{"the chart is not valid", err}
	}
	if _, digest, _ := strings.Cut(fetched.Digest, ":"); p.job.StampsDigest && len(digest) >= digestDigits {
		return chart, stamp(chart.Metadata, version, digest[:digestDigits])
	}
	return chart, nil
}

// stamp appends a digest to a chart's version as Flux does, which makes a tag that is pushed again a new version.
func stamp(chart *chartv2.Metadata, tag, digest string) error {
	version, err := semver.NewVersion(chart.Version)
	if err != nil {
		return &failure{"the chart is not valid", err}
	}
	if tagged, err := semver.NewVersion(tag); err == nil && !tagged.Equal(version) {
		return &failure{summary: "the chart has another version than its tag, which Flux refuses"}
	}
	stamped, err := version.SetMetadata(digest)
	if err != nil {
		return &failure{"the chart is not valid", err}
	}
	chart.Version = stamped.String()
	return nil
}

// scanChart notes the words of a chart and its subcharts, and whether they call lookup.
func (p *planner) scanChart(chart *chartv2.Chart) {
	learn := func(text string) {
		p.chartWords.Insert(chartplan.WordsOf(text)...)
		p.secrets.declarePublic(text)
		p.usesLookup = p.usesLookup || callsLookup(text)
	}
	learn(chart.Name() + " " + chart.Metadata.Version + " " + chart.Metadata.AppVersion)
	eachText(chart.Values, learn)
	for _, file := range sourcesOf(chart) {
		learn(string(file.Data))
	}
	for _, dependency := range chart.Metadata.Dependencies {
		if dependency != nil {
			learn(dependency.Alias)
		}
	}
	for _, subchart := range chart.Dependencies() {
		p.scanChart(subchart)
	}
}

// scanValues looks into values too, since a chart can run them as templates.
func (p *planner) scanValues(values map[string]any) {
	eachText(values, func(text string) {
		p.secrets.declarePublic(text)
		p.usesLookup = p.usesLookup || callsLookup(text)
	})
}

func callsLookup(text string) bool {
	return strings.Contains(text, "lookup") && lookupCall.MatchString(text)
}

// sourcesOf returns a chart's templates, and the other files that it could run as templates.
func sourcesOf(chart *chartv2.Chart) []*common.File {
	return slices.DeleteFunc(slices.Concat(chart.Templates, chart.Files), func(file *common.File) bool {
		return file == nil || strings.EqualFold(file.Name, "README.md") || !utf8.Valid(file.Data)
	})
}

// eachText visits the keys and the scalars of decoded JSON.
func eachText(value any, visit func(string)) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			visit(key)
			eachText(inner, visit)
		}
	case []any:
		for _, inner := range value {
			eachText(inner, visit)
		}
	case nil:
	default:
		visit(fmt.Sprint(value))
	}
}
