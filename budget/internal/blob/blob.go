// Package blob holds what the stores share: the rules for keys, times and
// URLs, and the merging of concurrent writes.
package blob

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Attempts bounds the steps that are repeated when another process gets in
// between. It is never reached in earnest.
const Attempts = 100

// ErrContended ends the last of the Attempts.
var ErrContended = errors.New("the blob keeps changing")

const (
	lastSecond = 253402300799 // of the year 9999
	timeDigits = 12
)

var escape = regexp.MustCompile(`(%[0-9A-Fa-f]{2})+`)

func isHex(s string, n int) bool { return len(s) == n && strings.Trim(s, "0123456789abcdef") == "" }

// IsKey reports whether s has the form of a key.
func IsKey(s string) bool { return isHex(s, 64) }

// CheckKey refuses a key that could leave a store's directory or prefix.
func CheckKey(key string) error {
	if !IsKey(key) {
		return fmt.Errorf("the blob key %.80q is not 64 lower-case hex digits", key)
	}
	return nil
}

// Seconds rounds t up to Unix seconds that TimeName can spell.
func Seconds(t time.Time) int64 {
	return min(max(t.Add(time.Second-1).Unix(), 0), lastSecond)
}

// TimeName appends Unix seconds to prefix, so that names sort by time.
func TimeName(prefix string, seconds int64) string {
	return fmt.Sprintf("%s%0*d", prefix, timeDigits, seconds)
}

// ParseTimeName undoes TimeName.
func ParseTimeName(prefix, name string) (seconds int64, ok bool) {
	digits, ok := strings.CutPrefix(name, prefix)
	n, err := strconv.ParseUint(digits, 10, 63)
	return int64(n), ok && err == nil && len(digits) == timeDigits
}

// CutScheme returns what follows scheme:// in a URL. Its errors quote nothing,
// as a mistaken URL may hold a password.
func CutScheme(rawURL, scheme string) (string, error) {
	rawURL = strings.Trim(rawURL, " \t\r\n\ufeff")
	found, rest, ok := strings.Cut(rawURL, "://")
	switch {
	case !ok || strings.ToLower(found) != scheme:
		return "", fmt.Errorf("bad store URL: it must start with %s://", scheme)
	case strings.ContainsFunc(rest, unicode.IsControl):
		return "", errors.New("bad store URL: it holds a line break or another control character")
	}
	return rest, nil
}

// Unescape leaves a stray % as it is, as the plug-in does.
func Unescape(s string) string {
	return escape.ReplaceAllStringFunc(s, func(codes string) string {
		text, _ := url.PathUnescape(codes) // the pattern admits only valid codes
		return text
	})
}

// NewID returns a name that no other process will choose.
func NewID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// CutID returns the result of NewID that follows prefix in name.
func CutID(name, prefix string) (id string, ok bool) {
	id, ok = strings.CutPrefix(name, prefix)
	return id, ok && isHex(id, 32)
}
