package redislink

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/internal/transport"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// deliveryTag must differ between any two envelopes, even of one task: workers
// file what they have not acknowledged under it.
type deliveryTag struct {
	session string
	count   uint64
}

// appendEnvelope appends m as kombu's JSON. After an error, dst is as it was.
func appendEnvelope(dst []byte, m *transport.Message, tag deliveryTag) ([]byte, error) {
	p := &m.Publishing
	buf := codec.AppendBase64(append(dst, `{"body":"`...), p.Body)
	buf, err := codec.JSON.Append(append(buf, `","headers":`...), map[string]any(p.Headers), codec.Options{})
	if err != nil {
		return dst, fmt.Errorf("headers travel as JSON on Redis: %w", err)
	}
	text := func(before, value string) {
		var invalid error
		buf, invalid = jsontext.AppendQuote(append(buf, before...), value)
		err = cmp.Or(err, invalid)
	}
	number := func(before string, value uint64) { buf = strconv.AppendUint(append(buf, before...), value, 10) }

	text(`,"content-type":`, p.ContentType)
	text(`,"content-encoding":`, p.ContentEncoding)
	text(`,"properties":{"delivery_info":{"exchange":`, m.Exchange)
	text(`,"routing_key":`, m.RoutingKey)
	number(`},"delivery_mode":`, uint64(p.DeliveryMode))
	number(`,"priority":`, uint64(p.Priority))
	if p.CorrelationId != "" {
		text(`,"correlation_id":`, p.CorrelationId)
	}
	if p.ReplyTo != "" {
		text(`,"reply_to":`, p.ReplyTo)
	}
	if p.Expiration != "" {
		text(`,"expiration":`, p.Expiration)
	}
	buf = append(buf, `,"body_encoding":"base64","delivery_tag":"`...)
	number(tag.session, tag.count)
	if err != nil {
		return dst, fmt.Errorf("a property of the message: %w", err)
	}
	return append(buf, `"}}`...), nil
}

// readEnvelope returns the parts of a reply that its readers use.
func readEnvelope(data []byte) (amqp.Delivery, error) {
	value, err := codec.JSON.Decode(data)
	if err != nil {
		return amqp.Delivery{}, err
	}
	envelope, _ := value.(map[string]any)
	properties, _ := envelope["properties"].(map[string]any)
	body, ok := envelope["body"].(string)
	if !ok {
		return amqp.Delivery{}, errors.New("it is not a message with a body")
	}
	var d amqp.Delivery
	d.Headers, _ = envelope["headers"].(map[string]any)
	d.ContentType, _ = envelope["content-type"].(string)
	d.ContentEncoding, _ = envelope["content-encoding"].(string)
	d.CorrelationId, _ = properties["correlation_id"].(string)
	if properties["body_encoding"] == "base64" {
		d.Body, err = base64.StdEncoding.DecodeString(body)
	} else {
		d.Body = []byte(body)
	}
	return d, err
}
