package pyvalue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Reasons why a value is refused, for errors.Is.
var (
	ErrNotUTF8  = errors.New("the text is not valid UTF-8; send binary data as []byte")
	ErrCycle    = errors.New("the value contains itself (a cycle)")
	ErrTooDeep  = errors.New("the value is nested too deeply")
	ErrTooLarge = errors.New("the value is too large")
)

var (
	errSendDepth = fmt.Errorf("%w: the limit is %d levels, or it has a cycle", ErrTooDeep, MaxDepth)
	errReadDepth = fmt.Errorf("%w: the limit is %d levels", ErrTooDeep, MaxReadDepth)
	errReadSize  = fmt.Errorf("%w: reading it would take over 1 GiB", ErrTooLarge)
	errSendSize  = fmt.Errorf("%w: the limit is 1 GiB, and a shared part counts each time", ErrTooLarge)
)

// Error says which part of a value is at fault.
type Error struct {
	// Path leads to the part, as in [0].user.tags[3]. It is empty for the whole.
	Path string
	Err  error
}

// Error returns the path, without its middle if it is long, and the cause.
func (e *Error) Error() string {
	const shown = 80
	path := strings.TrimPrefix(e.Path, ".")
	if len(path) > 2*shown {
		path = strings.ToValidUTF8(path[:shown]+"…"+path[len(path)-shown:], "")
	}
	if path == "" {
		return e.Err.Error()
	}
	return path + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Within returns err as an *Error whose path starts with root, or nil if err is nil.
func Within(root string, err error) error {
	switch inner := err.(type) { //nolint:errorlint // a wrapped *Error has its path in its text already
	case nil:
		return nil
	case *Error:
		return &Error{Path: root + inner.Path, Err: inner.Err}
	}
	return &Error{Path: root, Err: err}
}

// signal is how the repr writer steers a walk. It is no fault, and gets no path.
type signal string

func (s signal) Error() string { return string(s) }

const (
	skip signal = "skip this container"
	stop signal = "stop the walk"
)

func is(err error, s signal) bool {
	got, ok := err.(signal) //nolint:errorlint // never wrapped
	return ok && got == s
}

func atIndex(i int, err error) error {
	if is(err, stop) {
		return err
	}
	return Within("["+strconv.Itoa(i)+"]", err)
}

func atKey(key any, err error) error {
	if name, ok := key.(string); ok {
		return atName(name, err)
	}
	if is(err, stop) {
		return err
	}
	return Within("["+string(AppendRepr(nil, key, 64))+"]", err)
}

func atName(name string, err error) error {
	if is(err, stop) {
		return err
	}
	odd := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, odd) {
		return Within(fmt.Sprintf("[%.64q]", name), err)
	}
	return Within("."+name, err)
}

// recovered, when deferred, turns a panic in a user's method into *err.
func recovered(method string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s panicked: %v", method, cause)
	}
}
