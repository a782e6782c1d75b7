package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Points adds a table of restore points. Three columns appear only where they tell something:
// the FleetOperation that a point belongs to, the namespace that it is from, and why one can't be restored.
func Points(page *terminal.Page, listed []opsv1alpha1.RestorePoint, now time.Time) {
	hasFleets := slices.ContainsFunc(listed, func(p opsv1alpha1.RestorePoint) bool { return p.Status.Source.FleetOperation != "" })
	hasForeign := slices.ContainsFunc(listed, func(p opsv1alpha1.RestorePoint) bool { return p.Status.Source.Namespace != p.Namespace })
	hasUnusable := slices.ContainsFunc(listed, func(p opsv1alpha1.RestorePoint) bool {
		return restorability(&p, now).Style != terminal.Plain
	})
	header := terminal.Header("NAME", "AGE", "ENGINE", "VERSION", "SIZE", "EXPIRES", "OFFSITE", "CONSISTENCY", "HOLDS")
	if hasFleets {
		header = append(header, terminal.Header("FLEET")...)
	}
	if hasForeign {
		header = append(header, terminal.Header("FROM")...)
	}
	if hasUnusable {
		header = append(header, terminal.Header("RESTORABLE")...)
	}
	rows := []terminal.Row{header}
	for i := range listed {
		point, status := &listed[i], &listed[i].Status
		offsite := terminal.Text{Style: terminal.Warn, Text: "no"}
		if status.Offsite {
			offsite = terminal.Text{Text: "yes"}
		}
		row := terminal.Row{
			{Text: point.Name}, {Text: PointAge(point, now)}, {Text: string(status.Engine)}, {Text: PointVersion(point)},
			{Text: size(status.SizeBytes)}, {Text: expiry(point, now)}, offsite,
			{Text: cmp.Or(string(status.Consistency), none)}, {Text: cmp.Or(string(status.Contents), none)},
		}
		if hasFleets {
			row = append(row, terminal.Text{Text: cmp.Or(status.Source.FleetOperation, none)})
		}
		if hasForeign {
			row = append(row, terminal.Text{Text: fmt.Sprintf("%s (%s)", status.Source.Namespace, status.Source.NamespaceUID)})
		}
		if hasUnusable {
			row = append(row, restorability(point, now))
		}
		rows = append(rows, row)
	}
	page.Table(rows...)
}

func restorability(point *opsv1alpha1.RestorePoint, now time.Time) terminal.Text {
	if why := points.WhyNotRestorable(point, now); why != "" {
		return terminal.Text{Style: terminal.Bad, Text: "no: " + why}
	}
	if why := points.WhyUnconfirmed(point); why != "" {
		return terminal.Text{Style: terminal.Warn, Text: "unconfirmed: " + why}
	}
	return terminal.Text{Style: terminal.Plain, Text: "yes"}
}

// DescribePoint sums a point up, without its name.
func DescribePoint(point *opsv1alpha1.RestorePoint, now time.Time) string {
	text := fmt.Sprintf("taken %s ago by %s", PointAge(point, now), point.Status.Engine)
	if version := PointVersion(point); version != none {
		text += ", at version " + version
	}
	if why := points.WhyUnconfirmed(point); why != "" {
		text += "; unconfirmed: " + why
	}
	return text
}

// PointAge says how long ago a point was taken.
func PointAge(point *opsv1alpha1.RestorePoint, now time.Time) string {
	if point.Status.TakenAt == nil {
		return none
	}
	return since(metav1.NewTime(points.TakenAt(point)), now)
}

// PointVersion returns the version of the chart that wrote a point's data.
func PointVersion(point *opsv1alpha1.RestorePoint) string {
	if point.Status.Chart == nil {
		return none
	}
	return cmp.Or(point.Status.Chart.Version, none)
}

func expiry(point *opsv1alpha1.RestorePoint, now time.Time) string {
	switch expiresAt := point.Status.ExpiresAt; {
	case point.Spec.Pinned:
		return "pinned"
	case expiresAt == nil:
		return "never"
	case !now.Before(expiresAt.Time):
		return "expired"
	default:
		return "in " + duration.HumanDuration(expiresAt.Sub(now))
	}
}

// size writes a number of bytes for people. Zero means that the engine didn't say.
func size(bytes int64) string {
	if bytes <= 0 {
		return none
	}
	if bytes < 1024 {
		return fmt.Sprintf("%dB", bytes)
	}
	amount, units := float64(bytes)/1024, []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}
	for amount >= 1024 {
		amount, units = amount/1024, units[1:]
	}
	return fmt.Sprintf("%.1f%s", amount, units[0])
}
