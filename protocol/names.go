package protocol

import "strings"

// SpillHeader is the header that points to values in a store or a stop link.
const SpillHeader = "headroom"

// SpillNotice is the text of the failure that a worker without the plug-in
// records, and the name of the embed entry that can cause it.
const SpillNotice = "this task needs the celery-headroom plug-in on the worker"

// HeaderOwner says who else uses a header name, or returns "" if it is free
// for users. A worker merges headers into task.request, so a user's header of
// such a name would replace what Celery keeps there.
func HeaderOwner(name string) string {
	switch name {
	case "lang", "task", "id", "shadow", "eta", "expires", "group", "group_index", "retries",
		"timelimit", "root_id", "parent_id", "argsrepr", "kwargsrepr", "origin", "ignore_result",
		"compression", "replaced_task_nesting", "stamped_headers", "stamps",
		"callbacks", "errbacks", "chain", "chord":
		return "Celery's protocol"
	case "args", "kwargs", "called_directly", "correlation_id", "delivery_info", "headers",
		"hostname", "is_eager", "logfile", "loglevel", "properties", "reply_to", "taskset", "utc",
		"children", "_children", "_protected", "get", "update", "clear", "as_execution_options",
		"_get_custom_headers", "_filter_x_death_headers", "self":
		return "Celery's task.request"
	case "x-death", "x-delivery-count":
		return "the broker"
	case SpillHeader, SpillNotice:
		return "Headroom"
	}
	switch {
	case strings.HasPrefix(name, "x-first-death-"), strings.HasPrefix(name, "x-last-death-"):
		return "the broker"
	case len(name) > 4 && strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__"):
		return "Python"
	}
	return ""
}
