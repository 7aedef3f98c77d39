package pyvalue

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// AppendTime appends t as Python's isoformat writes it: ISO 8601 with an
// offset, and six fraction digits or none.
func AppendTime(dst []byte, t time.Time) []byte {
	_, offset := t.Zone()
	// RFC 3339 in UTC is the one layout that package time writes quickly.
	dst = t.UTC().Add(time.Duration(offset)*time.Second).AppendFormat(dst, time.RFC3339)
	dst = dst[:len(dst)-len("Z")]
	if micros := t.Nanosecond() / 1000; micros != 0 {
		dst = appendTwoDigits(append(dst, '.'), micros/10000)
		dst = appendTwoDigits(appendTwoDigits(dst, micros/100), micros)
	}
	sign := byte('+')
	if offset < 0 {
		sign, offset = '-', -offset
	}
	dst = appendTwoDigits(append(dst, sign), offset/3600)
	dst = appendTwoDigits(append(dst, ':'), offset/60%60)
	if offset%60 != 0 {
		dst = appendTwoDigits(append(dst, ':'), offset%60)
	}
	return dst
}

func appendTwoDigits(dst []byte, n int) []byte {
	return append(dst, byte('0'+n/10%10), byte('0'+n%10))
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", time.DateOnly, "2006-01-02T15:04:05Z07:00:00",
	"2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04",
}

// ParseTime reads what isoformat or str makes of a datetime or a date. With no
// offset it is taken as UTC, as Celery takes it.
func ParseTime(text string) (time.Time, error) {
	iso := strings.Replace(text, " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, iso, time.UTC); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not an ISO 8601 time", text)
}

func checkTime(t time.Time) error {
	const day = 24 * 60 * 60
	if _, offset := t.Zone(); offset <= -day || offset >= day {
		return fmt.Errorf("the time's offset of %d seconds is a day or more", offset)
	}
	if year := t.Year(); year < 1 || year > 9999 {
		return fmt.Errorf("the time is in the year %d, and Python's run from 1 to 9999", year)
	}
	return nil
}

// AppendFloat appends f as Python's json module writes it, so that 2.0 stays a
// float. That includes NaN, Infinity and -Infinity.
func AppendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case size == 0 || size >= 1e-4 && size < 1e9:
		// Most floats that people send have few digits. Up to 15, digits that
		// read back as f are the only ones that do.
		if millionths := int64(size*1e6 + 0.5); float64(millionths)/1e6 == size {
			return appendMillionths(dst, math.Signbit(f), millionths)
		}
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	case size >= 1e9 && size < 1e16:
		if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); size == math.Trunc(size) {
			dst = append(dst, ".0"...)
		}
		return dst
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	return strconv.AppendFloat(dst, f, 'e', -1, 64)
}

func appendMillionths(dst []byte, negative bool, n int64) []byte {
	if negative {
		dst = append(dst, '-')
	}
	dst = append(strconv.AppendInt(dst, n/1e6, 10), '.')
	for fraction := uint32(n % 1e6); ; {
		dst = append(dst, byte('0'+fraction/1e5))
		if fraction = fraction % 1e5 * 10; fraction == 0 {
			return dst
		}
	}
}

// widen returns the float64 that prints as f does, so that 0.1 stays 0.1.
func widen(f float32) float64 {
	var buf [32]byte
	wide, _ := strconv.ParseFloat(string(strconv.AppendFloat(buf[:0], float64(f), 'e', -1, 32)), 64)
	return wide
}

// scaled is the method set of shopspring's Decimal, whose String drops trailing zeros.
type scaled interface {
	Coefficient() *big.Int
	Exponent() int32
}

func decimalOf(d scaled) Decimal {
	digits, negative := strings.CutPrefix(d.Coefficient().String(), "-")
	switch places := -int(d.Exponent()); {
	case places < 0 || places > len(digits)+5:
		digits = fmt.Sprintf("%sE%+d", digits, -places)
	case places >= len(digits):
		digits = "0." + strings.Repeat("0", places-len(digits)) + digits
	case places > 0:
		digits = digits[:len(digits)-places] + "." + digits[len(digits)-places:]
	}
	if negative {
		digits = "-" + digits
	}
	return Decimal(digits)
}

// textOf returns the text that stands for a plain scalar where only text can.
func textOf(v any) (string, bool) {
	switch v := v.(type) {
	case string:
		return v, true
	case Decimal:
		return string(v), true
	case bool:
		return strconv.FormatBool(v), true
	case int64:
		return strconv.FormatInt(v, 10), true
	case float64:
		return string(AppendFloat(nil, v)), true
	case time.Time:
		return string(AppendTime(nil, v)), true
	case fmt.Stringer: // *big.Int, Date, uuid.UUID
		return v.String(), true
	}
	return "", false
}

// AppendUUID appends id in its usual form, with dashes.
func AppendUUID(dst []byte, id uuid.UUID) []byte {
	for _, group := range [][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}
