package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/redisstore"
	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/celery"
)

// The contenders here are Headroom with its defaults.

var ctx = context.Background()

func (j job) config() celery.Config {
	config := celery.Config{BrokerURL: j.Broker, ResultBackend: j.Backend, Serializer: j.Serializer, Compression: j.Compression}
	config.Broker.TLS = j.tls()
	switch j.StoreKind {
	case "file":
		config.Budget.Store = must(filestore.Open(j.Store))
	case "redis":
		config.Budget.Store = must(redisstore.Open(j.Store))
	case "s3":
		config.Budget.Store = must(s3store.Open(ctx, j.Store))
	}
	return config
}

func (j job) tls() *tls.Config {
	if !j.TLS {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(j.Certificate)))
	return &tls.Config{RootCAs: roots}
}

func (j job) client() *celery.Client { return must(celery.New(j.config())) }

func send(j job) work { return sendWith(j, j.client(), j.each) }

func sendWith(j job, client *celery.Client, repeat func(func() error) work) work {
	task := j.task()
	return repeat(func() error { return errorOf(client.Send(ctx, task)) })
}

func batch(j job) work { return batchWith(j, j.client(), 5000) }

func batchWith(j job, client *celery.Client, size int) work {
	tasks := slices.Repeat([]celery.Task{j.task()}, size)
	return whole(func(n int) error {
		for ; n > 0; n -= size {
			if _, err := client.SendBatch(ctx, tasks[:min(n, size)]); err != nil {
				return err
			}
		}
		return nil
	})
}

func async(j job) work {
	client, task := j.client(), j.task()
	queue := loop(func() error { return errorOf(client.SendAsync(ctx, task)) })
	return whole(func(n int) error {
		queue(n)
		return client.Flush(ctx)
	})
}

func numbered(j job, n int) []celery.Signature {
	tasks := make([]celery.Signature, n)
	for i := range tasks {
		tasks[i] = celery.Task{Name: "rig.add", Args: []any{i, i}, Queue: j.Queue}
	}
	return tasks
}

func group(j job) work {
	client := j.client()
	return whole(func(n int) error { return errorOf(client.Send(ctx, celery.Group(numbered(j, n)...))) })
}

func collect(j job) work {
	client := j.client()
	return whole(func(n int) error {
		results := make([]*celery.Result, n)
		for i := range results {
			results[i] = client.Result(finishedID(i))
		}
		var values []int
		if err := client.Collect(ctx, results, &values); err != nil || values[n-1] != n-1 {
			return fmt.Errorf("collected %d values: %w", len(values), err)
		}
		return nil
	})
}

func roundTrip(j job) work {
	client := j.client()
	return j.each(func() error {
		var sum int
		result, err := client.Send(ctx, celery.Task{Name: "rig.add", Args: []any{1, 2}})
		if err == nil {
			err = result.Get(ctx, &sum)
		}
		if sum != 3 {
			return fmt.Errorf("1 + 2 = %d: %w", sum, err)
		}
		return nil
	})
}
