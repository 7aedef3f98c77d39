package pickle

import (
	"path"
	"sync"
	"time"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// foldBit marks the second of two equal clock times when summer time ends.
const foldBit = 0x80

func dateValue(o pyvalue.Object) (pyvalue.Date, bool) {
	packed, _ := argument[[]byte](o, 0)
	if len(packed) < 4 {
		return pyvalue.Date{}, false
	}
	return pyvalue.Date{Year: int(packed[0])<<8 | int(packed[1]), Month: time.Month(packed[2] &^ foldBit), Day: int(packed[3])}, true
}

// datetimeValue takes a naive datetime as UTC, as Celery does.
func datetimeValue(o pyvalue.Object) (time.Time, bool) {
	packed, _ := argument[[]byte](o, 0)
	if len(packed) != 10 {
		return time.Time{}, false
	}
	day, _ := dateValue(o)
	micros := int(packed[7])<<16 | int(packed[8])<<8 | int(packed[9])
	clock := time.Date(day.Year, day.Month, day.Day, int(packed[4]), int(packed[5]), int(packed[6]), 1000*micros, time.UTC)
	if len(o.Args) == 1 || o.Args[1] == nil {
		return clock, true
	}
	tzinfo, _ := argument[pyvalue.Object](o, 1)
	location := locationOf(tzinfo)
	if location == nil {
		return time.Time{}, false
	}
	return place(clock, location, packed[2]&foldBit != 0), true
}

// place returns the moment at which clocks in location show clock. Around a
// change of offset, Python takes the earlier offset unless fold is set.
func place(clock time.Time, location *time.Location, fold bool) time.Time {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(location).Zone()
		return time.Duration(seconds) * time.Second
	}
	preferred, other := offsetAt(clock.AddDate(0, 0, -1)), offsetAt(clock.AddDate(0, 0, 1))
	if fold {
		preferred, other = other, preferred
	}
	if offsetAt(clock.Add(-preferred)) != preferred && offsetAt(clock.Add(-other)) == other {
		preferred = other
	}
	return clock.Add(-preferred).In(location)
}

// locationOf reads a tzinfo of datetime, zoneinfo, pytz or dateutil, or returns nil.
func locationOf(tzinfo pyvalue.Object) *time.Location {
	var offset any
	switch (class{tzinfo.Module, tzinfo.Class}) {
	case class{"pytz", "_UTC"}, class{"dateutil.tz.tz", "tzutc"}:
		return time.UTC
	case class{"zoneinfo", "ZoneInfo._unpickle"}, class{"backports.zoneinfo", "ZoneInfo._unpickle"}:
		name, _ := argument[string](tzinfo, 0)
		return namedLocation(name)
	case class{"datetime", "timezone"}:
		offset, _ = argument[any](tzinfo, 0)
	case class{"dateutil.tz.tz", "tzoffset"}:
		state, _ := tzinfo.State.(map[string]any)
		offset = state["_offset"]
	case class{"pytz", "FixedOffset"}:
		minutes, _ := argument[int64](tzinfo, 0)
		offset = 60 * minutes
	case class{"pytz", "_p"}:
		if name, _ := argument[string](tzinfo, 0); len(tzinfo.Args) == 1 {
			return namedLocation(name)
		}
		offset, _ = argument[any](tzinfo, 1)
	}
	var ahead time.Duration
	switch {
	case offset == nil || pyvalue.Assign(&ahead, offset) != nil || ahead.Abs() >= 24*time.Hour:
		return nil
	case ahead == 0:
		return time.UTC
	}
	return time.FixedZone("", int(ahead/time.Second))
}

var locations sync.Map // only names that the time zone database has

func namedLocation(name string) *time.Location {
	if found, ok := locations.Load(name); ok {
		return found.(*time.Location)
	}
	if name == "Local" || len(name) > 64 || path.Clean(name) != name {
		return nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	locations.Store(name, location)
	return location
}
