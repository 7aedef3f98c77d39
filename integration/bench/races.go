package main

import (
	"fmt"
	"slices"
)

// race is a set of contenders that do the same work.
type race struct {
	name    string
	entries []entry
	targets []target
}

type entry struct {
	name string
	job  job
}

// target bounds the ratio of two entries' figures. With no bound, it only shows it.
type target struct {
	figure          figure
	of, to          string
	atMost, atLeast float64
}

func (r *race) enter(name, contender string, j job) {
	j.Contender = contender
	r.entries = append(r.entries, entry{name, j})
}

func (r *race) atMost(bound float64, f figure, of, to string) {
	r.targets = append(r.targets, target{figure: f, of: of, to: to, atMost: bound})
}

func (r *race) atLeast(bound float64, f figure, of, to string) {
	r.targets = append(r.targets, target{figure: f, of: of, to: to, atLeast: bound})
}

func (r *race) show(f figure, of, to string) { r.atMost(0, f, of, to) }

func (j job) times(tasks int) job {
	j.Tasks = tasks
	return j
}

func (j job) from(goroutines int) job {
	j.Goroutines = goroutines
	return j
}

// size is a text argument, with enough tasks for a run of a second or two.
type size struct {
	name string
	job  job
}

var sizes = []size{
	{"100 B", job{Shape: "text", Size: 100, Tasks: 50_000}},
	{"4 KB", job{Shape: "text", Size: 4000, Tasks: 20_000}},
	{"100 KB", job{Shape: "text", Size: 100_000, Tasks: 3000}},
}

func races() []race {
	var all []race
	for _, kind := range []func(size) race{throughput, latency, redisThroughput, redisLatency, encoding, commandLine} {
		for _, s := range sizes {
			all = append(all, kind(s))
		}
	}
	return slices.Concat(all, []race{spill(), stores(), growth()}, pipelines(), shapes())
}

func throughput(s size) race {
	r, small := race{name: "RabbitMQ, " + s.name}, s.job.Size == 100
	r.enter("Send", "send", s.job.from(256))
	r.enter("SendBatch", "batch", s.job)
	r.enter("SendAsync", "async", s.job)
	r.enter("plain", "plain", s.job.from(256))
	r.enter("Python", "python-send", s.job.times(min(s.job.Tasks/6, 1000)))
	r.enter("amqp091-go alone", "floor", s.job.from(256))
	r.enter("limit, 256 unconfirmed", "limit", s.job.from(256))
	r.enter("limit", "limit", s.job.from(4096))
	r.atMost(0.4, cpu, "Send", "plain")
	r.show(cpu, "amqp091-go alone", "plain")
	r.atLeast(0.9, rate, "Send", "limit")
	r.show(rate, "Send", "limit, 256 unconfirmed")
	for _, many := range []string{"SendBatch", "SendAsync"} {
		if small {
			r.atMost(0.3, cpu, many, "plain")
			r.atLeast(20, rate, many, "Python")
		} else {
			r.atMost(0.4, cpu, many, "plain")
		}
	}
	if small {
		r.enter("budget.Size", "budget", s.job.times(1_000_000))
		r.atMost(0.03, cpu, "budget.Size", "Send")
	}
	return r
}

func latency(s size) race {
	r, j := race{name: "RabbitMQ, one goroutine, " + s.name}, s.job.times(min(s.job.Tasks/2, 3000))
	r.enter("Send", "send", j)
	r.enter("plain", "plain", j)
	r.atMost(1, p50, "Send", "plain")
	r.atMost(1, p99, "Send", "plain")
	return r
}

func redisRace(name string, j job, factor float64) race {
	r := race{name: name}
	j.Redis = true
	r.enter("Send", "send", j)
	for _, peer := range []string{"redigo", "go-redis"} {
		r.enter("gopher-celery on "+peer, "gopher-"+peer, j)
		r.atLeast(factor, rate, "Send", "gopher-celery on "+peer)
	}
	r.enter("Python", "python-send", j.times(min(j.Tasks/4, 1500)))
	return r
}

func redisThroughput(s size) race {
	r := redisRace("Redis, "+s.name, s.job.from(256), 2)
	j := s.job
	j.Redis = true
	r.enter("SendBatch", "batch", j)
	if j.Size == 100 {
		r.atLeast(20, rate, "Send", "Python")
	}
	return r
}

func redisLatency(s size) race {
	r := redisRace("Redis, one goroutine, "+s.name, s.job.times(s.job.Tasks/3).from(1), 1)
	r.atLeast(1, rate, "Send", "Python")
	return r
}

