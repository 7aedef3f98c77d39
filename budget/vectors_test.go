package budget

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/spill"
)

// spillVector is a case of docs/spill-vectors.json, which the plug-in passes too.
type spillVector struct {
	Name, Task, Shadow, Exchange, Pointer, Data, Error string

	Celery52   bool
	RoutingKey string `json:"routing_key"`
	FrameMax   int    `json:"frame_max"`
	Limit      int
	Store      map[string][]byte

	Stored, Inline, Table, Embed, Headers json.RawMessage
	StopLink                              json.RawMessage `json:"stop_link"`
}

func eachVector(t *testing.T, section string, test func(t *testing.T, v spillVector)) {
	t.Helper()
	data := orPanic(os.ReadFile("../docs/spill-vectors.json"))
	var sections map[string]json.RawMessage
	var vectors []spillVector
	if err := cmp.Or(json.Unmarshal(data, &sections), json.Unmarshal(sections[section], &vectors)); err != nil {
		t.Fatal(err)
	}
	if version := string(sections["version"]); version != strconv.Itoa(spill.Version) || len(vectors) == 0 {
		t.Fatalf("got %d vectors of version %s", len(vectors), version)
	}
	for _, v := range vectors {
		t.Run(v.Name, func(t *testing.T) { test(t, v) })
	}
}

func orPanic[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// vectorValue returns the dict that the vectors' notation stands for.
func vectorValue(raw json.RawMessage) map[string]any {
	return expandNotation(orPanic(codec.JSON.Decode(raw))).(map[string]any)
}

func expandNotation(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = expandNotation(v[i])
		}
	case map[string]any:
		if text, ok := v["$float"].(string); ok {
			return orPanic(strconv.ParseFloat(text, 64))
		}
		if repeat, ok := v["$repeat"].([]any); ok {
			switch unit, times := repeat[0], int(repeat[1].(int64)); unit := unit.(type) {
			case string:
				return strings.Repeat(unit, times)
			case []byte:
				return bytes.Repeat(unit, times)
			case []any:
				return slices.Repeat(unit, times)
			}
		}
		for key := range v {
			v[key] = expandNotation(v[key])
		}
	}
	return value
}

// checkVectorValue compares got as a worker would read it from JSON.
func checkVectorValue(t *testing.T, got any, want map[string]any) {
	t.Helper()
	text := orPanic(codec.JSON.Append(nil, got, codec.Options{SortKeys: true}))
	if !reflect.DeepEqual(orPanic(codec.JSON.Decode(text)), want) {
		t.Errorf("got  %.2000s\nwant %.2000s", text, orPanic(codec.JSON.Append(nil, want, codec.Options{SortKeys: true})))
	}
}

// readStandIn reads a message that has the given pointer and inline data.
func readStandIn(pointer, data string, store map[string][]byte) (*protocol.Message, error) {
	link := &protocol.Signature{Kind: spill.Notice, Task: "celery.accumulate", Kwargs: map[string]any{"data": data}}
	body := []any{[]any{}, map[string]any{}, map[string]any{"callbacks": []any{link}}}
	return spill.Decode(amqp.Publishing{
		Headers:     amqp.Table{"task": link.Task, "id": "1", protocol.SpillHeader: pointer},
		ContentType: "application/json",
		Body:        orPanic(codec.JSON.Append(nil, body, codec.Options{})),
	}, func(key string) ([]byte, error) {
		if blob, ok := store[key]; ok {
			return blob, nil
		}
		return nil, ErrBlobNotFound
	})
}

func TestVectorsOfLimits(t *testing.T) {
	eachVector(t, "limits", func(t *testing.T, v spillVector) {
		if got := new(Policy).Limit(v.FrameMax); got != v.Limit {
			t.Errorf("the limit of %d is %d, want %d", v.FrameMax, got, v.Limit)
		}
	})
}

func TestVectorsOfGuards(t *testing.T) {
	eachVector(t, "guards", func(t *testing.T, v spillVector) {
		m := &protocol.Message{Legacy: v.Celery52}
		m.Exchange, m.RoutingKey, m.Queue = v.Exchange, v.RoutingKey, v.RoutingKey
		embed := map[string]any{}
		spill.GuardRetry(embed, m)
		checkVectorValue(t, embed, vectorValue(v.Embed))
	})
}

func TestVectorsOfWriting(t *testing.T) {
	pack := func(values map[string]any, forStore bool) []spill.Blob {
		headers := orPanic(readHeaders(nil, values))
		slices.SortFunc(headers, func(a, b header) int { return cmp.Or(b.cost()-a.cost(), cmp.Compare(a.Name, b.Name)) })
		var sorted []spill.Header
		for _, h := range headers {
			sorted = append(sorted, h.Header)
		}
		return orPanic(new(spill.Packer).Pack(sorted, forStore))
	}
	eachVector(t, "write", func(t *testing.T, v spillVector) {
		blobs := slices.Concat(pack(vectorValue(v.Stored), true), pack(vectorValue(v.Inline), false))
		table := orPanic(spill.Disguise(&protocol.Signature{Task: v.Task, Options: protocol.Options{Shadow: v.Shadow}}, blobs))
		checkVectorValue(t, table, vectorValue(v.Table))
		checkVectorValue(t, spill.Stop(nil, blobs)[0], vectorValue(v.StopLink))

		store, inline := map[string][]byte{}, []byte(nil)
		for _, blob := range blobs {
			if store[blob.Key] = blob.Data(); blob.Key == "" {
				inline = append(inline, blob.Data()...)
			}
		}
		want := vectorValue(v.Stored)
		maps.Copy(want, vectorValue(v.Inline))
		m := orPanic(readStandIn(table[protocol.SpillHeader].(string), base64.StdEncoding.EncodeToString(inline), store))
		checkVectorValue(t, m.Headers, want)
	})
}

func TestVectorsOfReading(t *testing.T) {
	eachVector(t, "read", func(t *testing.T, v spillVector) {
		m, err := readStandIn(v.Pointer, v.Data, v.Store)
		if (err != nil) != (v.Error != "") {
			t.Fatalf("got the error %v, where the plug-in has %q", err, v.Error)
		}
		if err == nil {
			checkVectorValue(t, m.Headers, vectorValue(v.Headers))
		}
	})
}
