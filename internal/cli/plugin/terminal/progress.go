package terminal

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const framePeriod = 120 * time.Millisecond

// Progress reports a wait: a line for each new step and, on a terminal, a moving line below them.
type Progress struct {
	screen *Screen
	stop   func()

	mu          sync.Mutex
	step, count string
}

// StartProgress begins a report. The screen is the Progress's own until Stop.
func (s *Screen) StartProgress(clock clock.WithTicker) *Progress {
	p := &Progress{screen: s, stop: func() {}}
	if !s.live {
		return p
	}
	start, ticker, stop := clock.Now(), clock.NewTicker(framePeriod), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer ticker.Stop()
		frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		for i := 0; ; i++ {
			select {
			case <-stop:
				s.Transient(Text{})
				return
			case <-ticker.C():
				p.mu.Lock()
				s.Transient(Text{Busy, fmt.Sprintf("%c %s %s", frames[i%len(frames)], clock.Since(start).Truncate(time.Second), p.count)})
				p.mu.Unlock()
			}
		}
	})
	p.stop = func() {
		close(stop)
		running.Wait()
	}
	return p
}

// Step says what is happening now, with a count such as 3/10 if there is one. A repeat writes nothing.
func (p *Progress) Step(style Style, step, count string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case step == p.step && count == p.count:
	case !p.screen.live && count != "":
		p.screen.Say(style, "%s (%s)", step, count)
	case !p.screen.live:
		p.screen.Say(style, "%s", step)
	case step != p.step:
		p.screen.Transient(Text{})
		p.screen.Say(style, "%s", Marked(style, step).Text)
	}
	p.step, p.count = step, count
}

// Stop ends the report, and erases the moving line.
func (p *Progress) Stop() { p.stop() }
