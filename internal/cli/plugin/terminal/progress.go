package terminal

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	framePeriod = 120 * time.Millisecond
	// reminderPeriod is the least time between two lines in a pipe that differ only in the time left.
	reminderPeriod = time.Minute
)

// Progress reports a wait: a line for each new step and, on a terminal, a moving line below them.
type Progress struct {
	screen *Screen
	clock  clock.PassiveClock
	stop   func()

	mu          sync.Mutex
	step, count string
	// end is when the step will be over, if that is known, and saidAt when a pipe was last told.
	end, saidAt time.Time
	noted       map[string]bool
}

// StartProgress begins a report. The screen is the Progress's own until Stop.
func (s *Screen) StartProgress(clock clock.WithTicker) *Progress {
	p := &Progress{screen: s, clock: clock, stop: func() {}, noted: map[string]bool{}}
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
				elapsed := clock.Since(start).Truncate(time.Second)
				s.Transient(Text{Busy, fmt.Sprintf("%c %s %s", frames[i%len(frames)], elapsed, p.withTimeLeft(p.count))})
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
	isReminderDue := !p.end.IsZero() && p.clock.Since(p.saidAt) >= reminderPeriod
	switch detail := p.withTimeLeft(count); {
	case step == p.step && count == p.count && !isReminderDue:
	case !p.screen.live && detail != "":
		p.screen.Say(style, "%s (%s)", step, detail)
		p.saidAt = p.clock.Now()
	case !p.screen.live:
		p.screen.Say(style, "%s", step)
	case step != p.step:
		p.screen.Transient(Text{})
		p.screen.Say(style, "%s", Marked(style, step).Text)
	}
	p.step, p.count = step, count
}

// CountDown shows the time left until end beside the count. The zero time turns that off.
func (p *Progress) CountDown(end time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = end
}

func (p *Progress) withTimeLeft(count string) string {
	if p.end.IsZero() {
		return count
	}
	left := max(0, p.end.Sub(p.clock.Now())).Round(time.Second)
	return strings.TrimSuffix(fmt.Sprintf("%s left; %s", left, count), "; ")
}

// Note writes a line between the steps, once however often it is given.
func (p *Progress) Note(style Style, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.noted[text] {
		return
	}
	p.noted[text] = true
	if p.screen.live {
		p.screen.Transient(Text{})
		text = Marked(style, text).Text
	}
	p.screen.Say(style, "%s", text)
}

// Stop ends the report, and erases the moving line.
func (p *Progress) Stop() { p.stop() }
