package pyvalue

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
)

func overflow(dst reflect.Value, v any) error {
	return fmt.Errorf("%s does not fit in a Go %s", describe(v), dst.Type())
}

// assignKnown stores v if dst's type has a Python form of its own.
func assignKnown(dst reflect.Value, v any) (done bool, err error) {
	var ok bool
	switch target := dst.Addr().Interface().(type) {
	case *time.Time:
		*target, ok, err = timeOf(v)
	case *Date:
		var t time.Time
		t, ok, err = timeOf(v)
		*target = DateOf(t)
	case *time.Duration:
		*target, ok, err = durationOf(v)
	case *big.Int:
		var n *big.Int
		if n, ok = integerOf(v); ok {
			target.Set(n)
		}
	case *Decimal:
		var text string
		if text, ok = textOf(v); ok {
			*target = Decimal(text)
			err = target.check()
		}
	case *json.Number:
		var text string
		if text, ok = textOf(v); ok {
			*target = json.Number(text)
			_, err = parseNumber(text)
		}
	case *Dict:
		var items iter.Seq2[any, any]
		if items, ok = itemsOf(v); ok {
			*target = Dict{}
			for key, value := range items {
				*target = append(*target, Item{key, value})
			}
		}
	default:
		return false, nil
	}
	if !ok {
		err = mismatch(dst, v)
	}
	return true, err
}

func timeOf(v any) (_ time.Time, ok bool, _ error) {
	switch v := v.(type) {
	case time.Time:
		return v, true, nil
	case Date:
		return v.midnight(), true, nil
	case string:
		t, err := ParseTime(v)
		return t, true, err
	}
	return time.Time{}, false, nil
}

// durationOf reads a number of seconds or a datetime.timedelta.
func durationOf(v any) (_ time.Duration, ok bool, _ error) {
	var whole, fraction float64
	if delta, isObject := v.(Object); isObject {
		var parts [3]int64 // days, seconds, microseconds
		if delta.Module != "datetime" || delta.Class != "timedelta" || Assign(&parts, delta.Args) != nil {
			return 0, false, nil
		}
		whole, fraction = math.Modf(float64(parts[2]) / 1e6)
		whole += float64(parts[0])*24*60*60 + float64(parts[1])
	} else if seconds, isNumber := floatOf(v); isNumber {
		whole, fraction = math.Modf(seconds)
	} else {
		return 0, false, nil
	}
	if math.IsNaN(whole) || math.Abs(whole) >= math.MaxInt64/1e9-1 {
		return 0, true, fmt.Errorf("%g seconds do not fit in a Go time.Duration", whole)
	}
	return time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*1e9)), true, nil
}

// integerOf returns v if it is a whole number.
func integerOf(v any) (*big.Int, bool) {
	switch v := v.(type) {
	case int64:
		return big.NewInt(v), true
	case *big.Int:
		return v, true
	case float64:
		if v == math.Trunc(v) && !math.IsInf(v, 0) {
			n, _ := big.NewFloat(v).Int(nil)
			return n, true
		}
	case Decimal:
		// The range is checked first, because 1E+999999 is short to write and slow to expand.
		digits, _, _ := strings.Cut(strings.ToUpper(string(v)), "E")
		switch f, ok := floatOf(v); {
		case !ok || len(v) > maxReadDigits:
		case f == 0:
			return new(big.Int), strings.Trim(digits, "+-.0") == ""
		default:
			if exact, ok := new(big.Rat).SetString(string(v)); ok && exact.IsInt() {
				return exact.Num(), true
			}
		}
	}
	return nil, false
}

// floatOf returns the float64 nearest to v, if v is a number in its range.
func floatOf(v any) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case int64:
		return float64(v), true
	case *big.Int:
		f, _ := v.Float64()
		return f, !math.IsInf(f, 0)
	case Decimal:
		f, err := strconv.ParseFloat(string(v), 64)
		return f, err == nil
	}
	return 0, false
}

func assignScalar(dst reflect.Value, v any) error {
	switch {
	case dst.CanInt() || dst.CanUint():
		return assignInteger(dst, v)
	case dst.CanFloat():
		f, ok := floatOf(v)
		if !ok {
			return mismatch(dst, v)
		}
		if dst.Kind() == reflect.Float32 && math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0) {
			return overflow(dst, v)
		}
		dst.SetFloat(f)
		return nil
	case dst.Kind() == reflect.Bool:
		if b, ok := v.(bool); ok {
			dst.SetBool(b)
			return nil
		}
	case dst.Kind() == reflect.String:
		switch v := v.(type) {
		case string, Decimal, Date, time.Time, uuid.UUID:
			text, _ := textOf(v)
			dst.SetString(text)
			return nil
		case []byte:
			if utf8.Valid(v) {
				dst.SetString(string(v))
				return nil
			}
		}
	}
	return mismatch(dst, v)
}

func assignInteger(dst reflect.Value, v any) error {
	if n, ok := v.(int64); ok && dst.CanInt() && !dst.OverflowInt(n) {
		dst.SetInt(n)
		return nil
	}
	switch n, ok := integerOf(v); {
	case !ok:
		return mismatch(dst, v)
	case dst.CanInt() && n.IsInt64() && !dst.OverflowInt(n.Int64()):
		dst.SetInt(n.Int64())
	case dst.CanUint() && n.IsUint64() && !dst.OverflowUint(n.Uint64()):
		dst.SetUint(n.Uint64())
	default:
		return overflow(dst, v)
	}
	return nil
}
