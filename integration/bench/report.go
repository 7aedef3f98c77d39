package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// figure is something that the report shows of a run.
type figure struct {
	name string
	of   func(measurement) float64
}

var (
	rate        = figure{"tasks/s", func(m measurement) float64 { return float64(m.Tasks) / m.Seconds }}
	duration    = figure{"time", func(m measurement) float64 { return m.Seconds / float64(m.Tasks) }}
	cpu         = figure{"CPU µs/task", func(m measurement) float64 { return m.CPUSeconds * 1e6 / float64(m.Tasks) }}
	allocations = figure{"allocs/task", func(m measurement) float64 { return math.Round(m.Allocations / float64(m.Tasks)) }}
	peak        = figure{"peak MB", func(m measurement) float64 { return m.PeakBytes / 1e6 }}
	p50         = figure{"p50 µs", func(m measurement) float64 { return m.P50 * 1e6 }}
	p99         = figure{"p99 µs", func(m measurement) float64 { return m.P99 * 1e6 }}
)

// summary returns the median, and half the range as a share of it.
func (f figure) summary(runs []measurement) (median, spread float64) {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = f.of(run)
	}
	slices.Sort(values)
	median = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	return median, (values[len(values)-1] - values[0]) / 2 / median
}

// round keeps three significant digits.
func round(value float64) string {
	rounded := must(strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64))
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func printRace(r race, runs map[string][]measurement) {
	columns := []figure{rate, cpu, allocations, peak, p50, p99}
	fmt.Printf("\n### %s\n\n| Contender |", r.name)
	for _, column := range columns {
		fmt.Printf(" %s |", column.name)
	}
	fmt.Print("\n| --- | --: | --: | --: | --: | --: | --: |\n")
	for _, entry := range r.entries {
		if len(runs[entry.name]) == 0 {
			continue
		}
		fmt.Printf("| %s |", entry.name)
		for _, column := range columns {
			switch median, spread := column.summary(runs[entry.name]); {
			case median == 0 && (column.name != allocations.name || contenders[entry.job.Contender] == nil):
				fmt.Print(" |")
			case median == 0 || spread < 0.005:
				fmt.Printf(" %s |", round(median))
			default:
				fmt.Printf(" %s ±%.0f%% |", round(median), 100*spread)
			}
		}
		fmt.Println()
	}
}

type verdict struct {
	race string
	target
	ratio float64
}

func judge(r race, runs map[string][]measurement) (verdicts []verdict) {
	for _, t := range r.targets {
		if len(runs[t.of]) > 0 && len(runs[t.to]) > 0 {
			of, _ := t.figure.summary(runs[t.of])
			to, _ := t.figure.summary(runs[t.to])
			verdicts = append(verdicts, verdict{r.name, t, of / to})
		}
	}
	return verdicts
}

func printVerdicts(verdicts []verdict) {
	fmt.Print("\n### Targets\n\n| Race | Figure | Ratio of | Measured | Target | |\n| --- | --- | --- | --: | --: | --- |\n")
	outcomes := map[bool]string{true: "met", false: "**missed**"}
	for _, v := range verdicts {
		var bound, outcome string
		switch {
		case v.atMost > 0:
			bound, outcome = "≤ "+round(v.atMost), outcomes[v.ratio <= v.atMost]
		case v.atLeast > 0:
			bound, outcome = "≥ "+round(v.atLeast), outcomes[v.ratio >= v.atLeast]
		}
		fmt.Printf("| %s | %s | %s ÷ %s | %s | %s | %s |\n", v.race, v.figure.name, v.of, v.to, round(v.ratio), bound, outcome)
	}
}
