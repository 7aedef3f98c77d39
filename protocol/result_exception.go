package protocol

import "github.com/celery-headroom/headroom/protocol/pyvalue"

// Exception is a Python exception as a worker recorded it.
type Exception struct {
	Module string
	Type   string
	Args   []any
}

// Exception reads the state's result as an exception. A task can set FAILURE by
// hand with any value; that value is then the only argument, and Type is empty.
func (s TaskState) Exception() Exception {
	switch result := s.Result.(type) {
	case pyvalue.Object:
		return pickledException(result)
	case map[string]any:
		if name, ok := result["exc_type"].(string); ok {
			module, _ := result["exc_module"].(string)
			return Exception{Module: module, Type: name, Args: exceptionArgs(result["exc_message"])}
		}
	}
	return Exception{Args: exceptionArgs(s.Result)}
}

// pickledException looks through the wrappers that a worker puts around an
// exception before it pickles it.
func pickledException(o pyvalue.Object) Exception {
	switch {
	case o.Module == "billiard.einfo" && o.Class == "rebuild_exc" && len(o.Args) > 0:
		if inner, ok := o.Args[0].(pyvalue.Object); ok {
			return pickledException(inner)
		}
	case o.Module == "celery.utils.serialization" && o.Class == "UnpickleableExceptionWrapper" && len(o.Args) >= 3:
		module, _ := o.Args[0].(string)
		name, _ := o.Args[1].(string)
		return Exception{Module: module, Type: name, Args: exceptionArgs(o.Args[2])}
	}
	return Exception{Module: o.Module, Type: o.Class, Args: o.Args}
}

func exceptionArgs(v any) []any {
	switch v := v.(type) {
	case nil:
		return nil
	case []any:
		return v
	default:
		return []any{v}
	}
}
