//go:build !race

package codec_test

import (
	"testing"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// The race detector makes sync.Pool drop items, so this cannot hold under it.
func TestCommonBodiesAllocateNothing(t *testing.T) {
	kwargs := map[string]any{"at": moment, "id": id, "labels": map[string]string{"a": "b", "c": "d"}}
	for _, shape := range shapes() {
		for _, s := range serializers {
			args := []any{42, shape.arg}
			var buf []byte
			allocs := testing.AllocsPerRun(10, func() {
				buf, _ = appendBody(buf[:0], s, args, kwargs)
				buf = pyvalue.AppendKwargsRepr(pyvalue.AppendArgsRepr(buf, args, 1024), kwargs, 1024)
			})
			if allocs != 0 {
				t.Errorf("%s in %s: %v allocations", shape.name, s, allocs)
			}
		}
	}
}
