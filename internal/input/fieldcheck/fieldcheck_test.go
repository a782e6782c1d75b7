package fieldcheck

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestCron(t *testing.T) {
	for expression, want := range map[string]string{
		"0 2 * * 6": "[]", "0 0 29 2 *": "[]", "@daily": "[]",
		"0 0 30 2 *": "never comes", ", * * * *": "five fields", "* , * * *": "five fields", "TZ=UTC": "timeZone", "@every 1s": "no fixed times",
	} {
		if got := fmt.Sprint(Cron(expression, nil)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", expression, got, want)
		}
	}
}

// A duration passes exactly when Go, and so Flux and the engines, read it as one within the bounds.
func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90s", "1h0m0.000000001s", "999ms", "-5m", "5", "1d", " 5m", "2562047h47m17s", "18446744074s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		length, err := time.ParseDuration(text)
		want := text == "" || err == nil && time.Second <= length && length <= time.Hour
		if errs := Duration(appsv1alpha1.Duration(text), nil, time.Hour); (len(errs) == 0) != want {
			t.Errorf("%q is %s: %v", text, length, errs)
		}
	})
}
