package plugin

import (
	"os"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func shippedEntry(t *testing.T, name string) *appsv1alpha1.CatalogEntry {
	t.Helper()
	content, err := os.ReadFile("../../../artifacts/catalog/" + name + ".yaml")
	entry := &appsv1alpha1.CatalogEntry{}
	if err == nil {
		err = yaml.UnmarshalStrict(content, entry)
	}
	if err != nil {
		t.Fatal(err)
	}
	return entry
}

func TestShippedEntriesInstall(t *testing.T) {
	for name, passwords := range map[string][]string{
		"nextcloud":   {"nextcloud.password", "postgresql.global.postgresql.auth.password", "redis.auth.password", "mariadb.auth.password"},
		"mattermost":  {"config.PGPASSWORD"},
		"vaultwarden": {"adminToken.value"},
	} {
		w, entry := newWorld(t), shippedEntry(t, name)
		w.namespace("team", "team-uid")
		w.put("catalogentries", entry)
		w.run("install app --host app.example.com --catalog "+name, 0)
		w.wantStored("applicationinstances/team/app", `"deletionPolicy":"KeepData"`, `/backup":"velero"`, `/restore":"velero"`)
		for _, path := range passwords {
			w.wantStored("applicationinstances/team/app", `"targetPath":"`+path+`"`)
		}
		if found := (policy.Instances{}).EntryWarnings(entry); len(found) > 0 {
			t.Errorf("%s publishes a password: %v", name, found)
		}
	}
}

func TestNextcloudSkipsNoMajorVersion(t *testing.T) {
	// The chart versions on both sides of each change of the major version, from the index of the chart's repository.
	history := []struct {
		chart string
		major int
	}{
		{"2.2.0", 19}, {"2.6.5", 19}, {"2.7.0", 20}, {"2.7.3", 20}, {"2.8.0", 21}, {"2.9.2", 21}, {"2.10.0", 22}, {"2.12.2", 22},
		{"2.13.1", 23}, {"2.14.6", 23}, {"3.0.0", 24}, {"3.2.3", 24}, {"3.3.0", 25}, {"3.5.3", 25}, {"3.5.4", 26}, {"3.5.6", 25},
		{"3.5.7", 26}, {"3.5.13", 26}, {"3.5.14", 27}, {"4.5.8", 27}, {"4.5.9", 28}, {"4.6.6", 28}, {"4.6.7", 29}, {"5.5.6", 29},
		{"6.0.0", 30}, {"6.6.10", 30}, {"7.0.0", 31}, {"8.0.3", 31}, {"8.1.0", 32}, {"8.9.1", 32}, {"9.0.0", 33}, {"9.1.4", 33},
		{"9.2.0", 34}, {"9.2.4", 34},
	}
	majors := map[string]int{}
	for _, version := range history {
		majors[version.chart] = version.major
	}
	entry := shippedEntry(t, "nextcloud")
	catalog := policy.Instances{Entries: []*appsv1alpha1.CatalogEntry{entry}}
	instance := &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{Chart: policy.PinnedChart(entry)}}
	for i, from := range history {
		for _, to := range history[i+1:] {
			if to.major < from.major {
				continue
			}
			running, way := from.major, slices.Concat(catalog.Stops(instance, from.chart, to.chart), []string{to.chart})
			for _, next := range way {
				if step := majors[next] - running; step != 0 && step != 1 {
					t.Errorf("from %s by %v, Nextcloud goes from %d to %d", from.chart, way, running, majors[next])
				}
				running = majors[next]
			}
		}
	}
}
