package redislink

import (
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/internal/transport"
)

// The starts of Redis's error replies, by what they mean for a sender.
var (
	refusals = []string{
		"NOAUTH", "WRONGPASS", "NOPERM", "DENIED", "ERR invalid password", "ERR AUTH", "ERR Client sent AUTH",
		"ERR DB index is out of range", "ERR SELECT is not allowed",
	}
	// The server will be ready later.
	delays = []string{"LOADING", "BUSY", "TRYAGAIN", "ERR max number of clients"}
	// The server is not the master, or is being replaced.
	demotions = []string{"READONLY", "MASTERDOWN", "NOREPLICAS"}
)

func startsWithAny(text string, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) })
}

// replyIn returns the server's own words, if it answered with an error.
func replyIn(err error) (text string, ok bool) {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return "", false
	}
	// An unknown command is quoted back, and its arguments may be a password.
	text, _, _ = strings.Cut(reply.Error(), ", with args beginning with")
	return text, true
}

// describe gives an error of go-redis its kind.
func describe(err error) *transport.Error {
	text, answered := replyIn(err)
	switch {
	case !answered:
		return &transport.Error{Err: err}
	case startsWithAny(text, refusals):
		return &transport.Error{Kind: transport.ErrAccessRefused, Text: text}
	case startsWithAny(text, delays):
		return &transport.Error{Text: text}
	}
	return &transport.Error{Kind: transport.ErrRejected, Text: text}
}
