package restorepoint

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const keepDaily, keepWeekly, keepMonthly = 7, 4, 12

// takenBackup is the test's own note of a backup. Its time is in the FleetOperation's zone.
type takenBackup struct {
	name     string
	instance types.UID
	at       time.Time
	isGood   bool
}

// shouldRemain is the oracle. It shares nothing with the rule: it names each period by its first date, and asks of each backup in turn.
func shouldRemain(backups []takenBackup, now time.Time) []takenBackup {
	periods := map[int]func(time.Time) string{
		keepDaily:   func(at time.Time) string { return at.Format(time.DateOnly) },
		keepWeekly:  func(at time.Time) string { return at.AddDate(0, 0, -(int(at.Weekday())+6)%7).Format(time.DateOnly) },
		keepMonthly: func(at time.Time) string { return at.Format("2006-01") },
	}
	isAhead := func(b takenBackup) bool { return b.at.After(now.Add(time.Hour)) }
	return slices.DeleteFunc(slices.Clone(backups), func(b takenBackup) bool {
		for count, periodOf := range periods {
			later := sets.New[string]()
			for _, other := range backups {
				if other.instance == b.instance && other.at.After(b.at) && !isAhead(other) && (other.isGood || !b.isGood) {
					if later.Insert(periodOf(other.at)); later.Len() > count {
						break
					}
				}
			}
			if !later.Has(periodOf(b.at)) && later.Len() < count {
				return false
			}
		}
		return true
	})
}

// twoYears is the test's side of the simulation.
type twoYears struct {
	*simulatedCluster
	random *rand.Rand
	zone   *time.Location
	// all has every backup that was taken, and remaining those that should exist.
	all, remaining []takenBackup
	instances      int
	latestNight    time.Time
}

func (y *twoYears) addInstance(name string) {
	y.add(fmt.Sprintf(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {namespace: team, name: %s},
		spec: {chart: {name: notes, version: 1.0.0}, release: {name: %[1]s}}, status: {deployedVersion: 1.0.0}}`, name))
	y.instances++
}

func (y *twoYears) deleteInstance(name string) {
	y.must(y.live.Delete(y.t.Context(), y.parse(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance,
		metadata: {namespace: team, name: `+name+`}}`)))
	y.instances--
}

// restart has the controllers forget all, and look at every backup.
func (y *twoYears) restart() {
	y.restartFleetController()
	y.changed = slices.Sorted(maps.Keys(y.expiries))
}

// night lets everything run with the clock a little past a night's tick, and then compares what exists with the oracle.
func (y *twoYears) night(date time.Time, isFailing bool) {
	y.t.Helper()
	y.now.SetTime(time.Date(date.Year(), date.Month(), date.Day(), 0, 30, y.random.IntN(1000), 0, y.zone))
	if expired := y.expired(); len(expired) > 0 {
		y.t.Fatalf("on %s Velero's own expiry takes %q", y.now.Now(), expired)
	}
	y.changed, y.requeued = append(y.changed, y.requeued...), nil
	before := len(y.all)
	// One pass begins the run, and the next ends it.
	for range 2 {
		for _, op := range y.reconcileFleet() {
			backup := takenBackup{instance: op.Status.Admitted.TargetUID, at: y.now.Now(), isGood: !isFailing && y.random.IntN(20) > 0}
			backup.name = y.backUp(&op, !backup.isGood)
			y.all, y.remaining = append(y.all, backup), append(y.remaining, backup)
		}
	}
	if taken := len(y.all) - before; date.After(y.latestNight) && taken != y.instances || taken > y.instances {
		y.t.Fatalf("on %s there were %d backups of %d instances", y.now.Now(), taken, y.instances)
	} else if date.After(y.latestNight) {
		y.latestNight = date
	}
	y.applyRetention("blog")
	y.applyRetention("wiki")
	y.remaining = shouldRemain(y.remaining, y.now.Now())
	y.wantExactly(y.remaining)
}

func (y *twoYears) wantExactly(backups []takenBackup) {
	y.t.Helper()
	want, points := sets.New[string](), sets.New[string]()
	for _, backup := range backups {
		want.Insert(backup.name)
	}
	for _, point := range y.points() {
		if points.Insert(point.Name); point.Status.ExpiresAt != nil {
			y.t.Fatalf("point %s expires at %s", point.Name, point.Status.ExpiresAt)
		}
	}
	for what, got := range map[string]sets.Set[string]{"points": points, "backups in the bucket": sets.KeySet(y.expiries)} {
		if !got.Equal(want) {
			y.t.Fatalf("on %s the %s lack %q, and have %q too", y.now.Now(), what, sets.List(want.Difference(got)), sets.List(got.Difference(want)))
		}
	}
}

func TestTwoYearsOfNightlyBackups(t *testing.T) {
	t.Parallel()
	// Half past midnight there is the day before in UTC, and at a month's end the month before.
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	start := time.Date(2026, 1, 1, 12, 0, 0, 0, zone)
	y := &twoYears{random: rand.New(rand.NewPCG(2026, 2027)), zone: zone, simulatedCluster: newSimulatedCluster(t, start,
		opsv1alpha1.FleetOperationSpec{
			Schedule: "15 0 * * *", TimeZone: zone.String(), MaxParallel: new(int32(10)),
			Operation: opsv1alpha1.FleetWork{Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero},
			Retention: &opsv1alpha1.Retention{Daily: keepDaily, Weekly: keepWeekly, Monthly: keepMonthly},
		})}
	y.addInstance("blog")
	for day := 1; day <= 730; day++ {
		date := start.AddDate(0, 0, day)
		switch day {
		case 80, 130:
			// The second wiki is another instance, whose backups don't replace the first one's.
			y.addInstance("wiki")
		case 125, 170:
			y.deleteInstance("wiki")
		case 200:
			// The controllers are down for longer than Velero's default ttl, and than all daily and weekly rules.
			day += 45
			y.restart()
			continue
		case 300, 650:
			y.night(date.AddDate(0, 0, 9), false)
			y.restart()
		case 400, 700:
			y.restart()
			y.night(date.AddDate(0, -5, 0), false)
			y.restart()
		case 500:
			// The points are lost, and are made anew from the bucket.
			for _, point := range y.points() {
				y.must(y.live.Delete(t.Context(), &point))
			}
			y.restart()
		}
		if isShortOutage := y.random.IntN(30) == 0; !isShortOutage {
			hasFailedForWeeks := day >= 560 && day < 580
			y.night(date, hasFailedForWeeks)
		}
	}
	// Deleting night by night has left what one look at the whole history would.
	y.wantExactly(shouldRemain(y.all, y.now.Now()))
	// A clock that is decades ahead costs what one more night does.
	y.night(start.AddDate(50, 0, 0), false)
	t.Logf("%d backups were taken, and %d remain", len(y.all), len(y.remaining))
}
