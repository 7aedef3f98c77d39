// Package pyvalue decides what a Go value is in Python, and the reverse.
//
// A [Walker] holds the mapping and feeds it to a [Writer], of which there is one
// for each format. [Assign] stores a decoded value in a Go variable. The types
// here stand for the Python values that Go has no type for.
package pyvalue

import (
	"fmt"
	"regexp"
	"time"
)

const (
	// MaxDepth is how many lists and dicts may nest in a value that is sent.
	// Python gives up at about 490 when it pickles or copies one.
	MaxDepth = 200
	// MaxReadDepth is how many lists and dicts may nest in a value that is read.
	MaxReadDepth = 1000
	// MaxSize bounds a value, sent or read. Text and bytes count their length, and
	// a container what ContainerSize returns. A shared part counts each time.
	MaxSize = 1 << 30
)

// ContainerSize is what a list or dict of n items counts towards MaxSize, apart
// from the items' own content. It is about the memory that it takes.
func ContainerSize(n int) int { return 256 + itemSize*min(n, MaxSize/itemSize) }

const itemSize = 16

// Valuer is a type that chooses what it is in Python.
type Valuer interface {
	// PythonValue returns the value to send in the receiver's place.
	PythonValue() (any, error)
}

// Decimal is a decimal.Decimal, given as text: "1.10", "2E+3" or "NaN".
type Decimal string

// Python's own limit on an exponent is 18 digits.
var decimalSyntax = regexp.MustCompile(`^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d{1,17})?|(?i:inf|infinity|nan\d*)|[sS](?i:nan)\d*)$`)

func (d Decimal) check() error {
	if !decimalSyntax.MatchString(string(d)) {
		return fmt.Errorf("%.40q is not a decimal number", string(d))
	}
	return nil
}

// Date is a datetime.date.
type Date struct {
	Year  int
	Month time.Month
	Day   int
}

// DateOf returns the day on which t falls in its own location.
func DateOf(t time.Time) Date {
	year, month, day := t.Date()
	return Date{year, month, day}
}

// String returns the date as 2006-01-02.
func (d Date) String() string { return fmt.Sprintf("%04d-%02d-%02d", d.Year, d.Month, d.Day) }

// MarshalText returns what String does.
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), d.check() }

// UnmarshalText reads a date written as 2006-01-02.
func (d *Date) UnmarshalText(text []byte) error {
	t, err := time.Parse(time.DateOnly, string(text))
	*d = DateOf(t)
	return err
}

func (d Date) midnight() time.Time { return time.Date(d.Year, d.Month, d.Day, 0, 0, 0, 0, time.UTC) }

func (d Date) check() error {
	if d.Year < 1 || d.Year > 9999 || DateOf(d.midnight()) != d {
		return fmt.Errorf("%s is not a date in the years 1 to 9999", d)
	}
	return nil
}

// Tuple is a tuple in pickle. JSON and msgpack have only lists.
type Tuple []any

// Dict is a dict that keeps its order, and whose keys need not be strings.
type Dict []Item

// Item is an entry of a Dict.
type Item struct{ Key, Value any }

// Object is an instance of a Python class. Only pickle can carry it.
type Object struct {
	// Module and Class name the class, as in "from Module import Class".
	Module, Class string
	// Args are passed to the class. If Args is nil, the instance is made without
	// calling __init__, as pickle makes an ordinary one.
	Args []any
	// State, unless nil, goes to __setstate__ or else into __dict__.
	State any
}

// dottedName matches a name such as "app.models" or "Outer.Inner".
var dottedName = regexp.MustCompile(`^[\pL\pN\pM_-]+(\.[\pL\pN\pM_-]+)*$`)

func (o Object) check() error {
	if !dottedName.MatchString(o.Module) || !dottedName.MatchString(o.Class) {
		return fmt.Errorf("Module %.80q and Class %.80q do not name a Python class", o.Module, o.Class)
	}
	return nil
}
