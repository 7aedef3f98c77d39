package celery

import (
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Python values that Go has no type for. They serve as arguments, and inside Pickle.
type (
	// Decimal is a decimal.Decimal, written as its text.
	Decimal = pyvalue.Decimal
	// Date is a datetime.date.
	Date = pyvalue.Date
	// Tuple is a tuple in a pickle, and a list elsewhere.
	Tuple = pyvalue.Tuple
	// Dict is a dict that keeps its order, and whose keys need not be strings.
	Dict = pyvalue.Dict
	// Item is an entry of a Dict.
	Item = pyvalue.Item
	// Object is an instance of a named Python class. Only a pickle can hold it.
	Object = pyvalue.Object
)

// Valuer is a type that says itself which value Python gets for it.
type Valuer = pyvalue.Valuer

// Pickled is a value that reaches Python as the bytes of its pickle.
type Pickled = protocol.Pickled

// Pickle returns a header or argument that reaches the task as the bytes that
// pickle.loads turns into v. It pickles v at once, so many tasks can share the
// result. If v cannot be pickled, the error comes from the send that uses it.
func Pickle(v any) Pickled { return protocol.Pickle(v) }
