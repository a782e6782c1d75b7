package retention

import "time"

// period names an hour, a day, a week, a month or a year of a zone's calendar. It is compared only with one of its own length.
type period struct {
	year, part, hour int
	// offset tells apart the two hours that have one name when the clocks go back.
	offset int
}

func hourOf(t time.Time) period {
	_, offset := t.Zone()
	return period{year: t.Year(), part: t.YearDay(), hour: t.Hour(), offset: offset}
}

func dayOf(t time.Time) period {
	return period{year: t.Year(), part: t.YearDay()}
}

// weekOf follows ISO 8601, so the week that has New Year in it is one week.
func weekOf(t time.Time) period {
	year, week := t.ISOWeek()
	return period{year: year, part: week}
}

func monthOf(t time.Time) period {
	return period{year: t.Year(), part: int(t.Month())}
}

func yearOf(t time.Time) period {
	return period{year: t.Year()}
}
