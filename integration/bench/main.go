// Command bench runs Headroom beside its contenders, against the same real
// servers, and prints the figures and the targets as Markdown.
//
// Each run of a contender is a process of its own, so that its CPU time and its
// peak memory are its own. The contenders of a race take turns, round by round.
package main

import (
	"flag"
	"fmt"
	"regexp"
	"runtime"

	"github.com/celery-headroom/headroom/integration/rig"
)

func main() {
	only := flag.String("race", "", "run only the races whose name matches this `regexp`")
	who := flag.String("contender", "", "run only the contenders whose name matches this `regexp`")
	rounds := flag.Int("rounds", 5, "runs of each contender")
	share := flag.Float64("scale", 1, "multiplies the number of tasks in a run")
	profiles := flag.String("profiles", "", "write a CPU profile of each Go contender into this `directory`")
	jobJSON := flag.String("job", "", "run one contender; bench passes this to itself")
	flag.Parse()
	if *jobJSON != "" {
		contend(*jobJSON)
		return
	}

	rig.Run(func(t rig.T) {
		fmt.Printf("%s on %s/%s with %d cores. Medians of %d rounds, ± half their range.\n",
			runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
		track := newTrack(t, *profiles)
		wanted, entered := regexp.MustCompile(*only), regexp.MustCompile(*who)
		var verdicts []verdict
		for _, race := range races() {
			if !wanted.MatchString(race.name) {
				continue
			}
			runs := map[string][]measurement{}
			for range *rounds {
				for _, entry := range race.entries {
					if entered.MatchString(entry.name) {
						job := entry.job
						job.Tasks = max(int(float64(job.Tasks)**share), 1)
						runs[entry.name] = append(runs[entry.name], track.run(job))
					}
				}
			}
			printRace(race, runs)
			verdicts = append(verdicts, judge(race, runs)...)
		}
		printVerdicts(verdicts)
	})
}
