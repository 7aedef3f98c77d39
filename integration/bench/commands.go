package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/celery-headroom/headroom/integration/rig"
)

func (k *track) buildCommand() string {
	binary := filepath.Join(rig.TempDir(k.t), "headroom")
	k.output(exec.Command("go", "build", "-C", rig.Root(), "-o", binary, "./cmd/headroom"))
	return binary
}

// timeCommand times whole processes, their start included.
func (k *track) timeCommand(j job) measurement {
	task, processes := j.task(), j.Tasks
	args := string(must(json.Marshal(task.Args)))
	command := func() *exec.Cmd {
		return exec.Command(k.command(), "send", taskName, "--broker", j.Broker, "--queue", j.Queue, "--args", args)
	}
	switch j.Contender {
	case "celery-call":
		command = func() *exec.Cmd {
			return pythonApp(j).Command(k.t, "-m", "celery", "-A", "rigapp", "call", taskName, "--queue", j.Queue, "--args", args)
		}
	case "cli-from":
		file := filepath.Join(rig.TempDir(k.t), "tasks.jsonl")
		defer os.Remove(file)
		line := `{"task": "` + taskName + `", "args": ` + args + "}\n"
		k.check(os.WriteFile(file, bytes.Repeat([]byte(line), j.Tasks), 0o600))
		processes, command = 1, func() *exec.Cmd {
			return exec.Command(k.command(), "send", "--broker", j.Broker, "--queue", j.Queue, "--from", file)
		}
	}

	m := measurement{Tasks: j.Tasks}
	for range processes {
		cmd := command()
		start := time.Now()
		k.output(cmd)
		m.Seconds += time.Since(start).Seconds()
		m.CPUSeconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	return m
}
