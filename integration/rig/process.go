package rig

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// process is a program in a process group of its own, with its output in a file.
type process struct {
	name, logPath string
	pid, group    int
	exited        chan struct{}
	kill          func()
}

// startProcess starts cmd and appends its output to logPath. The group's leader
// is a shell that kills the group when its standard input closes, so nothing
// outlives us even if a test panics, times out or is killed.
func startProcess(t T, name, logPath string, cmd *exec.Cmd) *process {
	t.Helper()
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Check(t, err)
	defer log.Close()

	leader := exec.Command("sh", "-c", "read _; kill -KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = leader.StdinPipe()
	Check(t, err)
	Check(t, leader.Start())

	p := &process{name: name, logPath: logPath, group: leader.Process.Pid, exited: make(chan struct{})}
	p.kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-p.group, syscall.SIGKILL)
		_ = leader.Wait()
		<-p.exited
	})
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.group}
	if err := cmd.Start(); err != nil {
		close(p.exited)
		p.kill()
		t.Fatalf("start %s: %v", name, err)
	}
	p.pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p
}

// Kill ends the process and its children with SIGKILL, and waits for it.
func (p *process) Kill() { p.kill() }

// Pid returns the id of the process.
func (p *process) Pid() int { return p.pid }

// Log returns all that the process has printed.
func (p *process) Log() string { return readFrom(p.logPath, 0) }

// Alive reports whether the process is still running.
func (p *process) Alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// WaitLog waits until the process has printed text.
func (p *process) WaitLog(t T, text string) {
	t.Helper()
	p.await(t, "print "+strconv.Quote(text), func() bool { return strings.Contains(p.Log(), text) })
}

// await is Eventually, but gives up as soon as the process exits.
func (p *process) await(t T, what string, done func() bool) {
	t.Helper()
	Eventually(t, p.name+" to "+what, func() bool {
		alive := p.Alive()
		if done() {
			return true
		}
		if !alive {
			t.Fatalf("%s exited before it could %s:\n%s", p.name, what, tail(p.Log()))
		}
		return false
	})
}

func readFrom(path string, offset int64) string {
	file, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, offset, 1<<62))
	return string(text)
}

func tail(log string) string { return log[max(0, len(log)-8000):] }

// FreePort returns a loopback TCP port that stays free until t ends, also while
// a killed server is down. It lies below the range of outgoing connections, and
// the UDP port of the same number is held to keep other test processes off it.
func FreePort(t T) int {
	t.Helper()
	for range 100 {
		port := 20000 + rand.IntN(12000)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			Check(t, listener.Close())
			return port
		}
	}
	t.Fatalf("found no free port")
	return 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
