package s3store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/budget/storetest"
)

// bucket is the least that S3 promises: it lists one object a page, so nothing
// is a snapshot. Each request takes a random time, and may fail.
type bucket struct {
	mu       sync.Mutex
	objects  map[string][]byte
	random   *rand.Rand
	failures int // one request in so many fails after it took effect; 0 for none
}

func (b *bucket) request(effect func()) error {
	b.mu.Lock()
	delay := time.Duration(1+b.random.IntN(1000)) << (3 * b.random.IntN(4))
	b.mu.Unlock()
	time.Sleep(delay)
	b.mu.Lock()
	defer b.mu.Unlock()
	effect()
	if b.failures > 0 && b.random.IntN(b.failures) == 0 {
		return errors.New("connection cut")
	}
	return nil
}

func (b *bucket) ListObjectsV2(_ context.Context, in *s3.ListObjectsV2Input, _ ...func(*s3.Options)) (*s3.ListObjectsV2Output, error) {
	out := new(s3.ListObjectsV2Output)
	return out, b.request(func() {
		for _, name := range slices.Sorted(maps.Keys(b.objects)) {
			if strings.HasPrefix(name, *in.Prefix) && name > aws.ToString(in.ContinuationToken) {
				out.Contents = []types.Object{{Key: &name, Size: aws.Int64(int64(len(b.objects[name])))}}
				out.IsTruncated, out.NextContinuationToken = aws.Bool(true), &name
				return
			}
		}
	})
}

func (b *bucket) GetObject(_ context.Context, in *s3.GetObjectInput, _ ...func(*s3.Options)) (*s3.GetObjectOutput, error) {
	var data []byte
	var found bool
	err := b.request(func() { data, found = b.objects[*in.Key] })
	if !found {
		return nil, &types.NoSuchKey{}
	}
	return &s3.GetObjectOutput{Body: io.NopCloser(bytes.NewReader(data))}, err
}

func (b *bucket) PutObject(_ context.Context, in *s3.PutObjectInput, _ ...func(*s3.Options)) (*s3.PutObjectOutput, error) {
	return nil, b.request(func() { b.objects[*in.Key], _ = io.ReadAll(in.Body) })
}

func (b *bucket) DeleteObject(_ context.Context, in *s3.DeleteObjectInput, _ ...func(*s3.Options)) (*s3.DeleteObjectOutput, error) {
	return nil, b.request(func() { delete(b.objects, *in.Key) })
}

// Sweeps and writers meet on an expired blob in thousands of orders, and some
// die half-way. A blob whose Put succeeded must be there, and must leave no trace
// once its time is over.
func TestNoOrderOfRequestsLosesABlob(t *testing.T) {
	data := []byte("a header")
	key := storetest.Key(data)
	for seed := range uint64(2000) {
		synctest.Test(t, func(t *testing.T) {
			ctx, b := t.Context(), &bucket{objects: map[string][]byte{}, random: rand.New(rand.NewPCG(seed, 1))}
			process := func() *s3store.Store {
				store, _ := s3store.New(b, "bucket", "prefix")
				return store
			}
			if err := process().Put(ctx, key, data, time.Now().Add(-time.Hour)); err != nil {
				t.Fatal(err)
			}
			b.failures = int(seed%2) * 20
			var all sync.WaitGroup
			errs := make([]error, 1+seed%3)
			for i := range errs {
				all.Go(func() { _, _ = process().Sweep(ctx) })
				all.Go(func() { errs[i] = process().Put(ctx, key, data, time.Now().Add(time.Duration(i+1)*time.Hour)) })
			}
			all.Wait()
			b.failures = 0
			for i, putErr := range errs {
				time.Sleep(59 * time.Minute)
				_, _ = process().Sweep(ctx)
				if got, err := process().Get(ctx, key); putErr == nil && !bytes.Equal(got, data) {
					t.Fatalf("seed %d: the blob of writer %d: %v", seed, i, err)
				}
			}
			time.Sleep(4 * time.Hour)
			if _, err := process().Sweep(ctx); err != nil || len(b.objects) > 0 {
				t.Fatalf("seed %d: left %q, %v", seed, slices.Collect(maps.Keys(b.objects)), err)
			}
		})
	}
}
