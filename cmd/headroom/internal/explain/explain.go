// Package explain shows how a task's headers would be fitted to their frame. It
// sends the task through the real client to a broker that only records it.
package explain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/celery/celerytest"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// roomyFrame holds any header that the command reads.
const roomyFrame = 1<<31 - 1

// inTable is the place of a header that does not move.
const inTable budget.Place = "table"

// Report describes one task. Sizes are in bytes.
type Report struct {
	Task       string `json:"task"`
	Queue      string `json:"queue,omitempty"`
	Exchange   string `json:"exchange,omitempty"`
	RoutingKey string `json:"routing_key,omitempty"`
	// Fits says that the task can be sent with no header moved.
	Fits bool `json:"fits"`
	// Frameless is set for Redis, where Limit counts only if there is a store.
	Frameless bool `json:"frameless"`
	FrameMax  int  `json:"frame_max"`
	Limit     int  `json:"limit"`
	// Unmoved is the header frame with every header in it, and Size as it is sent.
	Unmoved int `json:"unmoved"`
	Size    int `json:"size"`
	// Own is what Celery's headers and the message's properties take of Unmoved.
	Own      int               `json:"celery"`
	BodySize int               `json:"body_size"`
	Headers  []Header          `json:"headers"`
	Plugin   budget.PluginNeed `json:"plugin"`
	// Refusal is why the task cannot be sent at all.
	Refusal string `json:"refusal,omitempty"`

	code exit.Code
}

// Header is one of the user's headers.
type Header struct {
	Name   string       `json:"name"`
	Size   int          `json:"size"`
	Place  budget.Place `json:"place"`
	Pickle *Pickle      `json:"pickle,omitempty"`
}

// Code returns the exit code for the task.
func (r *Report) Code() exit.Code { return r.code }

// Explainer measures tasks for one configuration.
type Explainer struct {
	frameMax  int
	limit     int
	frameless bool
	store     scratchStore
	real      *celerytest.Client
	// roomy moves nothing for its size, which shows each header of a task that
	// real refuses.
	roomy *celerytest.Client
}

// New takes the settings of a send, and whether that would have a store.
func New(config celery.Config, withStore bool, frameMax int) (_ *Explainer, err error) {
	e := &Explainer{
		frameMax: frameMax, limit: config.Budget.Limit(frameMax),
		frameless: redisurl.IsRedis(config.BrokerURL), store: scratchStore{},
	}
	config.SendEvents = false
	if withStore {
		config.Budget.Store = e.store
	}
	if e.real, err = celerytest.New(config); err != nil {
		return nil, err
	}
	e.real.SetFrameSize(frameMax)
	config.Budget, config.Broker.MaxBodySize, config.Broker.MaxInFlightBytes = budget.Policy{Reserve: 1}, roomyFrame, roomyFrame
	if e.roomy, err = celerytest.New(config); err != nil {
		return nil, err
	}
	e.roomy.SetFrameSize(roomyFrame)
	return e, nil
}

// Explain returns an error only for a task that is invalid at any size.
func (e *Explainer) Explain(ctx context.Context, task celery.Task) (*Report, error) {
	fitted, sent, refusal := e.try(ctx, e.real, task)
	overflow, overflows := errors.AsType[*budget.OverflowError](refusal)
	_, tooLarge := errors.AsType[*celery.BodySizeError](refusal)
	err := refusal
	if overflows || tooLarge {
		fitted, sent, err = e.try(ctx, e.roomy, task)
	}
	if err != nil {
		return nil, err
	}
	r := &Report{
		Task: task.Name, Queue: sent.Queue, Fits: refusal == nil && len(fitted.Moves) == 0,
		Frameless: e.frameless, FrameMax: e.frameMax, Limit: e.limit,
		Unmoved: fitted.Unmoved, Size: fitted.Size, Own: fitted.Unmoved,
		BodySize: len(sent.Publishing.Body), Headers: headersOf(task, fitted, sent.Publishing.Headers), Plugin: fitted.Plugin,
	}
	if sent.Exchange != "" {
		r.Exchange, r.RoutingKey = sent.Exchange, sent.RoutingKey
	}
	for _, h := range r.Headers {
		r.Own -= h.Size
	}
	if overflows {
		r.Size = overflow.Size
	}
	if refusal != nil {
		r.Refusal, r.code = screen.Cause(refusal), exit.Of(refusal)
	} else if !r.Fits {
		r.code = exit.Overflow
	}
	return r, nil
}

func (e *Explainer) try(ctx context.Context, client *celerytest.Client, task celery.Task) (budget.Report, celerytest.Task, error) {
	defer clear(e.store)
	defer client.Reset()
	result, err := client.Send(ctx, task)
	if err != nil {
		return budget.Report{}, celerytest.Task{}, err
	}
	return result.Budget, client.Sent()[0], nil
}

// headersOf lists the task's headers, largest first.
func headersOf(task celery.Task, fitted budget.Report, table amqp.Table) []Header {
	moves := make(map[string]budget.Move, len(fitted.Moves))
	for _, move := range fitted.Moves {
		moves[move.Name] = move
	}
	headers := make([]Header, 0, len(task.Headers))
	for name := range task.Headers {
		if move, moved := moves[name]; moved {
			headers = append(headers, Header{Name: name, Size: move.Size, Place: move.To})
			continue
		}
		// Both were measured before the task was recorded, so neither fails.
		with, _ := budget.Size(amqp.Publishing{Headers: amqp.Table{"": nil, name: table[name]}})
		without, _ := budget.Size(amqp.Publishing{Headers: amqp.Table{"": nil}})
		headers = append(headers, Header{Name: name, Size: with - without, Place: inTable})
	}
	slices.SortFunc(headers, func(a, b Header) int { return cmp.Or(b.Size-a.Size, cmp.Compare(a.Name, b.Name)) })
	return headers
}

// scratchStore holds a task's blobs while it is being measured.
type scratchStore map[string][]byte

func (s scratchStore) Put(_ context.Context, key string, data []byte, _ time.Time) error {
	s[key] = slices.Clone(data)
	return nil
}

func (s scratchStore) Get(_ context.Context, key string) ([]byte, error) {
	if data, ok := s[key]; ok {
		return data, nil
	}
	return nil, budget.ErrBlobNotFound
}
