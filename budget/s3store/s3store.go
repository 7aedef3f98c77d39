// Package s3store keeps spilled headers in S3, or a server that speaks its API.
//
// S3 cannot prolong an object, nor delete one only if it has expired. So a blob
// is a few objects under <prefix>/<key>/, none of which is ever changed:
//
//	alive-until-<Unix seconds>  a lease: the blob lives until the latest one
//	condemned-<id>              a sweep is about to delete that copy
//	data-<id>                   a copy of the blob
//
// A writer adds its lease and then looks for a copy that is not condemned. A
// sweep condemns a copy and then looks for a lease. So one always sees the
// other, and a writer that comes too late uploads a new copy.
package s3store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
)

// MaxSize is the largest blob, which is the most that S3 takes in one request.
const MaxSize = 5 << 30

// Client is the part of *s3.Client that the store uses.
type Client interface {
	s3.ListObjectsV2APIClient
	GetObject(context.Context, *s3.GetObjectInput, ...func(*s3.Options)) (*s3.GetObjectOutput, error)
	PutObject(context.Context, *s3.PutObjectInput, ...func(*s3.Options)) (*s3.PutObjectOutput, error)
	DeleteObject(context.Context, *s3.DeleteObjectInput, ...func(*s3.Options)) (*s3.DeleteObjectOutput, error)
}

// Store is a [budget.Sweeper] on a bucket. Blobs stay until Sweep is called.
type Store struct {
	client Client
	bucket string
	prefix string // empty, or with a slash at its end
	writes blob.Writes
}

var _ budget.Sweeper = (*Store)(nil)

// Put implements [budget.Store].
func (s *Store) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	size := int64(len(data))
	if size > MaxSize {
		return s.wrap(fmt.Errorf("a blob of %d bytes is more than the %d that S3 takes", size, int64(MaxSize)))
	}
	return s.wrap(s.writes.Put(ctx, key, until, func(until int64) (int64, error) {
		found, err := s.look(ctx, key)
		if err != nil {
			return 0, err
		}
		life := found.life()
		if life < until {
			life = until + max(0, until-time.Now().Unix())/100 // later senders then need no lease of their own
			if found, err = s.lease(ctx, found, life, size); err != nil {
				return 0, err
			}
		}
		if found.hasSafeCopy(size) {
			return life, nil
		}
		return life, s.put(ctx, key, dataPrefix+blob.NewID(), data)
	}))
}

// lease adds a lease. If it returns a safe copy, no sweep can miss the lease.
func (s *Store) lease(ctx context.Context, found folder, until, size int64) (folder, error) {
	if err := s.put(ctx, found.key, blob.TimeName(leasePrefix, until), nil); err != nil {
		return found, err
	}
	for _, older := range found.leases[:min(2, len(found.leases))] {
		_ = s.remove(ctx, found.key, blob.TimeName(leasePrefix, older)) // a sweep removes what we may not
	}
	if !found.hasSafeCopy(size) {
		return found, nil
	}
	return s.look(ctx, found.key)
}

// Get implements [budget.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := blob.CheckKey(key); err != nil {
		return nil, s.wrap(err)
	}
	for range blob.Attempts {
		found, err := s.look(ctx, key)
		if err != nil {
			return nil, s.wrap(err)
		}
		if len(found.copies) == 0 {
			return nil, s.wrap(fmt.Errorf("%w: %s", budget.ErrBlobNotFound, key))
		}
		data, err := s.download(ctx, key, found.fullest())
		if _, swept := errors.AsType[*types.NoSuchKey](err); !swept {
			return data, s.wrap(err)
		}
	}
	return nil, s.wrap(blob.ErrContended)
}

func (s *Store) download(ctx context.Context, key string, c dataCopy) ([]byte, error) {
	if c.size < 0 || c.size > MaxSize {
		return nil, fmt.Errorf("blob %s has %d bytes; the limit is %d", key, c.size, int64(MaxSize))
	}
	reply, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.object(key, dataPrefix+c.id)})
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data := bytes.NewBuffer(make([]byte, 0, c.size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(reply.Body, c.size+1)); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

func (s *Store) put(ctx context.Context, key, name string, data []byte) error {
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: s.object(key, name), Body: bytes.NewReader(data)})
	return err
}

func (s *Store) remove(ctx context.Context, key, name string) error {
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: s.object(key, name)})
	return err
}

func (s *Store) object(key, name string) *string { return aws.String(s.prefix + key + "/" + name) }

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Location(), err)
}
