package terminal

import (
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestOthersTextLosesItsControlCharacters(t *testing.T) {
	for _, test := range []struct{ name, text, clean, copied, revealed string }{
		{"plain", "żółw [1m] 世界", "żółw [1m] 世界", "żółw [1m] 世界", "żółw [1m] 世界"},
		{"colour", "\x1b[1;31mred", "red", "red", `\u001b[1;31mred`},
		{"title", "\x1b]0;x\ay", "]0;xy", "]0;xy", `\u001b]0;x\u0007y`},
		{"lines", "a\r\nb\tc", "a b c", "a\nb\tc", `a\u000d\u000ab\u0009c`},
		{"unfinished sequence", "\x1b[3\nnext", " next", "\nnext", `\u001b[3\u000anext`},
		{"eight-bit control", "a\u009b\x7fb", "ab", "ab", `a\u009b\u007fb`},
		{"stray byte", "a\x9bb", "a\ufffdb", "a\ufffdb", "a\ufffdb"},
		{"right to left", "a\u202eb", "ab", "ab", `a\u202eb`},
		{"invisible", "a\u200b\U000e0041\u3164", "a\u200b\U000e0041\u3164", "a\u200b\U000e0041\u3164", `a\u200b\udb40\udc41\u3164`},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := Clean(test.text); got != test.clean {
				t.Errorf("Clean = %q, want %q", got, test.clean)
			}
			var copied strings.Builder
			if err := Copy(&copied, iotest.OneByteReader(strings.NewReader(test.text))); err != nil || copied.String() != test.copied {
				t.Errorf("Copy = %q, %v; want %q", &copied, err, test.copied)
			}
			if got := Reveal(test.text); got != test.revealed {
				t.Errorf("Reveal = %q, want %q", got, test.revealed)
			}
		})
	}
}

func TestColourKeepsColumnsInLine(t *testing.T) {
	page := (&Screen{colour: true}).NewPage()
	page.Table(Row{{Good, "✔ a\x1b[2J"}, {Text: "x"}}, Row{{Text: "longer"}, {}})
	if got, want := page.String(), "\x1b[32m✔ a\x1b[0m     x\nlonger"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWrapKeepsLongWordsWhole(t *testing.T) {
	address := strings.Repeat("x", 30)
	if got, want := strings.Join(wrap("go to "+address+" and see", minWrap), "|"), "go to|"+address+"|and see"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgressInAPipeIsALineForEachChange(t *testing.T) {
	var out strings.Builder
	progress := NewScreen(&out).StartProgress(clock.RealClock{})
	for _, count := range []string{"", "", "1/2", "1/2", "2/2"} {
		progress.Step(Busy, "Running", count)
	}
	progress.Stop()
	if want := "Running\nRunning (1/2)\nRunning (2/2)\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestProgressCountsDownAndNotesOnce(t *testing.T) {
	var out strings.Builder
	now := clocktesting.NewFakeClock(time.Now())
	progress := NewScreen(&out).StartProgress(now)
	progress.CountDown(now.Now().Add(90 * time.Second))
	for range 5 {
		progress.Step(Busy, "Soaking", "1/9")
		progress.Note(Bad, "a\x1b[2J failed")
		now.Step(30 * time.Second)
	}
	progress.CountDown(time.Time{})
	progress.Step(Busy, "Running", "1/9")
	want := "Soaking (1m30s left; 1/9)\na failed\nSoaking (30s left; 1/9)\nSoaking (0s left; 1/9)\nRunning (1/9)\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
