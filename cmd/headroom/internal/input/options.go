package input

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Option is an option of a task. It is a field of a record and, unless it has no
// Usage, a flag with dashes for its underscores.
type Option struct {
	Name  string
	Usage string
	// Set takes the text of a flag or the value of a field.
	Set func(task *celery.Task, value any) error
}

// Options lists them all.
var Options = []Option{
	{"task", "", setText(func(t *celery.Task) *string { return &t.Name })},
	{"args", "", func(t *celery.Task, v any) (err error) {
		t.Args, err = Array(v)
		return err
	}},
	{"kwargs", "", addEntries(func(t *celery.Task) *map[string]any { return &t.Kwargs })},
	{"headers", "", addEntries(func(t *celery.Task) *map[string]any { return &t.Headers })},
	{"queue", "send to this `QUEUE` (default \"celery\")", setText(func(t *celery.Task) *string { return &t.Queue })},
	{"id", "the task's `ID` (default a random UUID)", setText(func(t *celery.Task) *string { return &t.ID })},
	{"exchange", "send through this `EXCHANGE`", setText(func(t *celery.Task) *string { return &t.Exchange })},
	{"routing_key", "the `KEY` that the exchange routes by", setText(func(t *celery.Task) *string { return &t.RoutingKey })},
	{"priority", "priority `N`, from 0 to 255", setPriority},
	{"countdown", "run after `SECONDS`, or a duration such as 10m", func(t *celery.Task, v any) (err error) {
		t.Countdown, err = Duration(v)
		return err
	}},
	{"eta", "run at an ISO 8601 `TIME`; UTC if it has no offset", func(t *celery.Task, v any) (err error) {
		t.ETA, err = moment(v)
		return err
	}},
	{"expires", "revoke it at a `TIME`, or after so many seconds", setExpiry},
	{"time_limit", "kill the task after `SECONDS`", func(t *celery.Task, v any) (err error) {
		t.TimeLimit, err = Duration(v)
		return err
	}},
	{"soft_time_limit", "raise an exception in it after `SECONDS`", func(t *celery.Task, v any) (err error) {
		t.SoftTimeLimit, err = Duration(v)
		return err
	}},
	{"shadow", "the `NAME` that logs and monitors show", setText(func(t *celery.Task) *string { return &t.Shadow })},
	{"ignore_result", "", func(t *celery.Task, v any) error {
		ignore, ok := v.(bool)
		if t.IgnoreResult = &ignore; !ok {
			return fmt.Errorf("it must be true or false, not %s", kindOf(v))
		}
		return nil
	}},
}

func setText(field func(*celery.Task) *string) func(*celery.Task, any) error {
	return func(t *celery.Task, v any) error {
		text, ok := v.(string)
		if !ok {
			return fmt.Errorf("it must be a string, not %s", kindOf(v))
		}
		*field(t) = text
		return nil
	}
}

// addEntries leaves the task's present map alone, since all records share it.
func addEntries(field func(*celery.Task) *map[string]any) func(*celery.Task, any) error {
	return func(t *celery.Task, v any) error {
		entries, err := Object(v)
		if shared := *field(t); len(shared) > 0 {
			own := entries
			entries = maps.Clone(shared)
			maps.Copy(entries, own)
		}
		*field(t) = entries
		return err
	}
}

func number(v any) (float64, bool) {
	switch v := v.(type) {
	case int64:
		return float64(v), true
	case float64:
		return v, true
	case string:
		n, err := strconv.ParseFloat(strings.TrimSpace(v), 64)
		return n, err == nil
	}
	return 0, false
}

func setPriority(t *celery.Task, v any) error {
	n, ok := number(v)
	if !ok || n != math.Trunc(n) || n < 0 || n > math.MaxUint8 {
		return fmt.Errorf("%s is not a whole number from 0 to 255", shown(v))
	}
	t.Priority = new(int(n))
	return nil
}

// Duration reads a number of seconds, as Celery takes them, or a duration with units.
func Duration(v any) (time.Duration, error) {
	const year = 365 * 24 * 60 * 60
	if seconds, ok := number(v); ok {
		if math.Abs(seconds) <= 200*year {
			return time.Duration(math.Round(seconds * float64(time.Second))), nil
		}
		return 0, fmt.Errorf("%s is not a number of seconds within 200 years", shown(v))
	}
	text, _ := v.(string)
	d, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s is neither seconds nor a duration such as 90s or 1h30m", shown(v))
	}
	return d, nil
}

func moment(v any) (time.Time, error) {
	t, ok := v.(time.Time)
	if text, isText := v.(string); isText {
		var err error
		t, err = pyvalue.ParseTime(strings.ToUpper(strings.TrimSpace(text)))
		ok = err == nil
	}
	if !ok || t.IsZero() {
		return t, fmt.Errorf("%s is not an ISO 8601 time such as 2030-01-31T09:00:00+01:00", shown(v))
	}
	return t, nil
}

func setExpiry(t *celery.Task, v any) (err error) {
	t.Expires, t.ExpiresIn = time.Time{}, 0
	if t.ExpiresIn, err = Duration(v); err == nil {
		if t.ExpiresIn == 0 {
			t.ExpiresIn = time.Nanosecond // zero would mean never
		}
		return nil
	}
	if t.Expires, err = moment(v); err != nil {
		return errors.New(err.Error() + ", nor a number of seconds")
	}
	return nil
}

func shown(v any) []byte { return pyvalue.AppendRepr(nil, v, 60) }

// CheckRoute refuses a routing key that nothing would route by.
func CheckRoute(t *celery.Task) error {
	if t.RoutingKey != "" && t.Exchange == "" && t.RoutingKey != t.Queue {
		return errors.New("a routing key needs an exchange; to reach a queue, name the queue alone")
	}
	return nil
}
