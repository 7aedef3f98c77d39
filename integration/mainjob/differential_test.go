package mainjob

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

// call is one call of jobs.observe, written in both languages.
type call struct {
	name   string
	task   celery.Task
	python string // the keyword arguments of apply_async
	// ownRepr says that Python's argsrepr and kwargsrepr are not the model here.
	ownRepr bool
}

// request is what jobs.observe saw: each attribute of its request, described.
type request map[string]string

// compareWithPython sends each call from Go and from the site's own Celery, and
// fails for any attribute of the task's request in which the two differ.
func compareWithPython(t *testing.T, site *rig.Site, calls []call) {
	t.Helper()
	client, prefix := clientFor(t, site, celery.Config{}), rig.Name("call")
	id := func(sender string, i int) string { return prefix + "-" + sender + "-" + strconv.Itoa(i) + "-id" }

	start := time.Now()
	sources := map[string]string{}
	for i, c := range calls {
		sources[id("python", i)] = c.python
	}
	encoded, err := json.Marshal(sources)
	rig.Check(t, err)
	site.App.Run(t, "import apply_async\napply_async.send_all()", string(encoded))
	failures := make([]error, len(calls))
	for i, c := range calls {
		c.task.Name, c.task.ID = "jobs.observe", id("go", i)
		_, failures[i] = client.Send(t.Context(), c.task)
	}
	end := time.Now()

	for i, c := range calls {
		t.Run(c.name, func(t *testing.T) {
			rig.Check(t, failures[i])
			got, want := observed(t, site, id("go", i)), observed(t, site, id("python", i))
			for _, seen := range []request{got, want} {
				seen.maskTime(t, "eta", c.task.Countdown, start, end)
				seen.maskTime(t, "expires", c.task.ExpiresIn, start, end)
				seen.maskIncidentals(c)
			}
			names := maps.Clone(got)
			maps.Copy(names, want)
			for _, name := range slices.Sorted(maps.Keys(names)) {
				wantEqual(t, "request."+name, got[name], want[name])
			}
		})
	}
	wantNoBrokerError(t, site.Vhost)
}

func observed(t *testing.T, site *rig.Site, id string) (seen request) {
	t.Helper()
	rig.Eventually(t, "task "+id+" to run", func() bool {
		record, err := site.Backend.Client.Get(t.Context(), "seen-"+id).Bytes()
		if errors.Is(err, redis.Nil) {
			return false
		}
		rig.Check(t, err)
		rig.Check(t, json.Unmarshal(record, &seen))
		return true
	})
	return seen
}

// maskTime checks a time that is counted from the send, and takes it out.
func (r request) maskTime(t *testing.T, name string, delay time.Duration, start, end time.Time) {
	t.Helper()
	if delay == 0 {
		return
	}
	at, err := time.Parse(time.RFC3339Nano, strings.Trim(r[name], "'"))
	rig.Check(t, err)
	if sent := at.Add(-delay); sent.Before(start) || sent.After(end) {
		t.Errorf("request.%s is %v; want %v after a send between %v and %v", name, at, delay, start, end)
	}
	delete(r, name)
}

// maskIncidentals takes out what tells two senders apart and has no bearing on the task.
func (r request) maskIncidentals(c call) {
	// The sender's process, and its reply queue, which only rpc:// uses.
	_, r["origin"], _ = strings.Cut(r["origin"], "@")
	delete(r, "reply_to")
	delete(r, "properties.reply_to")
	// The raw table, from which Headroom leaves out the nulls. Its entries are compared as attributes.
	delete(r, "properties.application_headers")
	// The milliseconds that were left at the send.
	if milliseconds, ok := r["properties.expiration"]; ok {
		r["properties.expiration"] = strconv.Itoa(len(milliseconds)) + " digits"
	}
	// amqp091-go writes no priority for 0, which is the same to the broker.
	if r["properties.priority"] == "0" {
		delete(r, "properties.priority")
		r["delivery_info.priority"] = "None"
	}
	if c.ownRepr {
		delete(r, "argsrepr")
		delete(r, "kwargsrepr")
	}
}
