package protocol

import "github.com/celery-headroom/headroom/protocol/pickle"

// Pickled is a value that reaches Python as the bytes of its pickle.
type Pickled struct {
	data []byte
	err  error
}

// Pickle pickles v at once, so that many tasks can share the result. If v
// cannot be pickled, the error comes from the send that uses it.
func Pickle(v any) Pickled {
	data, err := pickle.Marshal(v)
	return Pickled{data, err}
}

// PythonValue returns the pickle's bytes, which must not be changed.
func (p Pickled) PythonValue() (any, error) { return p.data, p.err }
