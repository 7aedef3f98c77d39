package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

const readBuffer = 256 << 10

var errLongLine = fmt.Errorf("the line is over the limit of %d MiB", MaxText>>20)

// Record is a line that is not blank.
type Record struct {
	// Line counts from 1, blank lines included.
	Line int
	// Size estimates the bytes of memory that the task holds.
	Size int
	Task celery.Task
	// Err is why the line makes no task.
	Err error
}

// Records reads tasks from JSON Lines.
type Records struct {
	base    celery.Task
	start   int
	reader  *bufio.Reader
	long    []byte
	line    int
	started bool
}

// NewRecords reads r from line start on. Each task is base with its record's fields.
func NewRecords(r io.Reader, base celery.Task, start int) *Records {
	text := asText(bufio.NewReaderSize(r, readBuffer))
	return &Records{base: base, start: start, reader: bufio.NewReaderSize(text, readBuffer)}
}

// Next reads the next record into record. Its error is io.EOF, or one that makes
// the rest of the file unreadable.
func (r *Records) Next(record *Record) error {
	for {
		line, err := r.readLine()
		if err != nil && !errors.Is(err, errLongLine) {
			return err
		}
		if r.line++; r.line < r.start {
			continue
		}
		// Files that were joined with cat each bring their byte order mark.
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		text := bytes.TrimSpace(line)
		if len(text) == 0 && err == nil {
			continue
		}
		*record = Record{Line: r.line, Size: len(line), Task: r.base, Err: err}
		if err == nil {
			record.Err = r.parse(bytes.TrimRight(line, "\r\n"), record)
		}
		// Some lines of an indented document could pass for records.
		if !r.started && record.Err != nil && len(text) > 0 && (text[0] == '[' || string(text) == "{") {
			return fmt.Errorf(`line %d: this is not JSON Lines, which has one object on each line, as in {"args": [1, 2]}; jq -c converts JSON to it`, r.line)
		}
		r.started = true
		return nil
	}
}

// readLine holds no more of a line than MaxText.
func (r *Records) readLine() ([]byte, error) {
	line, err := r.reader.ReadSlice('\n')
	size := len(line)
	if errors.Is(err, bufio.ErrBufferFull) {
		r.long = append(r.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = r.reader.ReadSlice('\n')
			if size += len(line); size <= MaxText {
				r.long = append(r.long, line...)
			}
		}
		line = r.long
	}
	switch {
	case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
		return nil, err
	case size > MaxText:
		return nil, errLongLine
	}
	return line, nil
}

func (r *Records) parse(line []byte, record *Record) error {
	const valueSize = 64
	record.Size += valueSize * (1 + bytes.Count(line, []byte(",")))
	v, err := parseJSON(line)
	switch {
	case err == nil:
		return setFields(&record.Task, v)
	case bytes.Contains(line, []byte("}\r{")):
		return errors.New("the lines end in a bare carriage return; save the file with LF or CRLF")
	}
	return err
}

func setFields(task *celery.Task, v any) error {
	fields, ok := v.(pyvalue.Dict)
	if !ok {
		return fmt.Errorf(`a record is an object, as in {"args": [1, 2]}, not %s`, kindOf(v))
	}
	// Options that belong together come from the record or from the flags, not both.
	for _, field := range fields {
		switch name := field.Key.(string); {
		case isUnset(field.Value):
		case name == "queue" || name == "exchange":
			task.Queue, task.Exchange, task.RoutingKey = "", "", ""
		case name == "eta" || name == "countdown":
			task.ETA, task.Countdown = time.Time{}, 0
		}
	}
	var seen uint64
	for _, field := range fields {
		name := field.Key.(string)
		i := slices.IndexFunc(Options, func(o Option) bool { return o.Name == name })
		switch {
		case i < 0:
			return fmt.Errorf("unknown field %.60q; a record has %s", name, optionNames())
		case seen&(1<<i) != 0:
			return fmt.Errorf("the field %q occurs twice", name)
		case !isUnset(field.Value):
			if err := Options[i].Set(task, field.Value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		seen |= 1 << i
	}
	if task.Name == "" {
		return errors.New(`no task is named; give the record a "task" field, or the command a NAME`)
	}
	return CheckRoute(task)
}

// isUnset knows the two ways in which exports write an empty cell.
func isUnset(v any) bool { return v == nil || v == "" }

func optionNames() string {
	names := make([]string, len(Options))
	for i, option := range Options {
		names[i] = option.Name
	}
	return strings.Join(names, ", ")
}
