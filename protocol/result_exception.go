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
		return unwrapException(objectException(result))
	case map[string]any:
		if name, ok := result["exc_type"].(string); ok {
			module, _ := result["exc_module"].(string)
			return unwrapException(Exception{Module: module, Type: name, Args: exceptionArgs(result["exc_message"])})
		}
	}
	return Exception{Args: exceptionArgs(s.Result)}
}

func objectException(o pyvalue.Object) Exception {
	return Exception{Module: o.Module, Type: o.Class, Args: o.Args}
}

// unwrapException looks through the wrappers that a worker puts around an
// exception to pass it between its processes.
func unwrapException(e Exception) Exception {
	switch {
	case e.Module == "billiard.einfo" && e.Type == "rebuild_exc" && len(e.Args) > 0:
		if inner, ok := e.Args[0].(pyvalue.Object); ok {
			return unwrapException(objectException(inner))
		}
	case e.Module == "celery.utils.serialization" && e.Type == "UnpickleableExceptionWrapper" && len(e.Args) >= 3:
		module, _ := e.Args[0].(string)
		name, _ := e.Args[1].(string)
		return Exception{Module: module, Type: name, Args: exceptionArgs(e.Args[2])}
	}
	return e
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
