package backend

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// batchKeys and batchBytes keep each command short, so that it neither stalls
	// Redis nor outlasts a socket timeout.
	batchKeys  = 2000
	batchBytes = 4 << 20
	headBytes  = 2048
	// slowestLink, in bytes a second, sets the time allowed for a larger result.
	slowestLink = 1 << 20
)

// fetch hands found the record under each key that has one. A record over the
// size limit is never transferred.
func (b *redisBackend) fetch(ctx context.Context, keys []string, found func(i int, r record)) error {
	for start := 0; start < len(keys); start += batchKeys {
		end := min(start+batchKeys, len(keys))
		err := b.fetchBatch(ctx, keys[start:end], func(i int, r record) { found(start+i, r) })
		if err != nil {
			return err
		}
	}
	return nil
}

// fetchBatch reads the head of each record, which for most is all of it, so that
// one round trip is enough.
func (b *redisBackend) fetchBatch(ctx context.Context, keys []string, found func(i int, r record)) error {
	heads := make([]*redis.StringCmd, len(keys))
	pipe := b.client.Pipeline()
	for i, key := range keys {
		heads[i] = pipe.GetRange(ctx, key, 0, headBytes-1)
	}
	if _, err := pipe.Exec(ctx); err != nil && !concernsOneKey(err) {
		return err
	}
	var long []int
	for i, cmd := range heads {
		switch head, err := cmd.Bytes(); {
		case err != nil && !concernsOneKey(err):
			return err
		case err != nil:
			found(i, record{err: err})
		case len(head) == headBytes:
			long = append(long, i)
		case len(head) > 0:
			found(i, record{data: head})
		}
	}
	return b.fetchLong(ctx, keys, long, found)
}

// fetchLong reads the keys at the given indexes, after asking for their sizes.
func (b *redisBackend) fetchLong(ctx context.Context, keys []string, indexes []int, found func(i int, r record)) error {
	sizes := make([]*redis.IntCmd, len(indexes))
	pipe := b.client.Pipeline()
	for n, i := range indexes {
		sizes[n] = pipe.StrLen(ctx, keys[i])
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	var group []int
	var groupBytes int64
	for n, i := range indexes {
		size := sizes[n].Val()
		if err := b.opts.Reader.CheckSize(size); err != nil {
			found(i, record{err: err})
			continue
		}
		if groupBytes+size > batchBytes {
			if err := b.fetchValues(ctx, keys, group, groupBytes, found); err != nil {
				return err
			}
			group, groupBytes = group[:0], 0
		}
		group, groupBytes = append(group, i), groupBytes+size
	}
	return b.fetchValues(ctx, keys, group, groupBytes, found)
}

// fetchValues reads the keys at the given indexes, which hold size bytes in all.
func (b *redisBackend) fetchValues(ctx context.Context, keys []string, indexes []int, size int64, found func(i int, r record)) error {
	if len(indexes) == 0 {
		return nil
	}
	chosen := make([]string, len(indexes))
	for n, i := range indexes {
		chosen[n] = keys[i]
	}
	client := b.client
	if usual := client.Options().ReadTimeout; usual > 0 && size > slowestLink {
		client = client.WithTimeout(usual + time.Duration(size/slowestLink)*time.Second)
	}
	values, err := client.MGet(ctx, chosen...).Result()
	if err != nil {
		return err
	}
	for n, value := range values {
		if text, ok := value.(string); ok {
			found(indexes[n], record{data: []byte(text)})
		}
	}
	return nil
}

func concernsOneKey(err error) bool { return redis.HasErrorPrefix(err, "WRONGTYPE") }

// passingReplies start the errors of a Redis that is starting, busy or failing over.
var passingReplies = []string{"LOADING", "BUSY", "MASTERDOWN", "READONLY", "TRYAGAIN", "OOM", "MISCONF", "UNBLOCKED", "ERR max number of clients"}

// permanent reports whether trying again is useless, as with a wrong password.
func permanent(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	reply, ok := errors.AsType[redis.Error](err)
	return ok && !slices.ContainsFunc(passingReplies, func(prefix string) bool {
		return strings.HasPrefix(reply.Error(), prefix)
	})
}
