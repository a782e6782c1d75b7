package charttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyTheLookedUpPasswordSurvivesAnUpgrade(t *testing.T) {
	const values = "passwords: {lookup: true, random: true}"
	installed := render(t, values)
	lookedUp, random := installed["Secret/app-lookup"], installed["Secret/app-random"]
	lookedUp.SetNamespace("team")
	random.SetNamespace("team")
	upgraded, reinstalled := render(t, values, lookedUp, random), render(t, values)

	same := func(other objects, secret string) bool {
		return other.field(t, secret+" .data.password") == installed.field(t, secret+" .data.password")
	}
	if !same(upgraded, "Secret/app-lookup") {
		t.Error("an upgrade changed the looked-up password")
	}
	if same(upgraded, "Secret/app-random") {
		t.Error("an upgrade kept the random password")
	}
	if same(reinstalled, "Secret/app-lookup") {
		t.Error("the looked-up password came back without its Secret")
	}
}

func TestAwkwardProbe(t *testing.T) {
	root := t.TempDir()
	write := func(name, content string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	rendered := render(t, "{}")
	// The scripts run in a directory that stands for the container's root, and the server doesn't wait.
	local := strings.NewReplacer("/secrets/", "secrets/", "/data/", "data/", "/tmp/", "tmp/", "sleep 86400", "true")
	expect := func(reference string, wantSuccess bool, when string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "sh", "-c", local.Replace(rendered.field(t, reference)))
		command.Dir = root
		if output, err := command.CombinedOutput(); (err == nil) != wantSuccess {
			t.Errorf("%s: got error %v and output %q, want success=%t", when, err, output, wantSuccess)
		}
	}

	must(t, os.Mkdir(filepath.Join(root, "data"), 0o700))
	write("secrets/random/password", "first")
	expect(web+script, true, "the first start")
	expect(web+probe, true, "with the first password")
	for _, file := range []string{"tmp/unready", "data/unready"} {
		write(file, "")
		expect(web+probe, false, "with "+file)
		must(t, os.Remove(filepath.Join(root, file)))
	}
	write("secrets/random/password", "second")
	expect(web+script, true, "the second start")
	expect(web+probe, false, "with another password")
	write("secrets/random/password", "first")
	expect(web+probe, true, "with the first password again")
}
