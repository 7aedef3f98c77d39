package codec_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

type order struct {
	ID       int64     `json:"id"`
	Placed   time.Time `json:"placed"`
	Customer *customer `json:"customer"`
	Lines    []line    `json:"lines"`
	Note     string    `json:"note,omitempty"`
}

type customer struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type line struct {
	SKU      string  `json:"sku"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
	Gift     bool    `json:"gift"`
}

type shape struct {
	name string
	arg  any
}

// shapes are arguments of the kinds that tasks commonly take.
func shapes() []shape {
	random := rand.New(rand.NewPCG(1, 2))
	nested := &order{ID: 1 << 40, Placed: time.Unix(1.8e9, 123456000).UTC(), Customer: &customer{"Ann", []string{"new", "eu"}}}
	var rows []any
	for i := range 20 {
		l := line{fmt.Sprintf("SKU-%05d", i), i + 1, float64(random.IntN(10000)) / 100, i%3 == 0}
		nested.Lines = append(nested.Lines, l)
		rows = append(rows, map[string]any{"sku": l.SKU, "quantity": l.Quantity, "price": l.Price, "gift": l.Gift})
	}
	floats, prices, ints := make([]float64, 10000), make([]float64, 10000), make([]int, 10000)
	for i := range floats {
		floats[i], prices[i], ints[i] = random.NormFloat64(), float64(random.IntN(100000))/100, random.IntN(1e6)
	}
	binary := make([]byte, 245_000)
	for i := range binary {
		binary[i] = byte(random.Uint32())
	}
	return []shape{
		{"100B", strings.Repeat("x", 100)},
		{"4KB", strings.Repeat("x", 4<<10)},
		{"100KB", strings.Repeat("x", 100<<10)},
		{"escaped", strings.Repeat(`{"name":"Ann","text":"one line\n"}`+"\n", 1000)},
		{"prose", strings.Repeat("A line of ordinary text, about as long as lines in a letter usually are.\n", 500)},
		{"chinese", strings.Repeat("任务队列把工作交给后台进程，然后继续。", 500)},
		{"struct", nested},
		{"maps", rows},
		{"floats", floats},
		{"prices", prices},
		{"ints", ints},
		{"bytes", binary},
	}
}

func appendBody(dst []byte, s codec.Serializer, args []any, kwargs map[string]any) ([]byte, error) {
	dst, err := s.AppendArguments(dst, args, kwargs, codec.Options{})
	if err != nil {
		return nil, err
	}
	return s.AppendEmbed(dst, nil, codec.Options{})
}

// BenchmarkBody encodes a body with one argument. "std" is encoding/json with
// nothing but the argument to write.
func BenchmarkBody(b *testing.B) {
	for _, shape := range shapes() {
		args := []any{shape.arg}
		run := func(name string, encode func(dst []byte) ([]byte, error)) {
			b.Run(shape.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				buf, err := encode(nil)
				for b.Loop() && err == nil {
					buf, err = encode(buf[:0])
				}
				if err != nil {
					b.Fatal(err)
				}
			})
		}
		run("std", func([]byte) ([]byte, error) { return json.Marshal(shape.arg) })
		for _, s := range serializers {
			run(s.String(), func(dst []byte) ([]byte, error) { return appendBody(dst, s, args, nil) })
		}
		run("repr", func(dst []byte) ([]byte, error) { return pyvalue.AppendArgsRepr(dst, args, 1024), nil })
	}
}

// BenchmarkDecode reads a worker's record of a small result and of a larger one.
func BenchmarkDecode(b *testing.B) {
	for _, result := range []shape{{"small", 42}, shapes()[7]} {
		record := map[string]any{
			"status": "SUCCESS", "result": result.arg, "traceback": nil, "children": []any{},
			"date_done": "2027-01-04T22:44:32.501337+00:00", "task_id": "0979e422-bc24-4b5a-a6fd-2dd42699e277",
		}
		run := func(name string, s codec.Serializer, decode func([]byte) (any, error)) {
			data := mustAppend(b, s, record, codec.Options{})
			b.Run(result.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := decode(data); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("std", codec.JSON, func(data []byte) (v any, err error) { return v, json.Unmarshal(data, &v) })
		for _, s := range serializers {
			run(s.String(), s, s.Decode)
		}
	}
}

func BenchmarkCompression(b *testing.B) {
	body := mustAppend(b, codec.JSON, shapes()[7].arg, codec.Options{})
	for _, c := range []codec.Compression{codec.Zlib, codec.Zstd} {
		b.Run(c.String(), func(b *testing.B) {
			b.ReportAllocs()
			var buf []byte
			for b.Loop() {
				buf, _ = c.Append(buf[:0], body)
			}
		})
	}
}
