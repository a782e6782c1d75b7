package retention

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type rules = opsv1alpha1.Retention

var now = time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC)

// parsePoint reads a time in UTC and some marks, as in "2026-03-01T02:00 pinned". A time that starts with - marks a point that must go.
func parsePoint(t *testing.T, text string) Point {
	words := strings.Fields(strings.TrimPrefix(text, "-"))
	takenAt, err := time.Parse("2006-01-02T15:04", words[0])
	if err != nil {
		t.Fatal(err)
	}
	has := func(mark string) bool { return slices.Contains(words, mark) }
	point := Point{
		Name: text, TakenAt: takenAt, ListedAt: takenAt, State: Restorable,
		IsPinned: has("pinned"), IsVerified: has("verified"), Expires: has("expires"),
	}
	if has("failed") {
		point.State = Failed
	}
	if has("unsettled") {
		point.State = Unsettled
	}
	if has("listed-last") {
		point.ListedAt = now
	}
	return point
}

func TestSurplus(t *testing.T) {
	for name, c := range map[string]struct {
		rules  rules
		zone   string
		points []string
	}{
		"no rule keeps all": {points: []string{"2026-03-01T02:00", "2026-03-02T02:00"}},
		"last":              {rules: rules{Last: 2}, points: []string{"-2026-03-01T01:00", "2026-03-01T02:00", "2026-03-01T03:00"}},
		"days without a backup don't count": {rules: rules{Daily: 2}, points: []string{
			"-2020-01-01T02:00", "-2021-01-01T02:00", "2021-01-01T03:00", "2026-03-01T02:00",
		}},
		"rules overlap": {rules: rules{Daily: 2, Monthly: 2, Yearly: 2}, points: []string{
			"-2025-06-01T02:00", "2025-07-01T02:00", "-2026-01-31T02:00", "2026-02-28T02:00",
			"-2026-03-01T02:00", "2026-03-02T02:00", "2026-03-03T02:00",
		}},
		"a day is the zone's": {rules: rules{Daily: 3}, zone: "Asia/Kolkata", points: []string{
			"2026-03-01T18:29", "-2026-03-01T18:30", "2026-03-02T01:00",
		}},
		"a day of 25 hours is one day": {rules: rules{Daily: 3}, zone: "Europe/Berlin", points: []string{
			"2026-10-24T21:59", "-2026-10-24T22:00", "2026-10-25T22:59", "2026-10-25T23:00",
		}},
		"a repeated hour is two hours": {rules: rules{Hourly: 2}, zone: "Europe/Berlin", points: []string{
			"-2026-10-24T23:30", "2026-10-25T00:30", "-2026-10-25T01:10", "2026-10-25T01:30",
		}},
		"the week of New Year is one week, from Monday": {rules: rules{Weekly: 3}, points: []string{
			"2026-12-27T02:00", "-2026-12-28T02:00", "-2026-12-31T02:00", "2027-01-03T02:00", "2027-01-04T02:00",
		}},
		"pinned, and the newest verified": {rules: rules{Last: 1}, points: []string{
			"2026-03-01T02:00 pinned", "-2026-03-02T02:00 verified", "2026-03-03T02:00 verified", "-2026-03-04T02:00", "2026-03-05T02:00",
		}},
		"failures push out only failures": {rules: rules{Daily: 2}, points: []string{
			"2026-03-01T02:00", "2026-03-02T02:00", "-2026-03-03T02:00 failed", "2026-03-04T02:00 failed", "2026-03-05T02:00 failed",
		}},
		"what is unsettled stays, and counts for nothing": {rules: rules{Last: 1}, points: []string{
			"2026-03-01T02:00 unsettled", "2026-03-02T02:00 failed pinned", "2026-03-03T02:00", "2026-03-04T02:00 unsettled",
		}},
		"one that expires takes no lasting one's place": {rules: rules{Monthly: 2}, points: []string{
			"-2026-02-01T02:00 expires", "2026-02-02T02:00", "2026-02-03T02:00 expires", "2026-03-01T02:00",
		}},
		"the future stays, and counts for nothing": {rules: rules{Last: 2}, points: []string{
			"-2026-03-01T02:00", "2026-03-02T02:00", "2026-03-03T02:00", "2030-01-01T02:00", "2030-01-02T02:00", "2030-01-03T02:00",
		}},
		"the newest stays though the engine's clock went back": {rules: rules{Last: 1}, points: []string{
			"1999-01-01T02:00 listed-last", "-2026-03-01T02:00", "2026-03-02T02:00",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			zone, err := time.LoadLocation(c.zone)
			if err != nil {
				t.Fatal(err)
			}
			var (
				points []Point
				want   []string
			)
			for _, text := range c.points {
				if points = append(points, parsePoint(t, text)); strings.HasPrefix(text, "-") {
					want = append(want, text)
				}
			}
			if got := (Policy{c.rules, zone}).Surplus(points, now); !slices.Equal(got, want) {
				t.Errorf("the surplus is %q, want %q", got, want)
			}
		})
	}
}

// The controller can stop after any deletion, and its clock can show any time.
func TestNoInterruptionOrClockLosesAPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		count := func() int32 { return random.Int32N(4) }
		policy := Policy{rules{Last: count(), Hourly: count(), Daily: 1 + count(), Weekly: count(), Monthly: count(), Yearly: count()}, time.UTC}
		points := make([]Point, 60)
		for i := range points {
			takenAt := now.Add(-time.Duration(random.Int64N(int64(time.Hour) << random.IntN(15))))
			points[i] = Point{
				Name: fmt.Sprint(i), TakenAt: takenAt, ListedAt: takenAt, State: []State{Restorable, Restorable, Failed, Unsettled}[random.IntN(4)],
				IsVerified: random.IntN(20) == 0, IsPinned: random.IntN(20) == 0, Expires: random.IntN(5) == 0,
			}
		}
		surplus := policy.Surplus(points, now)
		if len(surplus) == 0 {
			continue
		}
		done := random.IntN(len(surplus))
		left := without(points, func(point Point) bool { return slices.Contains(surplus[:done], point.Name) })
		if got := policy.Surplus(left, now); !slices.Equal(got, surplus[done:]) {
			t.Fatalf("after deleting %q of %q, the surplus is %q", surplus[:done], surplus, got)
		}
		for _, jump := range []time.Duration{-9000 * time.Hour, -50 * time.Hour, 90000 * time.Hour} {
			for _, name := range policy.Surplus(points, now.Add(jump)) {
				if !slices.Contains(surplus, name) {
					t.Fatalf("a clock that is wrong by %s deletes point %s", jump, name)
				}
			}
		}
	}
}

// BenchmarkSurplus weighs 100,000 points, as 4,000 instances with 25 each.
func BenchmarkSurplus(b *testing.B) {
	policy, points := Policy{rules{Daily: 7, Weekly: 4, Monthly: 12}, time.UTC}, make([]Point, 25)
	for i := range points {
		points[i] = Point{Name: fmt.Sprint(i), TakenAt: now.AddDate(0, 0, -i*i), State: Restorable}
	}
	for b.Loop() {
		for range 4000 {
			policy.Surplus(points, now)
		}
	}
}
