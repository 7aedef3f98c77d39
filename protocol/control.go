package protocol

import "fmt"

// DefaultControlNamespace is the default of Celery's control_exchange setting.
const DefaultControlNamespace = "celery"

// ControlExchanges names the fanout exchange that carries a namespace's
// commands and the direct exchange that carries the answers.
func ControlExchanges(namespace string) (commands, answers string) {
	return namespace + ".pidbox", "reply." + namespace + ".pidbox"
}

// Command is a remote control command for workers.
type Command struct {
	Method    string
	Arguments map[string]any
	// Destination lists the workers that are to act; empty means all.
	Destination []string
	// Ticket, if set, asks for answers on ReplyExchange, with itself as the
	// routing key.
	Ticket        string
	ReplyExchange string
}

// Body returns the command as the value that is serialized.
func (c Command) Body() map[string]any {
	body := map[string]any{"method": c.Method, "arguments": map[string]any{}, "destination": nil}
	if c.Arguments != nil {
		body["arguments"] = c.Arguments
	}
	if len(c.Destination) > 0 {
		body["destination"] = c.Destination
	}
	if c.Ticket != "" {
		body["ticket"] = c.Ticket
		body["reply_to"] = map[string]any{"exchange": c.ReplyExchange, "routing_key": c.Ticket}
	}
	return body
}

// Answer is one worker's reply to a Command.
type Answer struct {
	Worker string
	Value  any
	// Failure is the worker's message if the command failed there.
	Failure string
}

// Answer decodes a reply to a control command.
func (r ReplyReader) Answer(data []byte) (Answer, error) {
	byWorker, err := r.dict(data)
	if err != nil {
		return Answer{}, err
	}
	if len(byWorker) != 1 {
		return Answer{}, fmt.Errorf("%w: an answer names one worker, not %d", ErrMalformedResult, len(byWorker))
	}
	var answer Answer
	for worker, value := range byWorker {
		answer = Answer{Worker: worker, Value: value}
	}
	if fields, ok := answer.Value.(map[string]any); ok && len(fields) == 1 {
		answer.Failure, _ = fields["error"].(string)
	}
	return answer, nil
}
