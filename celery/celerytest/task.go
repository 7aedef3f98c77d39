package celerytest

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pickle"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Task is a published task, decoded as a worker with the plug-in decodes it.
//
// The Signature has its Args, Kwargs, Headers (moved ones included), ID, Queue,
// ETA, other options and later steps. Its values are those that Python sees, as
// nil, bool, int64, float64, string, []byte, []any, map[string]any and the like.
type Task struct {
	Name string
	protocol.Signature
	// Publishing is the message as the broker would have got it.
	Publishing amqp.Publishing
}

// DecodeArgs stores the positional arguments in the values that out points to.
func (t Task) DecodeArgs(out ...any) error {
	if len(out) != len(t.Args) {
		return fmt.Errorf("task %s has %d positional arguments, not %d", t.Name, len(t.Args), len(out))
	}
	for i, arg := range t.Args {
		if err := pyvalue.Assign(out[i], arg); err != nil {
			return pyvalue.Within(fmt.Sprintf("args[%d]", i), err)
		}
	}
	return nil
}

// DecodeKwargs stores the keyword arguments in the struct or map that out
// points to, such as the argument type of a celery.Definition.
func (t Task) DecodeKwargs(out any) error { return pyvalue.Assign(out, t.Kwargs) }

// Unpickle stores the value of a header made by celery.Pickle in the value that
// out points to.
func (t Task) Unpickle(header string, out any) error {
	data, ok := t.Headers[header].([]byte)
	if !ok {
		return fmt.Errorf("header %q of task %s is a %T, not the bytes of a pickle", header, t.Name, t.Headers[header])
	}
	value, err := pickle.Unmarshal(data)
	if err != nil {
		return fmt.Errorf("header %q: %w", header, err)
	}
	return pyvalue.Assign(out, value)
}
