package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/protocol/pickle"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// TestMain keeps the tests from reaching a developer's own broker.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CELERY_") || strings.HasPrefix(name, "HEADROOM_") || name == "BROKER_URL" {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// headroom returns both streams, and fails the test unless the command exits with code.
func headroom(t *testing.T, code exit.Code, stdin string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	a := &app{stdin: strings.NewReader(stdin), stdout: &out, stderr: &out, abort: t.Context()}
	if got := a.run(t.Context(), append([]string{}, args...)); got != code {
		t.Fatalf("headroom %.100q exits with %d, want %d:\n%s", args, got, code, &out)
	}
	return out.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func pickled(t *testing.T, v any) string {
	t.Helper()
	data, err := pickle.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestExplainChart(t *testing.T) {
	documents := make([]any, 200)
	for i := range documents {
		documents[i] = fmt.Sprintf("%01000d", i)
	}
	context := pickled(t, map[string]any{
		"account": pyvalue.Object{Module: "billing", Class: "Account", State: map[string]any{"token": "hunter2"}},
		"search":  map[string]any{"documents": documents, "query": "q"},
		"logo":    make([]byte, 40_000),
	})
	got := headroom(t, exit.Overflow, context, "explain", "reports.render", "--header-pickle", "context=-", "-H", "言語=zh")
	// The totals vary with the host's name and the process id.
	contains(t, got, `reports.render → queue celery

  header                  bytes     limit 114,680 ╷
  context               241,`, `  █████████████████│▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒  → body
  言語                       14  ▏                │
`, `
  context is a pickled dict, 3 keys
  ├ search                  83%  dict, 2 keys
  │ ├ documents             83%  list, 200 × str
  │ └ query                 <1%  str, 1 character
  ├ logo                    17%  bytes, 40,000 bytes
  └ account                 <1%  billing.Account
  Loading it imports billing.Account.

! Does not fit unmoved: context moves into the body.
  Stock workers run this task. To retry it they need the plug-in.
`)
	for line := range strings.Lines(got) {
		if screen.Columns(line) > 80 || strings.Contains(line, "hunter2") {
			t.Errorf("the line %q is too wide or shows a value", line)
		}
	}
}

func TestExplainVerdicts(t *testing.T) {
	store := filepath.Join(t.TempDir(), "store")
	for _, test := range []struct {
		size  int
		flags []string
		code  exit.Code
		says  string
	}{
		{100, nil, exit.OK, "✓ Fits"},
		{115_000, nil, exit.Overflow, "they need no plug-in"},
		{10_000, []string{"--frame-max=8192"}, exit.Overflow, "limit 6,136"},
		{200_000, []string{"--store=file://" + filepath.ToSlash(store)}, exit.Overflow, "Workers need the plug-in"},
		{200_000, []string{"--refuse"}, exit.Overflow, "✗ Cannot be sent"},
		{200_000, []string{"--pin=big"}, exit.Overflow, "✗ Cannot be sent"},
		{200_000, []string{"--max-body-size=1000"}, exit.Invalid, "--max-body-size"},
		{200_000, []string{"--broker=redis://unused.invalid"}, exit.OK, "Redis has no frames"},
		{100, []string{"--header-json=n=NaN"}, exit.Overflow, "n moves into the body"},
		{100, []string{"--color=always"}, exit.OK, "\x1b[32m"},
	} {
		contains(t, headroom(t, test.code, strings.Repeat("\xff", test.size), append([]string{"explain", "t", "--header-file=big=-"}, test.flags...)...), test.says)
	}
	if _, err := os.Stat(store); err == nil {
		t.Error("explain created the store")
	}
}

func TestExplainFindsTheLimitToTheByte(t *testing.T) {
	var report struct{ Limit, Unmoved int }
	if err := json.Unmarshal([]byte(headroom(t, exit.OK, "", "explain", "t", "-H", "h=", "--json")), &report); err != nil {
		t.Fatal(err)
	}
	full := "h=" + strings.Repeat("x", report.Limit-report.Unmoved)
	contains(t, headroom(t, exit.OK, "", "explain", "t", "-H", full), "0 bytes to spare", "100%")
	contains(t, headroom(t, exit.Overflow, "", "explain", "t", "-H", full+"x"), "│▒", "101%")
}

func TestExplainManyHeadersAndRecords(t *testing.T) {
	headers := map[string]string{}
	for i := range 3000 {
		headers[fmt.Sprint("h", i)] = strings.Repeat("x", 50)
	}
	data, _ := json.Marshal(headers)
	contains(t, headroom(t, exit.Overflow, string(data), "explain", "t", "--headers=@-"), "2,988 more", "headers move into the body")
	file := "{}\n" + `{"headers": ` + string(data) + "}\n"
	contains(t, headroom(t, exit.Overflow, file, "explain", "t", "--from=-"), "2 records: 1 fit, 1 would have headers moved, 0", "Line 2 has")
	contains(t, headroom(t, exit.Invalid, file+"oops", "explain", "t", "--from=-", "--json"), `"line":3}`, `"bad":1`)
}

func TestFilesCannotSendControlCodes(t *testing.T) {
	const code = "\x1b[2J\u009b\u202e\r"
	data := pickled(t, map[string]any{code: 1})
	for _, format := range []string{"--json", "--color=never"} {
		for _, got := range []string{
			headroom(t, exit.OK, data, "explain", code, format, "--queue", code, "--header-pickle", code+"x=-"),
			headroom(t, exit.OK, "\x80\x04\x8c\x04\x1b[2J\x8c\x01\a\x93)\x81.", "explain", "t", format, "--header-pickle", "h=-"),
			headroom(t, exit.Invalid, `{"\u001b[2J\u009b": 1}`+"\n"+code, "explain", "t", format, "--from=-"),
			headroom(t, exit.Invalid, "", "explain", "t", format, "--args=@"+code),
			headroom(t, exit.Invalid, "", format, "--"+code),
		} {
			if strings.ContainsAny(got, "\x1b\u009b\u202e\r\a") {
				t.Errorf("a control code got through: %q", got)
			}
		}
	}
}

func TestMistakesAreNamedInTextAndJSON(t *testing.T) {
	for command, want := range map[string]string{
		"sned":                                   "did you mean send",
		"store swep":                             "unknown command",
		"completion zhs":                         "unknown command",
		"send":                                   "one task NAME",
		"send t":                                 "CELERY_BROKER_URL",
		"send t --bogus":                         "unknown flag",
		"send t -a {}":                           "--args: it must be a JSON array",
		"send t -H tenant":                       "name first",
		"send t -H a=1 --header-json a=2":        "given twice",
		"send t -a @- -k @-":                     "standard input already",
		"send t --eta tomorrow":                  "ISO 8601",
		"send t --wait":                          "Redis or rpc://",
		"send t --timeout 0":                     "more than 0",
		"send t --routing-key k":                 "needs an exchange",
		"send t --from - --id x":                 "[from id]",
		"send t --from missing.jsonl":            "missing.jsonl",
		"send t -b localhost":                    "the broker URL must begin with",
		"explain t -H id=1":                      "reserved",
		"explain t --store /var/lib/headroom":    "must be a URL",
		"explain t --reserve 200000":             "leaves nothing",
		"explain t --workers 4.4":                "--workers is",
		"explain t --color sometimes":            "auto, always or never",
		"result id":                              "Redis backend",
		"revoke id --signal KILL":                "needs --terminate",
		"inspect shutdown":                       "only asks",
		"store sweep":                            "HEADROOM_STORE",
		"amqp://ann:hunter2@host":                "ann:***@host",
		"send t --timeout amqp://a:hunter2@host": "a:***@host",
	} {
		args := strings.Fields(command)
		text := headroom(t, exit.Invalid, "[]", args...)
		var document struct {
			Error struct{ Kind, Message string }
		}
		if err := json.Unmarshal([]byte(headroom(t, exit.Invalid, "[]", append(args, "--json")...)), &document); err != nil {
			t.Errorf("%s: %v", command, err)
		}
		if !strings.Contains(text, want) || strings.Contains(text, "hunter2") || text != "headroom: "+document.Error.Message+"\n" || document.Error.Kind != "invalid" {
			t.Errorf("%s: got %q and %+v, want %q", command, text, document, want)
		}
	}
}

func TestHelpHasExamplesAndNoPassword(t *testing.T) {
	for _, name := range []string{"CELERY_BROKER_URL", "CELERY_RESULT_BACKEND", "HEADROOM_STORE"} {
		t.Setenv(name, "redis://:hunter2@unused.invalid")
	}
	for _, command := range []string{"", "send", "explain", "doctor", "result", "revoke", "inspect", "store sweep", "version"} {
		if got := headroom(t, exit.OK, "", strings.Fields(command+" --help")...); !strings.Contains(got, "Examples:") || strings.Contains(got, "hunter2") {
			t.Errorf("the help of %q is:\n%s", command, got)
		}
	}
}

func TestCompletionAndVersion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		contains(t, headroom(t, exit.OK, "", "completion", shell), "__complete")
	}
	contains(t, headroom(t, exit.OK, "", "__complete", "inspect", "act"), "active_queues")
	contains(t, headroom(t, exit.OK, "", "__complete", "send", "--serializer", ""), "msgpack")
	contains(t, headroom(t, exit.OK, "", "--version", "--json"), `"spill_format":1`)
}

func TestTheManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"send", "explain", "doctor", "result", "revoke", "inspect", "store sweep"} {
		for _, word := range strings.Fields(headroom(t, exit.OK, "", strings.Fields(command+" --help")...)) {
			if flag := strings.TrimRight(word, ",."); strings.HasPrefix(flag, "--") && !bytes.Contains(manual, []byte(flag)) {
				t.Errorf("docs/cli.md lacks %s of %s", flag, command)
			}
		}
	}
}
