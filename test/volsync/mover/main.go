// Command mover is a stand-in for restic in VolSync's mover Pod. It keeps each snapshot as a tar
// archive in a REST store, and succeeds and fails where restic does, in the words that the engine looks for.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	retryPause = 5 * time.Second
	retryLimit = 15 * time.Minute
)

var errPartial = errors.New("at least one source file could not be read")

// mover works on one folder and one repository.
type mover struct {
	repository
	dir string
	log io.Writer

	keep     retain
	asOf     string
	previous int
}

func main() {
	m := mover{repository: repository{os.Getenv("RESTIC_REPOSITORY"), os.Getenv("RESTIC_PASSWORD")}, dir: "/data", log: os.Stdout}
	for rule, count := range map[string]*int{
		"hourly": &m.keep.Hourly, "daily": &m.keep.Daily, "weekly": &m.keep.Weekly,
		"monthly": &m.keep.Monthly, "yearly": &m.keep.Yearly, "last": &m.keep.Last,
	} {
		flag.IntVar(count, "keep-"+rule, 0, "how many such snapshots to keep")
	}
	flag.StringVar(&m.keep.Within, "keep-within", "", "keep every snapshot this close to the newest")
	flag.StringVar(&m.asOf, "as-of", "", "restore the newest snapshot up to this time")
	flag.IntVar(&m.previous, "previous", 0, "go this many snapshots further back")
	flag.Parse()
	actions := map[string]func() error{"backup": func() error { return m.backUp(time.Now()) }, "prune": m.prune, "restore": m.restore}
	for _, name := range flag.Args() {
		if err := actions[name](); err != nil {
			m.say("Fatal: %v", err)
			os.Exit(1)
		}
	}
}

func (m mover) say(format string, args ...any) {
	_, _ = fmt.Fprintf(m.log, format+"\n", args...)
}

// openPatiently keeps asking a store that doesn't answer, and says why only when it gives up.
func (m mover) openPatiently() ([]time.Time, error) {
	m.say("=== Check for dir initialized ===")
	for waited := time.Duration(0); ; waited += retryPause {
		times, err := m.open()
		if _, isUnanswered := errors.AsType[*url.Error](err); !isUnanswered || waited >= retryLimit {
			m.say("=== Checked ===")
			return times, err
		}
		time.Sleep(retryPause)
	}
}

// backUp saves a snapshot even if it lacks files, and only then fails. Nothing tells it from a whole one afterwards.
func (m mover) backUp(now time.Time) error {
	entries, err := os.ReadDir(m.dir)
	if err != nil {
		m.say("ls: cannot open directory '%s': Permission denied", m.dir)
		return err
	}
	if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() != excluded }) {
		m.say("== Directory is empty skipping backup ===")
		return nil
	}
	times, err := m.openPatiently()
	if err != nil {
		return err
	}
	var unread []error
	if err := m.save(now, func(archive io.Writer) (err error) {
		unread, err = pack(m.dir, archive)
		return err
	}); err != nil {
		return err
	}
	for _, err := range unread {
		// restic runs in the folder, and names a file from there.
		m.say("error: %s", strings.Replace(err.Error(), m.dir+"/", "", 1))
	}
	m.say("snapshot %s saved", snapshotID(now))
	if len(unread) > 0 {
		return errPartial
	}
	expired, err := m.keep.expired(append([]time.Time{now.UTC()}, times...))
	for _, taken := range expired {
		err = errors.Join(err, m.forget(taken))
	}
	return err
}

// restore succeeds if no snapshot matches, and even creates a missing repository.
func (m mover) restore() error {
	times, err := m.openPatiently()
	if err != nil {
		return err
	}
	if m.asOf != "" {
		asOf, err := time.Parse(time.RFC3339, m.asOf)
		if err != nil {
			return err
		}
		times = slices.DeleteFunc(times, func(taken time.Time) bool { return taken.Unix() > asOf.Unix() })
	}
	if m.previous >= len(times) {
		m.say("No eligible snapshots found")
		return nil
	}
	taken := times[m.previous]
	m.say("restoring snapshot %s of [/data] at %s by @volsync to .", snapshotID(taken), taken)
	failures := 0
	err = m.load(taken, func(archive io.Reader) error {
		return unpack(archive, m.dir, func(name string, err error) {
			m.say("ignoring error for /%s: %v", name, err)
			failures++
		})
	})
	if err == nil && failures > 0 {
		return fmt.Errorf("there were %d errors", failures)
	}
	return err
}
