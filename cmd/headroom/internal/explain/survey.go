package explain

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
)

// Survey describes the records of a file.
type Survey struct {
	Records int `json:"records"`
	Fit     int `json:"fit"`
	Move    int `json:"move"`
	// Bad records would not be sent.
	Bad int `json:"bad"`
	// Largest is the record with the most header bytes, which is on Line.
	Line    int     `json:"line,omitzero"`
	Largest *Report `json:"largest,omitempty"`

	code exit.Code
}

// Survey explains each record, and tells bad of those that would not be sent.
func (e *Explainer) Survey(ctx context.Context, records *input.Records, bad func(line int, cause string)) (*Survey, error) {
	s := &Survey{}
	var record input.Record
	var largest celery.Task
	for ctx.Err() == nil {
		if err := records.Next(&record); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		report, err := (*Report)(nil), record.Err
		if err == nil {
			report, err = e.Explain(ctx, record.Task)
		}
		if err != nil {
			report = &Report{Refusal: screen.Cause(err), code: exit.Invalid}
		} else if s.Largest == nil || report.Unmoved > s.Largest.Unmoved {
			s.Line, s.Largest, largest = record.Line, report, record.Task
		}
		if s.count(report); report.Refusal != "" && ctx.Err() == nil {
			bad(record.Line, report.Refusal)
		}
	}
	if s.Largest != nil {
		s.Largest.AddPickles(largest)
	}
	return s, ctx.Err()
}

func (s *Survey) count(report *Report) {
	switch s.Records++; {
	case report.Refusal != "":
		s.Bad++
	case report.Fits:
		s.Fit++
	default:
		s.Move++
	}
	if s.code != exit.Invalid && report.code != exit.OK {
		s.code = report.code
	}
}

// Code returns the exit code for the file. An invalid record outweighs a move.
func (s *Survey) Code() exit.Code { return s.code }

// Text returns the counts, and the chart of the largest record.
func (s *Survey) Text(painter screen.Painter) string {
	text := fmt.Sprintf("%s: %s fit, %s would have headers moved, %s would not be sent.\n",
		screen.Count(s.Records, "record"), screen.Number(s.Fit), screen.Number(s.Move), screen.Number(s.Bad))
	if s.Largest != nil {
		text += fmt.Sprintf("Line %d has the largest headers:\n\n%s", s.Line, s.Largest.Text(painter))
	}
	return text
}
