package budget

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// traits are the things in a header value that some way of travel would change.
type traits uint8

const (
	// oddNumber is NaN, an infinity, or an integer that Python reads wrongly from a table.
	oddNumber traits = 1 << iota
	// binary is any bytes, which Celery 5.2 cannot write as JSON.
	binary
	// textLikeBytes are bytes that are valid UTF-8. Python writes bytes to a
	// table as text, so they would come back as a str.
	textLikeBytes
)

// hugeInt is an integer past 64 bits. It has a size, though it never stays in a table.
type hugeInt struct{ value *big.Int }

func (h hugeInt) BitLen() int               { return h.value.BitLen() }
func (h hugeInt) PythonValue() (any, error) { return h.value, nil }

// header is a user's header in the form that Python reads back unchanged.
type header struct {
	spill.Header
	traits traits
	// stored is set once the header is chosen for the store.
	stored bool
}

// cost is what the header takes in a table.
func (h *header) cost() int { return keySize(h.Name) + h.Size }

func newHeader(name string, value any) (header, error) {
	h := header{Header: spill.Header{Name: name}}
	if err := checkHeaderName(name); err != nil {
		return h, err
	}
	var err error
	if h.Value, err = h.traits.normalise(value); err == nil {
		h.Size, err = fieldSize(h.Value, 0)
	}
	if err == nil && routesMessage(name) {
		err = checkRoutingKeys(h.Value)
	}
	if err != nil {
		return h, pyvalue.Within(fmt.Sprintf("headers[%q]", name), err)
	}
	return h, nil
}

func checkHeaderName(name string) error {
	if owner := protocol.HeaderOwner(name); owner != "" {
		return fmt.Errorf("the header name %q is reserved by %s; choose another", name, owner)
	}
	return protocol.CheckName("header name", name)
}

func routesMessage(name string) bool { return name == "CC" || name == "BCC" }

func checkRoutingKeys(value any) error {
	errNotKeys := errors.New("the broker routes on this header, so it must be a list of strings")
	keys, ok := value.([]any)
	if !ok {
		return errNotKeys
	}
	for _, item := range keys {
		key, ok := item.(string)
		if !ok {
			return errNotKeys
		}
		if err := protocol.CheckName("routing key", key); err != nil {
			return err
		}
	}
	return nil
}

// normalise returns value in the types that amqp091-go and Python agree on,
// and notes its traits. It leaves value itself alone.
func (t *traits) normalise(value any) (any, error) {
	switch v := value.(type) {
	case nil, bool, int32:
		return value, nil
	case int64, float64:
		return t.fromPlain(value)
	case int:
		return t.integer(int64(v)), nil
	case string:
		if utf8.ValidString(v) {
			return value, nil
		}
	case []byte:
		if v != nil {
			return t.fromPlain(value)
		}
	}
	plain, err := pyvalue.Plain(value)
	if err != nil {
		return nil, err
	}
	return t.fromPlain(plain)
}

// fromPlain converts a tree made by pyvalue.Plain, in place.
func (t *traits) fromPlain(value any) (_ any, err error) {
	switch v := value.(type) {
	case int64:
		return t.integer(v), nil
	case *big.Int:
		*t |= oddNumber
		return hugeInt{v}, nil
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			*t |= oddNumber
		}
	case []byte:
		*t |= binary
		if utf8.Valid(v) {
			*t |= textLikeBytes
		}
	case time.Time:
		return protocol.FormatTime(v), nil
	case pyvalue.Date:
		return fmt.Sprintf("%04d-%02d-%02d", v.Year, v.Month, v.Day), nil
	case uuid.UUID:
		return v.String(), nil
	case pyvalue.Decimal:
		return string(v), nil
	case pyvalue.Object:
		return nil, fmt.Errorf("a header holds an instance of %s.%s only inside celery.Pickle", v.Module, v.Class)
	case []any:
		for i := range v {
			if v[i], err = t.fromPlain(v[i]); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		return t.table(v)
	case pyvalue.Dict:
		return nil, errors.New("the keys of a map in a header must be strings; celery.Pickle takes any map")
	}
	return value, nil
}

func (t *traits) integer(n int64) any {
	switch {
	case n < math.MinInt32:
		*t |= oddNumber
	case n <= math.MaxInt32:
		return int32(n)
	}
	return n
}

func (t *traits) table(dict map[string]any) (_ any, err error) {
	for key, value := range dict {
		if err = protocol.CheckName("key", key); err != nil {
			return nil, err
		}
		if dict[key], err = t.fromPlain(value); err != nil {
			return nil, err
		}
	}
	return amqp.Table(dict), nil
}
