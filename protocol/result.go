package protocol

import (
	"errors"
	"fmt"
	"time"

	"github.com/celery-headroom/headroom/protocol/codec"
)

// Celery's built-in task states. A task may report any other name as well.
const (
	StatePending = "PENDING"
	StateStarted = "STARTED"
	StateRetry   = "RETRY"
	StateSuccess = "SUCCESS"
	StateFailure = "FAILURE"
	StateRevoked = "REVOKED"
)

// DefaultMaxResultSize is the size in bytes of the largest result that a
// ReplyReader takes by default.
const DefaultMaxResultSize = 128 << 20

// Reasons why a ReplyReader refuses its input.
var (
	ErrResultTooLarge  = errors.New("result is too large")
	ErrMalformedResult = errors.New("result cannot be decoded")
	ErrPickleRefused   = errors.New("the worker answered in pickle, which is read only with Results.AcceptPickle")
)

// ReplyReader decodes what workers send back: task states and the answers to
// control commands. The zero value reads JSON and msgpack.
type ReplyReader struct {
	// AcceptPickle lets pickles be read. Reading one runs no code.
	AcceptPickle bool
	// MaxSize is the largest input in bytes; zero means DefaultMaxResultSize.
	MaxSize int
}

// CheckSize refuses a size over the limit, so that it need not be fetched.
func (r ReplyReader) CheckSize(size int64) error {
	limit := int64(r.MaxSize)
	if limit == 0 {
		limit = DefaultMaxResultSize
	}
	if size > limit {
		return fmt.Errorf("%w: %d bytes, and Results.MaxSize is %d", ErrResultTooLarge, size, limit)
	}
	return nil
}

// dict decodes a reply. Redis keeps no content type, but every reply is a dict
// with at least one key, and the first byte of that differs in each format.
func (r ReplyReader) dict(data []byte) (map[string]any, error) {
	if err := r.CheckSize(int64(len(data))); err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%w: it is empty", ErrMalformedResult)
	}
	var serializer codec.Serializer
	switch first := data[0]; {
	case first == '{':
		serializer = codec.JSON
	case first > 0x80 && first <= 0x8f, first == 0xde, first == 0xdf:
		serializer = codec.Msgpack
	case first == 0x80 && r.AcceptPickle:
		serializer = codec.Pickle
	case first == 0x80:
		return nil, ErrPickleRefused
	default:
		return nil, fmt.Errorf("%w: it starts with %.20q, which is no dict in JSON, msgpack or pickle", ErrMalformedResult, data)
	}
	tree, err := serializer.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformedResult, err)
	}
	dict, ok := tree.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%w: it is not a dict with string keys", ErrMalformedResult)
	}
	return dict, nil
}

// TaskState is a worker's record of a task.
type TaskState struct {
	// Status is StateSuccess, another built-in state, or a custom one.
	Status string
	// Result is the return value, the exception or the metadata of the state.
	Result any
	// Fields is the whole record, with what result_extended adds.
	Fields map[string]any
}

// TaskState decodes a record from the Redis backend or from rpc://.
func (r ReplyReader) TaskState(data []byte) (TaskState, error) {
	fields, err := r.dict(data)
	if err != nil {
		return TaskState{}, err
	}
	status, _ := fields["status"].(string)
	if status == "" {
		return TaskState{}, fmt.Errorf("%w: it has no status", ErrMalformedResult)
	}
	return TaskState{Status: status, Result: fields["result"], Fields: fields}, nil
}

// IsFinal reports whether status is one that a task ends in.
func IsFinal(status string) bool {
	return status == StateSuccess || status == StateFailure || status == StateRevoked
}

// Traceback returns the Python traceback, or "" if there is none.
func (s TaskState) Traceback() string {
	traceback, _ := s.Fields["traceback"].(string)
	return traceback
}

// DoneAt returns when the task ended, or the zero time if that is not recorded.
func (s TaskState) DoneAt() time.Time {
	text, _ := s.Fields["date_done"].(string)
	// Celery 5.2 writes UTC with no offset.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if done, err := time.Parse(layout, text); err == nil {
			return done
		}
	}
	return time.Time{}
}
