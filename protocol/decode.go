package protocol

import (
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// maxExpandedBody bounds a compressed body; no broker takes a larger plain one.
const maxExpandedBody = 512 << 20

// Decode reads a version 2 message as a stock worker does. Headers gets what is
// not Celery's own, from the table and from the embed. Package spill has the
// decoder that also follows pointers and drops guards.
func Decode(published amqp.Publishing) (*Message, error) {
	plain, err := pyvalue.Plain(map[string]any(published.Headers))
	if err != nil {
		return nil, pyvalue.Within("headers", err)
	}
	table, _ := plain.(map[string]any)
	r := &reader{dict: table, failure: new(error)}
	m := &Message{Origin: take[string](r, "origin")}
	m.Task, m.ID = take[string](r, "task"), take[string](r, "id")
	m.RootID, m.ParentID = take[string](r, "root_id"), take[string](r, "parent_id")
	m.GroupID, m.Shadow = take[string](r, "group"), take[string](r, "shadow")
	m.Expires = r.time("expires")
	if limits := take[[]any](r, "timelimit"); len(limits) == 2 {
		pair := r.within(map[string]any{"hard": limits[0], "soft": limits[1]})
		m.TimeLimit, m.SoftTimeLimit = pair.duration("hard"), pair.duration("soft")
	}
	r.commonOptions(&m.Options)
	for _, name := range []string{"lang", "retries", "replaced_task_nesting", "stamps", "stamped_headers"} {
		delete(table, name)
	}
	if *r.failure != nil {
		return nil, fmt.Errorf("header %w", *r.failure)
	}
	if m.Task == "" || m.ID == "" {
		return nil, errors.New("not a Celery version 2 message: it lacks the task or the id header")
	}
	m.Headers = table
	m.ReplyTo, m.Transient = published.ReplyTo, published.DeliveryMode != amqp.Persistent
	if published.Priority != 0 {
		m.Priority = new(int(published.Priority))
	}
	if err := m.decodeBody(published); err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	return m, nil
}

func (m *Message) decodeBody(published amqp.Publishing) (err error) {
	if m.Serializer, err = codec.ForContentType(published.ContentType); err != nil {
		return err
	}
	data := published.Body
	if m.Compression != codec.None {
		if data, err = m.Compression.Expand(data, maxExpandedBody); err != nil {
			return err
		}
	}
	value, err := m.Serializer.Decode(data)
	if err != nil {
		return err
	}
	triple, _ := value.([]any)
	if len(triple) != 3 {
		return errors.New("it is not a list of args, kwargs and embed")
	}
	r := &reader{dict: map[string]any{"args": triple[0], "kwargs": triple[1], "embed": triple[2]}, failure: new(error)}
	m.Args, m.Kwargs = take[[]any](r, "args"), take[map[string]any](r, "kwargs")
	embed := r.nested("embed")
	m.Followers = embed.followers("callbacks", "errbacks")
	maps.Copy(m.Headers, embed.dict)
	return *r.failure
}

// reader takes entries out of a decoded dict. It keeps the first failure, so
// that its callers need not check each entry.
type reader struct {
	dict    map[string]any
	failure *error
}

func (r *reader) fail(key string, err error) {
	if err != nil && *r.failure == nil {
		*r.failure = fmt.Errorf("%s: %w", key, err)
	}
}

func (r *reader) within(dict map[string]any) *reader {
	// A pickle may refer to one dict many times.
	return &reader{maps.Clone(dict), r.failure}
}

func (r *reader) nested(key string) *reader { return r.within(take[map[string]any](r, key)) }

// take removes an entry; a missing or null one is the zero T.
func take[T any](r *reader, key string) T {
	value := r.dict[key]
	delete(r.dict, key)
	typed, ok := value.(T)
	if !ok && value != nil {
		r.fail(key, fmt.Errorf("got %T, want %T", value, typed))
	}
	return typed
}

func (r *reader) duration(key string) time.Duration {
	if _, whole := r.dict[key].(int64); whole {
		return time.Duration(take[int64](r, key)) * time.Second
	}
	return time.Duration(take[float64](r, key) * float64(time.Second)).Round(time.Microsecond)
}

func (r *reader) time(key string) time.Time {
	if _, parsed := r.dict[key].(time.Time); parsed {
		return take[time.Time](r, key)
	}
	var t time.Time
	if text := take[string](r, key); text != "" {
		r.fail(key, pyvalue.Assign(&t, text))
	}
	return t
}

// commonOptions takes what has the same name as a header and as an option.
func (r *reader) commonOptions(o *Options) {
	o.ETA, o.GroupIndex = r.time("eta"), int(take[int64](r, "group_index"))
	o.ArgsRepr, o.KwargsRepr = take[string](r, "argsrepr"), take[string](r, "kwargsrepr")
	if ignore, set := take[any](r, "ignore_result").(bool); set {
		o.IgnoreResult = &ignore
	}
	if name := take[string](r, "compression"); name != "" {
		var err error
		if o.Compression, err = codec.CompressionForHeader(name); err != nil {
			o.Compression, err = codec.ParseCompression(name)
		}
		r.fail("compression", err)
	}
}

func (r *reader) followers(link, linkError string) Followers {
	return Followers{
		Link: r.signatures(link), LinkError: r.signatures(linkError),
		Chain: r.signatures("chain"), Chord: r.signature("chord", take[any](r, "chord")),
	}
}

func (r *reader) signatures(key string) []*Signature {
	var steps []*Signature
	for _, item := range take[[]any](r, key) {
		if step := r.signature(key, item); step != nil {
			steps = append(steps, step)
		}
	}
	return steps
}

func (r *reader) signature(key string, value any) *Signature {
	if value == nil {
		return nil
	}
	r = r.within(map[string]any{key: value}).nested(key)
	s := &Signature{
		Kind: Kind(take[string](r, "subtask_type")), Task: take[string](r, "task"),
		Args: take[[]any](r, "args"), Immutable: take[bool](r, "immutable"),
	}
	r.nested("options").options(&s.Options)
	kwargs := r.nested("kwargs")
	switch s.Kind {
	case KindChain, KindGroup:
		s.Tasks = kwargs.signatures("tasks")
	case KindChord:
		s.Body = kwargs.signature("body", take[any](kwargs, "body"))
		if _, bare := kwargs.dict["header"].([]any); bare {
			s.Tasks = kwargs.signatures("header")
		} else if header := kwargs.signature("header", take[any](kwargs, "header")); header != nil {
			s.Tasks, s.HeaderID = header.Tasks, header.ID
		}
	default:
		s.Kwargs = kwargs.dict
	}
	return s
}

func (r *reader) options(o *Options) {
	for _, option := range o.texts() {
		*option.text = take[string](r, option.keyword)
	}
	for keyword, d := range o.durations() {
		*d = r.duration(keyword)
	}
	r.commonOptions(o)
	if priority, set := take[any](r, "priority").(int64); set {
		o.Priority = new(int(priority))
	}
	o.Transient = take[int64](r, "delivery_mode") == int64(amqp.Transient)
	var err error
	o.Serializer, err = codec.ParseSerializer(take[string](r, "serializer"))
	r.fail("serializer", err)
	headers := r.nested("headers")
	o.Expires, o.Headers = headers.time("expires"), headers.dict
	o.Followers = r.followers("link", "link_error")
}
