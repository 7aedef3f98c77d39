package doctor

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// probe is always the same, so a store never holds more than one.
const probe = "headroom doctor"

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(url)), "://")
	return scheme
}

// redisLocation returns a Redis URL's servers and database, or "".
func (e *Exam) redisLocation(url string) string {
	target, err := redisurl.Parse(url, redisurl.Options{MasterName: e.Config.Results.MasterName})
	if err != nil {
		return ""
	}
	return target.Location
}

func (e *Exam) checkBackend(ctx context.Context) {
	url := e.Config.ResultBackend
	if scheme := schemeOf(url); scheme == "" || scheme == "disabled" {
		e.report.add(Note, "backend.none", "", "None is set, so tasks can be sent but their results cannot be read.", "")
		return
	} else if scheme == "rpc" {
		e.report.add(Good, "backend.access", "rpc://", "results come through the broker, to the sender only; chords cannot run", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	switch _, err := e.Client.Result(probe).State(ctx); {
	case errors.Is(err, celery.ErrResultUnavailable):
		e.report.add(Warning, "backend.access", "", "It is neither Redis nor rpc://, so tasks can be sent but their results cannot be read from here.",
			"If you need the results, give the workers and this client a Redis backend.")
	case err != nil:
		e.report.add(Problem, "backend.access", e.redisLocation(url), strings.TrimPrefix(screen.Cause(err), "task "+probe+": "),
			"Check that Redis is running, and the host, the port and the password in the URL.")
	default:
		e.report.add(Good, "backend.access", e.redisLocation(url), "answers", "")
	}
}

func (e *Exam) compareBackend(w *worker) {
	const advice = "Give the workers and this client the same result backend."
	ours := e.Config.ResultBackend
	isRedis := redisurl.IsRedis(ours)
	switch {
	case w.backend == "" || !isRedis && schemeOf(ours) != "rpc":
	case schemeOf(w.backend) == "disabled":
		e.report.add(Problem, "backend.workers", w.name, "stores no results, so a wait for one never ends", advice)
	case isRedis != redisurl.IsRedis(w.backend) || !isRedis && schemeOf(w.backend) != "rpc":
		e.report.add(Problem, "backend.workers", w.name, "writes results to "+w.backend+", so a wait for one never ends", advice)
	case isRedis:
		// A URL whose certificate files are on the worker's host cannot be compared.
		if theirs := e.redisLocation(w.backend); theirs != "" && theirs != e.redisLocation(ours) {
			e.report.add(Warning, "backend.workers", w.name, "writes results to "+theirs+"; unless that is the same database, a wait for one never ends", advice)
		}
	}
}

func (e *Exam) checkStore(ctx context.Context) {
	const advice = "Check the store's URL, and that this user may write to it and read from it."
	switch {
	case e.StoreErr != nil:
		e.report.add(Problem, "store.access", "", screen.Message(e.StoreErr), advice)
		return
	case e.Store == nil:
		e.report.add(Note, "store.none", "", "None is set, so headers that do not fit move into the body.", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	if err := roundTrip(ctx, e.Store); err != nil {
		e.report.add(Problem, "store.access", "", screen.Message(err), advice)
		return
	}
	e.report.add(Good, "store.access", e.Store.Location(), "a test blob was written and read back", "")
	if _, needsSweep := e.Store.(budget.Sweeper); needsSweep {
		e.report.add(Note, "store.sweep", "", "Expired blobs stay in this kind of store until `headroom store sweep` runs.", "")
	}
}

func roundTrip(ctx context.Context, store Store) error {
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(probe)))
	if err := store.Put(ctx, key, []byte(probe), time.Now().Add(time.Minute)); err != nil {
		return err
	}
	data, err := store.Get(ctx, key)
	if err == nil && !bytes.Equal(data, []byte(probe)) {
		return fmt.Errorf("%s: a test blob came back changed", store.Location())
	}
	return err
}

func (e *Exam) compareStore(w *worker) {
	if e.Store == nil {
		return
	}
	const advice = "Give celery_headroom.install(app, store=URL) the store that this client writes to."
	ours, theirs := e.Store.Location(), w.plugin.Store
	kind := func(url string) string {
		if redisurl.IsRedis(url) {
			return "redis"
		}
		return schemeOf(url)
	}
	switch {
	case theirs == ours:
	case theirs == "":
		e.report.add(Problem, "store.workers", w.name, "reads no store, so a task whose header moved into it fails there", advice)
	case kind(theirs) != kind(ours) && strings.Contains(theirs, "://"):
		e.report.add(Problem, "store.workers", w.name, "reads "+theirs+", so a task whose header moved into "+ours+" fails there", advice)
	default:
		// Hosts and mount points can have several names.
		e.report.add(Warning, "store.workers", w.name, "reads "+theirs+"; unless that is the same place as "+ours+", a task whose header moved fails there", advice)
	}
}
