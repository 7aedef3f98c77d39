package screen

import (
	"errors"
	"strings"

	"github.com/celery-headroom/headroom/celery"
)

// inFlags turns the library's advice, which names Go settings, into the command's.
var inFlags = strings.NewReplacer(
	"list it in Config.Queues, or set Config.DeclareMissing", "or pass --declare",
	", or list one in Config.Queues", "",
	"Config.Broker.MaxBodySize", "--max-body-size",
	"Broker.MaxBodySize", "--max-body-size",
	"a Config.Budget.Store", "--store",
	"celery.Config: ", "",
	"BrokerURL", "the broker URL",
	"setting ResultBackend", "the result backend",
	"ResultBackend", "the result backend",
	"Budget.StoreThreshold", "--store-threshold",
	"Budget.Retention", "--retention",
	"Budget.Reserve", "--reserve",
	"Workers is ", "--workers is ",
	"Serializer: ", "",
	"Compression: ", "",
	"; send binary data as []byte", "",
	"\n", "; ",
)

// Message returns the text of err in the command's terms, without passwords.
func Message(err error) string { return Redact(inFlags.Replace(err.Error())) }

// Cause is Message without the task id and the outcome, which a failure of the
// broker carries even where no task was involved.
func Cause(err error) string {
	text := Message(err)
	if failure, ok := errors.AsType[*celery.SendError](err); ok {
		outcome := celery.SendError{TaskID: failure.TaskID, MaybeSent: failure.MaybeSent}
		text = strings.Replace(text, Message(&outcome)+": ", "", 1)
	}
	return text
}
