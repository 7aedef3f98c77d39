package pickle

import (
	"errors"

	"github.com/nlpodyssey/gopickle/types"
)

// maxName bounds the name of a class with its module.
const maxName = 512

var errNoObject = errors.New("an object is made or changed with the wrong operands")

// class is a class or a function that a pickle names.
type class struct{ module, name string }

// instance records what a pickle does to an object.
type instance struct {
	class
	called   bool // or else made by __new__
	args     []any
	keywords any
	state    any
	contents any // the list or dict that it extends, given whole
	items    []any
	entries  types.Dict
}

func (in *instance) Append(v any)       { in.items = append(in.items, v) }
func (in *instance) Set(key, value any) { in.entries.Set(key, value) }

// load does the work that the scan took from gopickle.
func (p *program) load(id any) (any, error) {
	if index, ok := id.(int); ok {
		return p.integers[index], nil
	}
	diverted := *id.(*types.Tuple)
	first, second, op := diverted[0], diverted[1], diverted[2].(int)
	var keywords any
	switch op {
	case opStackGlobal:
		return newClass(first, second)
	case opBuild:
		in, ok := first.(*instance)
		if !ok {
			return nil, errNoObject
		}
		in.state = second
		return in, nil
	case opNewObjEx:
		pair := *second.(*types.Tuple)
		second, keywords = pair[0], pair[1]
	}
	c, isClass := first.(class)
	args, isTuple := second.(*types.Tuple)
	switch {
	case !isClass || !isTuple:
		return nil, errNoObject
	case op == opReduce:
		return c.call(*args), nil
	}
	return &instance{class: c, args: *args, keywords: keywords}, nil
}

func newClass(module, name any) (class, error) {
	var c class
	c.module, _ = module.(string)
	c.name, _ = name.(string)
	if c.module == "" || c.name == "" || len(c.module)+len(c.name) > maxName {
		return c, errors.New("a class has no valid name")
	}
	switch c.module { // protocols 0 to 2 use Python 2's names
	case "__builtin__", "exceptions":
		c.module = "builtins"
	case "copy_reg":
		c.module = "copyreg"
	}
	return c, nil
}

// call records a call. It looks through the helpers that pickle itself uses.
func (c class) call(args []any) any {
	var first class
	if len(args) > 0 {
		first, _ = args[0].(class)
	}
	switch {
	case first == class{}:
	case c == class{"builtins", "getattr"} && len(args) == 2:
		if name, ok := args[1].(string); ok && len(first.name)+len(name) < maxName {
			return class{first.module, first.name + "." + name}
		}
	case c == class{"copyreg", "_reconstructor"} && len(args) == 3:
		// The last argument is the value of a built-in base class, or None.
		switch base := args[2].(type) {
		case nil:
			return &instance{class: first}
		case *types.Tuple:
			return &instance{class: first, args: *base}
		case *types.Dict, *types.List:
			return &instance{class: first, contents: base}
		}
		return &instance{class: first, args: args[2:]}
	}
	return &instance{class: c, called: true, args: args}
}