func encoding(s size) race {
	r := race{name: "Encoding, " + s.name}
	for _, serializer := range []string{"json", "pickle", "msgpack"} {
		j := s.job
		j.Serializer = serializer
		r.enter("Headroom, "+serializer, "build", j.times(3*j.Tasks))
		r.enter("Python, "+serializer, "python-build", j.times(j.Tasks/6))
		r.atLeast(map[int]float64{100: 10, 100_000: 1}[j.Size], rate, "Headroom, "+serializer, "Python, "+serializer)
	}
	r.enter("Headroom, body alone", "body", s.job.times(5*s.job.Tasks))
	r.enter("encoding/json", "encoding/json", s.job.times(2*s.job.Tasks))
	r.atLeast(1, rate, "Headroom, body alone", "encoding/json")
	return r
}

func commandLine(s size) race {
	r := race{name: "Command line, " + s.name}
	r.enter("headroom send --from", "cli-from", s.job)
	r.enter("SendBatch", "batch", s.job)
	r.atLeast(0.8, rate, "headroom send --from", "SendBatch")
	if s.job.Size == 100 {
		r.enter("headroom send", "cli-send", s.job.times(10))
		r.enter("celery call", "celery-call", s.job.times(2))
		r.atLeast(10, rate, "headroom send", "celery call")
	}
	return r
}

func spill() race {
	r := race{name: "Spill of 245 KB"}
	r.enter("Send, in a header", "send", job{Shape: "header", Size: 245_629, Tasks: 1000, Goroutines: 256})
	r.enter("plain, as an argument", "plain", job{Shape: "bytes", Size: 245_629, Tasks: 1000, Goroutines: 256})
	r.atMost(1, cpu, "Send, in a header", "plain, as an argument")
	return r
}

func stores() race {
	r := race{name: "Stores, one header of 245 KB"}
	for _, kind := range []string{"file", "redis", "s3"} {
		j := job{Shape: "header", Size: 245_629, StoreKind: kind}
		r.enter("Send, "+kind, "send", j.times(1000).from(16))
		r.enter("SendBatch, "+kind, "batch", j.times(10_000))
	}
	return r
}

func growth() race {
	r := race{name: "Ten times the size, no broker"}
	for _, c := range []struct {
		what, contender string
		job             job
	}{
		{"headers", "build", job{Shape: "headers", Size: 5000, Tasks: 100}},
		{"bytes in a header", "build", job{Shape: "header", Size: 1_000_000, Tasks: 400}},
		{"bytes in an argument", "build", job{Shape: "text", Size: 1_500_000, Tasks: 400}},
		{"tasks in a batch", "build-batch", job{Size: 10_000, Tasks: 20}},
		{"tasks in a chord", "build-chord", job{Size: 5000, Tasks: 20}},
		{"steps in a chain", "build-chain", job{Size: 200, Tasks: 200}},
	} {
		large := c.job.times(c.job.Tasks / 10)
		large.Size *= 10
		usual, tenfold := fmt.Sprint(c.job.Size, " ", c.what), fmt.Sprint(large.Size, " ", c.what)
		r.enter(usual, c.contender, c.job)
		r.enter(tenfold, c.contender, large)
		r.atMost(12, duration, tenfold, usual)
		r.atMost(12, peak, tenfold, usual)
	}
	return r
}

func pipelines() []race {
	besidePython := func(name, contender string, tasks int, factor float64) race {
		r := race{name: name}
		r.enter("Headroom", contender, job{Tasks: tasks})
		r.enter("Python", "python-"+contender, job{Tasks: tasks})
		r.atLeast(factor, rate, "Headroom", "Python")
		return r
	}
	return []race{
		besidePython("Pipelines, a group of 5,000", "group", 5000, 10),
		besidePython("Pipelines, collecting 5,000 results", "collect", finishedTasks, 5),
		besidePython("Pipelines, a round trip", "round-trip", 300, 1),
	}
}

func shapes() (all []race) {
	for _, s := range []size{
		{"20 nested structs", job{Shape: "structs", Size: 20, Tasks: 15_000}},
		{"2,000 nested structs", job{Shape: "structs", Size: 2000, Tasks: 1000}},
		{"30 KB of Chinese", job{Shape: "chinese", Size: 30_000, Tasks: 5000}},
		{"5,000 floats", job{Shape: "floats", Size: 5000, Tasks: 1000}},
		{"50 small headers", job{Shape: "headers", Size: 50, Tasks: 8000}},
		{"TLS, 100 B", job{Shape: "text", Size: 100, Tasks: 20_000, TLS: true}},
		{"TLS, 100 KB", job{Shape: "text", Size: 100_000, Tasks: 1500, TLS: true}},
	} {
		r, j := race{name: "Shapes, " + s.name}, s.job.from(256)
		r.enter("Send", "send", j)
		r.enter("plain", "plain", j)
		r.show(cpu, "Send", "plain")
		if j.Shape == "structs" {
			for _, format := range []job{{Serializer: "pickle"}, {Serializer: "msgpack"}, {Compression: "zlib"}, {Compression: "zstd"}} {
				j.Serializer, j.Compression = format.Serializer, format.Compression
				name := "Send, " + j.Serializer + j.Compression
				r.enter(name, "send", j)
				r.show(cpu, name, "plain")
			}
		}
		all = append(all, r)
	}
	return all
}
