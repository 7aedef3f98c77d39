package plugin_test

import (
	"encoding/hex"
	"runtime"
	"testing"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// It is not parallel, because it counts all that this process allocates.
func TestAHugeHeaderTakesAtMostThreeTimesItsSize(t *testing.T) {
	size := 40 << 20 // over what malloc keeps for reuse, so that a freed copy leaves the process
	if rig.Soak() {
		size = 200 << 20
	}
	values := []any{randomBytes(size), hex.EncodeToString(randomBytes(size / 2))}
	for _, pair := range rig.Pairs() {
		t.Run(pair.String(), func(t *testing.T) {
			s := start(t, pair, true, setup{pool: "solo"})
			for _, kind := range storeKinds {
				t.Run(kind, func(t *testing.T) {
					store, url := openStore(t, kind)
					client := s.client(t, store)
					send(t, client, celery.Task{Name: "use_store", Args: []any{url}})
					// The first use of a store loads its library, on both sides.
					s.Backend.Result(t, send(t, client, watch(randomBytes(headerSize), 1)), new(any))
					for _, value := range values {
						s.checkMemory(t, client, value, size)
					}
				})
			}
		})
	}
}

// checkMemory sends value to a task that retries once.
func (s *site) checkMemory(t *testing.T, client *celery.Client, value any, size int) {
	t.Helper()
	takePeak := func() (peak, present int) {
		var memory [2]int
		s.Backend.Result(t, send(t, client, celery.Task{Name: "take_peak"}), &memory)
		return memory[0], memory[1]
	}
	_, idle := takePeak()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	id := send(t, client, watch(value, 1))
	runtime.ReadMemStats(&after)
	s.checkSucceeds(t, id, value, 2)
	peak, _ := takePeak()

	// The value and all that Send allocated, freed or not, bound the heap's peak.
	sender := float64(size+int(after.TotalAlloc-before.TotalAlloc)) / float64(size)
	worker := float64(peak-idle) / float64(size)
	t.Logf("%T of %d MiB: sender %.2f times, worker %.2f times above its idle %d MiB", value, size>>20, sender, worker, idle>>20)
	if sender > 3 || worker > 3 {
		t.Error("that is more than three times the value")
	}
}
