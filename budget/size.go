package budget

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

const (
	// fixedSize is the class, weight, body size and property flags.
	fixedSize = 2 + 2 + 8 + 2
	// frameOverhead is what a frame adds to its payload.
	frameOverhead = 8
	// maxTableDepth only stops a table that contains itself.
	maxTableDepth = 10 * pyvalue.MaxDepth
)

var errTableTooDeep = fmt.Errorf("tables and arrays are nested more than %d deep, or contain themselves", maxTableDepth)

// Size returns the payload size of the header frame that amqp091-go writes for
// p. A broker accepts the frame if that is at most its frame_max minus 8.
//
// Size does not allocate. It returns an error where amqp091-go would fail: for
// a value of a type that it does not write, and for a key or a property of more
// than 255 bytes, over which it would close the connection.
func Size(p amqp.Publishing) (int, error) {
	size := fixedSize
	for i, text := range [...]string{
		p.ContentType, p.ContentEncoding, p.CorrelationId, p.ReplyTo,
		p.Expiration, p.MessageId, p.Type, p.UserId, p.AppId,
	} {
		if len(text) > protocol.MaxNameSize {
			return 0, protocol.CheckName(textProperties[i], text)
		}
		if text != "" {
			size += 1 + len(text)
		}
	}
	if p.DeliveryMode > 0 {
		size++
	}
	if p.Priority > 0 {
		size++
	}
	if !p.Timestamp.IsZero() {
		size += 8
	}
	if len(p.Headers) == 0 {
		return size, nil
	}
	table, err := tableSize(p.Headers, 0)
	if err != nil {
		return 0, err
	}
	return size + table, nil
}

var textProperties = [...]string{
	"ContentType", "ContentEncoding", "CorrelationId", "ReplyTo",
	"Expiration", "MessageId", "Type", "UserId", "AppId",
}

func tableSize(table amqp.Table, depth int) (int, error) {
	size := 4
	for key, value := range table {
		if len(key) > protocol.MaxNameSize {
			return 0, protocol.CheckName("header key", key)
		}
		field, err := fieldSize(value, depth)
		if err != nil {
			if depth == 0 {
				err = fmt.Errorf("header %q: %w", key, err)
			}
			return 0, err
		}
		size += keySize(key) + field
	}
	return size, nil
}

func keySize(key string) int { return 1 + len(key) }

// fieldSize counts a value with its type tag.
func fieldSize(value any, depth int) (int, error) {
	if depth > maxTableDepth {
		return 0, errTableTooDeep
	}
	switch v := value.(type) {
	case string:
		return 1 + 4 + len(v), nil
	case []byte:
		return 1 + 4 + len(v), nil
	case nil:
		return 1, nil
	case bool, int8, uint8:
		return 1 + 1, nil
	case int16, uint16:
		return 1 + 2, nil
	case int, int32, uint32, float32:
		return 1 + 4, nil
	case amqp.Decimal:
		return 1 + 1 + 4, nil
	case int64, float64, time.Time:
		return 1 + 8, nil
	case amqp.Table:
		size, err := tableSize(v, depth+1)
		return 1 + size, err
	case []any:
		size := 1 + 4
		for _, item := range v {
			field, err := fieldSize(item, depth+1)
			if err != nil {
				return 0, err
			}
			size += field
		}
		return size, nil
	case hugeInt:
		return 1 + 4 + v.BitLen()/8, nil
	}
	return 0, fmt.Errorf("amqp091-go does not write a %T", value)
}
