// Package codec turns values into message bodies and back, with Celery's
// serializers and compression methods.
package codec

import (
	"fmt"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/celery-headroom/headroom/protocol/pickle"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Serializer is one of Celery's serializers. The zero value is JSON.
type Serializer uint8

// The serializers.
const (
	JSON Serializer = iota
	Pickle
	Msgpack
)

var serializers = [...]struct{ name, contentType, contentEncoding string }{
	JSON:    {"json", "application/json", "utf-8"},
	Pickle:  {"pickle", "application/x-python-serialize", "binary"},
	Msgpack: {"msgpack", "application/x-msgpack", "binary"},
}

// Options say how values are written.
type Options struct {
	// Legacy writes JSON as Celery 5.2 does: times, UUIDs and decimals are
	// strings, and bytes are refused.
	Legacy bool
	// NotLegacy names an entry of the outermost dict to which Legacy does not apply.
	NotLegacy string
	// SortKeys writes Go maps in the order of their keys, so that equal values
	// give equal bytes.
	SortKeys bool
}

// ParseSerializer returns the serializer with Celery's name. "" is JSON.
func ParseSerializer(name string) (Serializer, error) {
	cleaned := clean(name)
	for s, known := range serializers {
		if cleaned == known.name || cleaned == "" {
			return Serializer(s), nil
		}
	}
	return JSON, fmt.Errorf("unknown serializer %.60q: use json, pickle or msgpack", name)
}

// ForContentType returns the serializer that reads a message's content type.
func ForContentType(contentType string) (Serializer, error) {
	mediaType, _, _ := strings.Cut(contentType, ";")
	for s, known := range serializers {
		if clean(mediaType) == known.contentType {
			return Serializer(s), nil
		}
	}
	return JSON, fmt.Errorf("the content type %.60q is not that of json, pickle or msgpack", contentType)
}

func clean(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// String returns Celery's name for s.
func (s Serializer) String() string { return serializers[s].name }

// ContentType returns the content_type property of a message in s.
func (s Serializer) ContentType() string { return serializers[s].contentType }

// ContentEncoding returns the content_encoding property of a message in s.
func (s Serializer) ContentEncoding() string { return serializers[s].contentEncoding }

// Append appends v. An error is a *pyvalue.Error, and comes with a nil slice.
func (s Serializer) Append(dst []byte, v any, o Options) ([]byte, error) {
	switch s {
	case Pickle:
		return pickle.Append(dst, v)
	case Msgpack:
		w := newMsgpackWriter(dst, o)
		return w.finish(w.walker.Value(v))
	}
	w := newJSONWriter(dst, o)
	dst, err := w.finish(w.walker.Value(v))
	return trimComma(dst), err
}

// AppendArguments starts the body [args, kwargs, embed]. Nil args and kwargs
// are written as empty ones.
func (s Serializer) AppendArguments(dst []byte, args []any, kwargs map[string]any, o Options) ([]byte, error) {
	switch s {
	case Pickle:
		return pickle.AppendArguments(dst, args, kwargs, o.SortKeys)
	case Msgpack:
		w := newMsgpackWriter(msgp.AppendArrayHeader(dst, 3), o)
		return w.finish(walkArguments(&w.walker, args, kwargs))
	}
	w := newJSONWriter(append(dst, '['), o)
	return w.finish(walkArguments(&w.walker, args, kwargs))
}

func walkArguments(w *pyvalue.Walker, args []any, kwargs map[string]any) error {
	if err := w.Args(args); err != nil {
		return err
	}
	return w.Named("kwargs", kwargs)
}

// AppendEmbed ends the body that AppendArguments started. A nil embed stands
// for that of a task with no callbacks, errbacks, chain or chord.
func (s Serializer) AppendEmbed(dst []byte, embed map[string]any, o Options) ([]byte, error) {
	if embed == nil {
		return append(dst, emptyEmbeds[s]...), nil
	}
	return s.appendEmbed(dst, embed, o)
}

var emptyEmbeds = func() (encoded [len(serializers)][]byte) {
	embed := map[string]any{"callbacks": nil, "errbacks": nil, "chain": nil, "chord": nil}
	for s := range encoded {
		encoded[s], _ = Serializer(s).appendEmbed(nil, embed, Options{SortKeys: true})
	}
	return encoded
}()

func (s Serializer) appendEmbed(dst []byte, embed map[string]any, o Options) ([]byte, error) {
	switch s {
	case Pickle:
		return pickle.AppendEmbed(dst, embed, o.SortKeys)
	case Msgpack:
		w := newMsgpackWriter(dst, o)
		return w.finish(w.walker.Named("embed", embed))
	}
	w := newJSONWriter(dst, o)
	dst, err := w.finish(w.walker.Named("embed", embed))
	if err != nil {
		return nil, err
	}
	return append(trimComma(dst), ']'), nil
}

// Decode reads data into the types that [pyvalue.Plain] returns. The result
// shares nothing with data. No code is run, whatever the serializer.
func (s Serializer) Decode(data []byte) (any, error) {
	if len(data) > pyvalue.MaxSize {
		return nil, fmt.Errorf("%w: %d bytes of %s, and the limit is 1 GiB", pyvalue.ErrTooLarge, len(data), s)
	}
	switch s {
	case Pickle:
		return pickle.Unmarshal(data)
	case Msgpack:
		return decodeMsgpack(data)
	}
	return decodeJSON(data)
}

func errOnlyPickle(module, class string) error {
	return fmt.Errorf("only the pickle serializer or celery.Pickle can carry an instance of %s.%s", module, class)
}
