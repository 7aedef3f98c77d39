package protocol

import (
	"maps"
	"time"

	"github.com/celery-headroom/headroom/protocol/codec"
)

// Kind is a signature's subtask_type.
type Kind string

// The kinds of signature that Celery knows.
const (
	KindTask  Kind = ""
	KindChain Kind = "chain"
	KindGroup Kind = "group"
	KindChord Kind = "chord"
)

// Signature is a call of a task, or a chain, group or chord of such calls.
type Signature struct {
	Kind Kind
	// Task is the task's name. A chain, group or chord needs none.
	Task   string
	Args   []any
	Kwargs map[string]any
	// Immutable keeps the previous step's result out of Args.
	Immutable bool
	// Tasks are the steps of a chain, first to last, or the members of a group
	// or of a chord's header.
	Tasks []*Signature
	// HeaderID is the group id of a chord's header.
	HeaderID string
	// Body is what a chord runs with its members' results.
	Body *Signature
	Options
}

// Options are the keywords of apply_async. A zero field is not sent.
type Options struct {
	ID       string
	RootID   string
	ParentID string
	ReplyTo  string
	// GroupIndex counts only where there is a GroupID.
	GroupID    string
	GroupIndex int

	Queue      string
	Exchange   string
	RoutingKey string
	Priority   *int
	Transient  bool

	// Countdown and ExpiresIn run from the moment when the task is published.
	ETA           time.Time
	Countdown     time.Duration
	Expires       time.Time
	ExpiresIn     time.Duration
	TimeLimit     time.Duration
	SoftTimeLimit time.Duration

	Shadow       string
	ArgsRepr     string
	KwargsRepr   string
	IgnoreResult *bool
	Serializer   codec.Serializer
	Compression  codec.Compression

	// Headers are the user's own.
	Headers map[string]any
	Followers
}

// Followers are the steps that a worker publishes when a task has ended.
type Followers struct {
	Link      []*Signature
	LinkError []*Signature
	// Chain holds the rest of a chain in reverse: the next step is last.
	Chain []*Signature
	Chord *Signature
}

// IsZero reports whether there are no followers.
func (f *Followers) IsZero() bool {
	return len(f.Link) == 0 && len(f.LinkError) == 0 && len(f.Chain) == 0 && f.Chord == nil
}

// Embed returns the third element of a message's body.
func (f *Followers) Embed() map[string]any {
	embed := map[string]any{
		"callbacks": listOrNil(f.Link),
		"errbacks":  listOrNil(f.LinkError),
		"chain":     listOrNil(f.Chain),
		"chord":     nil,
	}
	if f.Chord != nil {
		embed["chord"] = f.Chord
	}
	return embed
}

// MapSteps returns a copy of s in which each signature directly inside it is
// replaced by change's result.
func (s *Signature) MapSteps(change func(*Signature) (*Signature, error)) (*Signature, error) {
	out := *s
	var err error
	for _, list := range []*[]*Signature{&out.Tasks, &out.Link, &out.LinkError, &out.Chain} {
		steps := *list
		*list = nil
		for _, step := range steps {
			if step, err = change(step); err != nil {
				return nil, err
			}
			*list = append(*list, step)
		}
	}
	for _, step := range []**Signature{&out.Body, &out.Chord} {
		if *step != nil {
			if *step, err = change(*step); err != nil {
				return nil, err
			}
		}
	}
	return &out, nil
}

// PythonValue returns the dict that Celery makes of a signature.
func (s *Signature) PythonValue() (any, error) {
	dict := map[string]any{
		"task":         s.Task,
		"args":         append([]any{}, s.Args...),
		"kwargs":       s.keywords(),
		"options":      s.dict(),
		"subtask_type": nil,
		"immutable":    s.Immutable,
	}
	if s.Kind != KindTask {
		dict["subtask_type"] = string(s.Kind)
		if s.Task == "" {
			dict["task"] = "celery." + string(s.Kind)
		}
	}
	return dict, nil
}

func (s *Signature) keywords() map[string]any {
	switch s.Kind {
	case KindChain, KindGroup:
		return map[string]any{"tasks": list(s.Tasks)}
	case KindChord:
		header := &Signature{Kind: KindGroup, Tasks: s.Tasks, Options: Options{ID: s.HeaderID}}
		return map[string]any{"header": header, "body": s.Body, "kwargs": map[string]any{}}
	}
	if s.Kwargs == nil {
		return map[string]any{}
	}
	return s.Kwargs
}

// texts pairs each text option with its keyword.
func (o *Options) texts() [9]namedText {
	return [...]namedText{
		{"task_id", &o.ID}, {"root_id", &o.RootID}, {"parent_id", &o.ParentID},
		{"reply_to", &o.ReplyTo}, {"group_id", &o.GroupID}, {"shadow", &o.Shadow},
		{"queue", &o.Queue}, {"exchange", &o.Exchange}, {"routing_key", &o.RoutingKey},
	}
}

type namedText struct {
	keyword string
	text    *string
}

// durations pairs each option that counts seconds with its keyword.
func (o *Options) durations() map[string]*time.Duration {
	return map[string]*time.Duration{
		"countdown": &o.Countdown, "expires": &o.ExpiresIn,
		"time_limit": &o.TimeLimit, "soft_time_limit": &o.SoftTimeLimit,
	}
}

func (o *Options) dict() map[string]any {
	dict := map[string]any{}
	set := func(keyword string, wanted bool, value any) {
		if wanted {
			dict[keyword] = value
		}
	}
	for _, option := range o.texts() {
		if *option.text != "" {
			dict[option.keyword] = *option.text
		}
	}
	for keyword, d := range o.durations() {
		set(keyword, *d != 0, seconds(*d))
	}
	set("group_index", o.GroupID != "", o.GroupIndex)
	set("priority", o.Priority != nil, o.Priority)
	set("delivery_mode", o.Transient, 1)
	set("argsrepr", o.ArgsRepr != "", shorten(o.ArgsRepr, MaxReprSize))
	set("kwargsrepr", o.KwargsRepr != "", shorten(o.KwargsRepr, MaxReprSize))
	set("ignore_result", o.IgnoreResult != nil, o.IgnoreResult)
	set("serializer", o.Serializer != codec.JSON, o.Serializer.String())
	set("compression", o.Compression != codec.None, o.Compression.Header())
	set("link", len(o.Link) > 0, listOrNil(o.Link))
	set("link_error", len(o.LinkError) > 0, listOrNil(o.LinkError))
	set("chain", len(o.Chain) > 0, listOrNil(o.Chain))
	set("chord", o.Chord != nil, o.Chord)
	if !o.ETA.IsZero() {
		dict["eta"] = FormatTime(o.ETA)
	}

	headers := o.Headers
	if !o.Expires.IsZero() {
		// Celery 5.2 takes only seconds for the option, but lets any header be overridden.
		headers = map[string]any{"expires": FormatTime(o.Expires)}
		maps.Copy(headers, o.Headers)
	}
	set("headers", len(headers) > 0, headers)
	return dict
}

func list(steps []*Signature) []any {
	items := make([]any, len(steps))
	for i, step := range steps {
		items[i] = step
	}
	return items
}

func listOrNil(steps []*Signature) any {
	if len(steps) == 0 {
		return nil
	}
	return list(steps)
}
