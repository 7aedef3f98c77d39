package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A contender sets itself up, and returns the work that is timed: n tasks. That
// returns the time of each call, if each call is one task.
type contender func(job) work

type work func(n int) []time.Duration

var contenders = map[string]contender{
	"send": send, "batch": batch, "async": async, "group": group, "collect": collect, "round-trip": roundTrip,
	"plain": plain, "limit": limit, "floor": floor, "gopher-redigo": gopherOnRedigo, "gopher-go-redis": gopherOnGoRedis,
	"build": build, "build-batch": buildBatch, "build-chord": buildChord, "build-chain": buildChain,
	"body": body, "encoding/json": standardJSON, "budget": budgetCheck,
}

// contend is the main function of a contender's process.
func contend(jobJSON string) {
	var j job
	check(json.Unmarshal([]byte(jobJSON), &j))
	run := contenders[j.Contender](j)
	run(j.Warmup)
	if j.Profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(j.Profile))))
		defer pprof.StopCPUProfile()
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	cpu, start := cpuTime(), time.Now()
	calls := run(j.Tasks)
	m := measurement{Tasks: j.Tasks, Seconds: time.Since(start).Seconds(), CPUSeconds: (cpuTime() - cpu).Seconds()}
	runtime.ReadMemStats(&after)
	m.Allocations, m.PeakBytes = float64(after.Mallocs-before.Mallocs), peakMemory()
	if slices.Sort(calls); len(calls) > 0 {
		m.P50, m.P99 = calls[len(calls)/2].Seconds(), calls[len(calls)*99/100].Seconds()
	}
	fmt.Println(string(must(json.Marshal(m))))
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peakMemory reads Linux's own record; getrusage would count the parent's peak too.
func peakMemory() float64 {
	kilobytes := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	return must(strconv.ParseFloat(string(kilobytes), 64)) * 1024
}

// each shares n calls among the job's goroutines.
func (j job) each(call func() error) work {
	return func(n int) []time.Duration {
		calls := make([]time.Duration, n)
		var next atomic.Int64
		var callers sync.WaitGroup
		for range max(j.Goroutines, 1) {
			callers.Go(func() {
				for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
					start := time.Now()
					check(call())
					calls[i] = time.Since(start)
				}
			})
		}
		callers.Wait()
		return calls
	}
}

// loop is for calls so short that the clock would show in them.
func loop(call func() error) work {
	return whole(func(n int) error {
		for range n {
			if err := call(); err != nil {
				return err
			}
		}
		return nil
	})
}

// whole is for one call that takes all n tasks.
func whole(call func(n int) error) work {
	return func(n int) []time.Duration {
		check(call(n))
		return nil
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }
