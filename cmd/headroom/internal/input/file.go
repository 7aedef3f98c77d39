// Package input reads what users give the command: files, JSON values, a task's
// options and JSON Lines records.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/celery-headroom/headroom/protocol/pickle"
)

const (
	// MaxText is the most bytes in a JSON file or in one line of JSON Lines.
	MaxText = 64 << 20
	// MaxBytes is the most bytes in a header's file.
	MaxBytes = 512 << 20
)

// Files opens the files that flags name. The name "-" is standard input.
type Files struct {
	Stdin     io.Reader
	stdinUsed bool
}

// Open returns a file, and its size or 0 if that is not known.
func (f *Files) Open(name string) (io.ReadCloser, int64, error) {
	if name == "-" {
		if f.stdinUsed {
			return nil, 0, errors.New("another flag reads standard input already")
		}
		f.stdinUsed = true
		return io.NopCloser(f.Stdin), 0, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, info.Size(), nil
	}
	return file, 0, nil
}

// asText yields UTF-8 from a file that has a byte order mark, or is UTF-8 already.
func asText(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

func (f *Files) read(name string, limit int64, decode func(io.Reader) io.Reader) ([]byte, error) {
	file, size, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data []byte
	if size <= limit {
		data, err = io.ReadAll(io.LimitReader(decode(file), limit+1))
	}
	if max(size, int64(len(data))) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, limit>>20)
	}
	return data, err
}

// Bytes returns a file as it is.
func (f *Files) Bytes(name string) ([]byte, error) {
	return f.read(name, MaxBytes, func(r io.Reader) io.Reader { return r })
}

// Pickle is Bytes for a file that must be a pickle.
func (f *Files) Pickle(name string) ([]byte, error) {
	data, err := f.Bytes(name)
	if err != nil || LooksPickled(data) {
		return data, err
	}
	if _, err := pickle.Unmarshal(data); err != nil {
		return nil, fmt.Errorf("%s is not a whole pickle (%w); --header-file sends any bytes", name, err)
	}
	return data, nil
}

// LooksPickled reports whether data begins and ends as a pickle of protocol 2 or
// later. Such a one is not read before it is sent: Python loads more than Go can.
func LooksPickled(data []byte) bool {
	const proto, stop = 0x80, '.'
	return len(data) > 3 && data[0] == proto && data[len(data)-1] == stop
}

// JSON returns the value of a flag that holds JSON, or @FILE.
func (f *Files) JSON(flag string) (any, error) {
	name, isFile := strings.CutPrefix(flag, "@")
	if !isFile {
		return parseJSON([]byte(flag))
	}
	data, err := f.read(name, MaxText, asText)
	if err != nil {
		return nil, err
	}
	v, err := parseJSON(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}
