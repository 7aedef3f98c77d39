package budget_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/spill"
)

var (
	usualFrame = budget.Frame{Size: 131072}
	sentAt     = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
)

func message(headers map[string]any) *protocol.Message {
	m := &protocol.Message{Origin: "gen1@host", Sent: sentAt}
	m.Task, m.ID, m.Headers = "reports.render", "0c2f6f0e-7c0b-4a43-9d0e-3f1f6f1b2a77", headers
	m.ArgsRepr, m.KwargsRepr = "()", "{}"
	return m
}

// opaque returns bytes that are not text.
func opaque(size int) []byte { return bytes.Repeat([]byte{0x80}, size) }

type failer interface {
	Helper()
	Fatal(...any)
}

// fitted is a message after the whole budget.
type fitted struct {
	budget.Plan
	// seen is what a worker with the plug-in gets.
	seen *protocol.Message
}

func tryFit(policy budget.Policy, m *protocol.Message, frame budget.Frame) (budget.Plan, error) {
	fitter := budget.Fitter{Policy: &policy}
	plan, err := fitter.Fit(m, frame, amqp.Table{})
	if err == nil {
		err = fitter.Upload(context.Background(), &plan)
	}
	return plan, err
}

func fit(t failer, policy budget.Policy, m *protocol.Message, frame budget.Frame) fitted {
	t.Helper()
	plan, err := tryFit(policy, m, frame)
	if err == nil {
		plan.Properties.Body, err = m.AppendArguments(nil)
	}
	if err == nil {
		plan.Properties.Body, err = m.AppendEmbed(plan.Properties.Body, plan.Embed)
	}
	if err != nil {
		t.Fatal(err)
	}
	seen, err := spill.Decode(plan.Properties, func(key string) ([]byte, error) {
		return policy.Store.Get(context.Background(), key)
	})
	if err != nil {
		t.Fatal(err)
	}
	return fitted{plan, seen}
}

// moves lists a report's moves as "name>place".
func moves(report budget.Report) (names []string) {
	for _, move := range report.Moves {
		names = append(names, move.Name+">"+string(move.To))
	}
	return names
}

func BenchmarkFit(b *testing.B) {
	for name, headers := range map[string]map[string]any{
		"fits":   {"tenant": "acme", "traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"},
		"spills": {"context": opaque(245_629)},
	} {
		b.Run(name, func(b *testing.B) {
			m, table, fitter := message(headers), amqp.Table{}, budget.Fitter{Policy: &budget.Policy{}}
			b.ReportAllocs()
			for b.Loop() {
				clear(table)
				if _, err := fitter.Fit(m, usualFrame, table); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
