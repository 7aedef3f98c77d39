package protocol

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
)

// MaxNameSize is the most bytes in a task name, id, queue name, routing key or
// header key: the length of an AMQP short string.
const MaxNameSize = 255

// Validate checks the name and the options of one task call. Its arguments are
// checked as they are serialized, and its headers as they are fitted.
func (s *Signature) Validate() error {
	if strings.TrimSpace(s.Task) == "" {
		return errors.New("the task name is empty")
	}
	if err := CheckName("task name", s.Task); err != nil {
		return err
	}
	for _, option := range s.texts() {
		if err := CheckName(option.keyword, *option.text); err != nil {
			return err
		}
	}
	switch {
	case !utf8.ValidString(s.ArgsRepr):
		return errors.New("argsrepr is not valid UTF-8")
	case !utf8.ValidString(s.KwargsRepr):
		return errors.New("kwargsrepr is not valid UTF-8")
	case s.Priority != nil && (*s.Priority < 0 || *s.Priority > math.MaxUint8):
		return fmt.Errorf("priority is %d; it must be from 0 to 255", *s.Priority)
	case s.TimeLimit < 0:
		return fmt.Errorf("the time limit is negative: %s", s.TimeLimit)
	case s.SoftTimeLimit < 0:
		return fmt.Errorf("the soft time limit is negative: %s", s.SoftTimeLimit)
	case s.TimeLimit != 0 && s.SoftTimeLimit > s.TimeLimit:
		return fmt.Errorf("the soft time limit (%s) is above the time limit (%s)", s.SoftTimeLimit, s.TimeLimit)
	case s.Countdown != 0 && !s.ETA.IsZero():
		return errors.New("both ETA and Countdown are set; choose one")
	case s.ExpiresIn != 0 && !s.Expires.IsZero():
		return errors.New("both Expires and ExpiresIn are set; choose one")
	}
	return errors.Join(checkYear("ETA", s.ETA), checkYear("Expires", s.Expires))
}

// CheckName refuses text that an AMQP short string cannot carry to Python.
// The error calls it what.
func CheckName(what, text string) error {
	switch {
	case text == "":
		return nil
	case len(text) > MaxNameSize:
		return fmt.Errorf("%s %.40q... has %d bytes; the limit is %d", what, text, len(text), MaxNameSize)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s %q is not valid UTF-8", what, text)
	}
	return nil
}

// checkYear keeps clear of the ends of Python's calendar, where a worker's
// change of time zone overflows.
func checkYear(what string, t time.Time) error {
	if t.IsZero() {
		return nil
	}
	if year := t.Year(); year < 2 || year > 9998 {
		return fmt.Errorf("%s is in the year %d; it must be from 2 to 9998", what, year)
	}
	return nil
}
