package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/celery-headroom/headroom/celery"
)

const taskName = "rig.echo"

// job is one run of one contender. contender.py reads it too.
type job struct {
	Contender string
	// Tasks are timed, after Warmup more that are not.
	Tasks, Warmup int
	Goroutines    int
	// Shape and Size say what each task carries.
	Shape string
	Size  int

	Serializer, Compression string
	// Redis, TLS and StoreKind choose the servers, whose addresses the track fills in.
	Redis, TLS bool
	StoreKind  string

	Broker, Backend, Queue, Store string
	Certificate                   []byte
	Profile                       string
}

// measurement is per run, and the report divides by Tasks.
type measurement struct {
	Tasks                  int
	Seconds, CPUSeconds    float64
	Allocations, PeakBytes float64
	// P50 and P99 are the seconds that one call took, where each sends one task.
	P50, P99 float64
}

type orderLine struct {
	SKU      string   `json:"sku"`
	Quantity int      `json:"quantity"`
	Price    float64  `json:"price"`
	Tags     []string `json:"tags,omitempty"`
}

type order struct {
	ID       int64 `json:"id"`
	Customer struct {
		Name  string `json:"name"`
		Email string `json:"email"`
	} `json:"customer"`
	Lines []orderLine `json:"lines"`
}

// task returns what each call sends.
func (j job) task() celery.Task {
	task := celery.Task{Name: taskName, Queue: j.Queue}
	random := rand.New(rand.NewPCG(1, 2))
	opaque := func() []byte {
		data := make([]byte, j.Size)
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		return data
	}
	switch j.Shape {
	case "text":
		task.Args = []any{repeatTo("lorem ipsum dolor sit amet, ", j.Size)}
	case "chinese":
		task.Args = []any{repeatTo("任务已经进入队列，等待处理。", j.Size/3*3)}
	case "bytes":
		task.Args = []any{opaque()}
	case "header":
		task.Headers = map[string]any{"context": opaque()}
	case "headers":
		task.Headers = make(map[string]any, j.Size)
		for i := range j.Size {
			task.Headers[fmt.Sprint("x-field-", i)] = fmt.Sprintf("value %034d", i)
		}
	case "floats":
		floats := make([]float64, j.Size)
		for i := range floats {
			floats[i] = random.NormFloat64()
		}
		task.Args = []any{floats}
	case "structs":
		o := order{ID: 1 << 40, Lines: make([]orderLine, j.Size)}
		o.Customer.Name, o.Customer.Email = "Customer 17", "orders@example.com"
		for i := range o.Lines {
			o.Lines[i] = orderLine{fmt.Sprint("SKU-", random.IntN(1e6)), random.IntN(9), float64(random.IntN(1e4)) / 100, []string{"new", "sale"}[:i%3]}
		}
		task.Kwargs = map[string]any{"order": o}
	}
	return task
}

func repeatTo(text string, size int) string { return strings.Repeat(text, size/len(text)+1)[:size] }
