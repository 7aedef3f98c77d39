package cli_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/celery-headroom/headroom/integration/rig"
)

type summary struct {
	Sent, Unknown int
	NotSent       int `json:"not_sent"`
	NextLine      int `json:"next_line"`
}

func summaryOf(t *testing.T, stdout string) summary {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	return decode[struct{ Summary summary }](t, lines[len(lines)-1]).Summary
}

func numbered(n int) string {
	var text strings.Builder
	for line := 1; line <= n; line++ {
		fmt.Fprintf(&text, "{\"id\": \"%d\"}\n", line)
	}
	return text.String()
}

func TestFromRunsTheGoodRecordsAndNamesTheBad(t *testing.T) {
	t.Parallel()
	file := write(t, "\ufeff"+strings.Join([]string{
		`{"args": [1, 2]}`,
		``,
		`{"args": [1,`,
		`{"task": "probe.context"}`,
		`{"args": [1, 2], "headers": {"id": 1}}`,
		`{"args": [1, 2], "exchange": "nowhere", "routing_key": "x"}`,
		`{"args": ["a", "b"]}`,
	}, "\r\n"))
	for name, s := range map[string]*site{"RabbitMQ": stockSite(t), "Redis": redisSite(t)} {
		got := s.run(t, 7, "send", "rig.add", "--from", file, "--header-pickle", "context="+contextFile(t), "--store="+s.store)
		contains(t, got.stderr, "line 3: not sent: invalid JSON", "line 5: not sent: invalid task", "line 6: not sent: unroutable", "Sent 3 tasks", "Not sent: 3.")
		var results []string
		for text := range strings.Lines(got.stdout) {
			line, id, _ := strings.Cut(strings.TrimSpace(text), "\t")
			results = append(results, line+"="+string(s.backend.Wait(t, id).Result))
		}
		if got := strings.Join(results, " "); got != `1=3 4=1000 7="ab"` {
			t.Errorf("%s: the results by line are %s", name, got)
		}
	}
}

func TestFromStopsAtCtrlCAndResumesInOrder(t *testing.T) {
	t.Parallel()
	const records = 12_000
	vhost := rig.Pairs()[0].Vhost(t)
	queue, sh := vhost.Queue(t, nil), at(vhost.URL, "")
	args := []string{"send", "t", "--queue", queue, "--json", "--from", write(t, numbered(records))}

	// The command cannot finish while its output, which is more than a pipe holds, is unread.
	cmd := sh.command(t, args...)
	stdout := start(t, cmd.StdoutPipe, cmd.Start)
	if _, err := stdout.Peek(1); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	printed, _ := io.ReadAll(stdout)
	_ = cmd.Wait()
	first := summaryOf(t, string(printed))
	if cmd.ProcessState.ExitCode() != 130 || first.Sent >= records || first.NextLine != first.Sent+1 || first.Unknown != 0 {
		t.Fatalf("%v, with %+v", cmd.ProcessState, first)
	}
	if queued, listed := waiting(t, vhost, queue), bytes.Count(printed, []byte(`"status":"sent"`)); queued != first.Sent || listed != first.Sent {
		t.Fatalf("%d are queued and %d listed, but the summary says %d", queued, listed, first.Sent)
	}

	sh.run(t, 0, append(args, "--quiet", "--start-line", fmt.Sprint(first.NextLine))...)
	if queued := waiting(t, vhost, queue); queued != records {
		t.Fatalf("%d are queued, want %d", queued, records)
	}
	deliveries, err := rig.Channel(t, vhost.URL).Consume(queue, "", true, false, false, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	for line := 1; line <= records; line++ {
		if got := (<-deliveries).CorrelationId; got != fmt.Sprint(line) {
			t.Fatalf("task %d in the queue is that of line %q", line, got)
		}
	}
}

func start(t *testing.T, pipe func() (io.ReadCloser, error), start func() error) *bufio.Reader {
	t.Helper()
	stdout, err := pipe()
	if err == nil {
		err = start()
	}
	if err != nil {
		t.Fatal(err)
	}
	return bufio.NewReader(stdout)
}

func TestFromSendsEachLineOfASlowPipeAtOnce(t *testing.T) {
	t.Parallel()
	cmd := at(rig.RedisDB(t).URL, "").command(t, "send", "t", "--from", "-")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout := start(t, cmd.StdoutPipe, cmd.Start)
	for line := 1; line <= 2; line++ {
		fmt.Fprintf(stdin, "{\"id\": \"id%d\"}\n", line)
		if got, err := stdout.ReadString('\n'); got != fmt.Sprintf("%d\tid%[1]d\n", line) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("%v, want exit code 130", err)
	}
	contains(t, stderr.String(), "Sent 2 tasks", "--start-line 3")
}

func TestFromStopsWhenTheStoreFails(t *testing.T) {
	t.Parallel()
	vhost := rig.Pairs()[0].Vhost(t)
	queue := vhost.Queue(t, nil)
	large := fmt.Sprintf(`{"headers": {"text": %q}}`+"\n", strings.Repeat("x", 120_000))
	got := summaryOf(t, at(vhost.URL, "").run(t, 7, "send", "t", "--queue", queue, "--json", "--from", write(t, "{}\n"+large+large),
		"--store", fmt.Sprintf("redis://127.0.0.1:%d", rig.FreePort(t))).stdout)
	if got.Sent != 1 || got.NextLine != 2 || waiting(t, vhost, queue) != 1 {
		t.Errorf("the summary is %+v", got)
	}
}

func TestFromKeepsConstantMemory(t *testing.T) {
	if !rig.Soak() {
		t.Skip("a soak test: it sends a million tasks")
	}
	broker := rig.RedisDB(t)
	peak := func(records int) int64 {
		cmd := at(broker.URL, "").command(t, "send", "t", "--quiet", "--from", "-")
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			defer stdin.Close()
			chunk := numbered(10_000)
			for range records / 10_000 {
				_, _ = io.WriteString(stdin, chunk)
				broker.Client.Del(t.Context(), "celery")
			}
		}()
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	}
	short, long := peak(100_000), peak(1_000_000)
	if t.Logf("peak resident size: %d, and %d with ten times the records", short, long); long > 2*short {
		t.Error("the memory grew with the file")
	}
}

func TestASecondSignalNamesTheTasksInDoubt(t *testing.T) {
	t.Parallel()
	broker := rig.OpenRedis(t, rig.StartRedis(t, rig.RedisOptions{}).URL)
	if err := broker.Client.Do(t.Context(), "client", "pause", rig.Patience.Milliseconds(), "write").Err(); err != nil {
		t.Fatal(err)
	}
	cmd := at(broker.URL, "").command(t, "send", "t", "--from", write(t, `{"id": "x"}`))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	start(t, cmd.StdoutPipe, cmd.Start)
	rig.Eventually(t, "the task to be held up", func() bool {
		return strings.Contains(broker.Client.Info(t.Context(), "clients").Val(), "blocked_clients:1")
	})
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Process.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 5 {
		t.Errorf("%v, want exit code 5", err)
	}
	contains(t, stderr.String(), "line 1: task x may have been sent", "Outcome unknown: 1.")
}
