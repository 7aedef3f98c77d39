package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/input"
)

const (
	defaultTimeout = 30 * time.Second
	// closeTimeout only bounds the goodbye: by then every send has its outcome.
	closeTimeout = 2 * time.Second
)

// settings are the flags that make a client. The environment is read after they
// are parsed, never as their defaults, which help would show.
type settings struct {
	broker, backend, store  string
	serializer, compression string
	workers                 string
	timeout                 duration
	policy                  budget.Policy
	refuse, declare         bool
	maxBodySize             int
}

// duration is a positive time, in seconds or with units.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	parsed, err := input.Duration(text)
	if *d = duration(parsed); err == nil && parsed <= 0 {
		return errors.New("it must be more than 0")
	}
	return err
}

func (s *settings) addBroker(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.broker, "broker", "b", "", "the broker's `URL` (default $CELERY_BROKER_URL)")
	cmd.Flags().StringVar(&s.serializer, "serializer", "", "the `FORMAT`: json (the default), pickle or msgpack")
	complete(cmd, "serializer", "json", "pickle", "msgpack")
}

func (s *settings) addTimeout(cmd *cobra.Command, timeout time.Duration) {
	s.timeout = duration(timeout)
	cmd.Flags().Var(&s.timeout, "timeout", "give a server `SECONDS` to answer")
}

func (s *settings) addBackend(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.backend, "result-backend", "", "the backend's `URL` (default $CELERY_RESULT_BACKEND)")
}

func (s *settings) addStore(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.store, "store", "", "a file, redis or s3 `URL` (default $HEADROOM_STORE)")
}

func (s *settings) addWorkers(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.workers, "workers", "", "the oldest Celery `VERSION` in use (default 5.3)")
	complete(cmd, "workers", "5.2", "5.3", "5.4", "5.5", "5.6")
}

// addSending adds all that decides how a task is sent.
func (s *settings) addSending(cmd *cobra.Command) {
	s.addBroker(cmd)
	flags := cmd.Flags()
	flags.StringVar(&s.compression, "compression", "", "compress the body by `METHOD`: gzip, zlib or zstd")
	complete(cmd, "compression", "gzip", "zlib", "zstd", "none")
	s.addWorkers(cmd)
	s.addStore(cmd)
	flags.IntVar(&s.policy.StoreThreshold, "store-threshold", 0, "move values under `BYTES` into the body instead")
	flags.Var((*duration)(&s.policy.Retention), "retention", "keep blobs for `SECONDS` past the ETA (default 168h)")
	flags.BoolVar(&s.refuse, "refuse", false, "fail rather than move a header")
	flags.StringArrayVar(&s.policy.Pinned, "pin", nil, "never move the header `NAME`")
	flags.IntVar(&s.policy.Reserve, "reserve", 0, "keep `BYTES` of the frame free (default an eighth)")
	flags.IntVar(&s.maxBodySize, "max-body-size", 0, "the largest body in `BYTES` that the broker takes")
	flags.BoolVar(&s.declare, "declare", false, "create the queue if it is missing")
	s.addBackend(cmd)
	s.addTimeout(cmd, defaultTimeout)
	cmd.MarkFlagsMutuallyExclusive("refuse", "store")
}

func (s *settings) storeURL() string {
	if s.refuse {
		return ""
	}
	return strings.TrimSpace(cmp.Or(s.store, os.Getenv("HEADROOM_STORE")))
}

// config returns the environment's settings with the flags over them, and no store.
func (s *settings) config() (celery.Config, error) {
	config, err := celery.ConfigFromEnv()
	config.BrokerURL = cmp.Or(s.broker, config.BrokerURL)
	config.ResultBackend = cmp.Or(s.backend, config.ResultBackend)
	config.Serializer = cmp.Or(s.serializer, config.Serializer)
	config.Compression = cmp.Or(s.compression, config.Compression)
	config.Workers = cmp.Or(celery.Workers(s.workers), config.Workers)
	config.Timeout, config.Broker.MaxBodySize, config.Budget = time.Duration(s.timeout), s.maxBodySize, s.policy
	// Reading a pickle runs no code, and is bounded in time and memory.
	config.Results.AcceptPickle = true
	if s.refuse {
		config.Budget.Overflow = budget.Refuse
	}
	if s.declare {
		config.DeclareMissing = &celery.Queue{}
	}
	return config, err
}

func newClient(config celery.Config) (*celery.Client, error) {
	if config.BrokerURL == "" {
		return nil, errors.New("no broker is named; pass --broker URL or set CELERY_BROKER_URL")
	}
	return celery.New(config)
}

// connect tries each node once, so that a wrong address fails at once and not at
// the timeout.
func connect(ctx context.Context, config celery.Config) (*celery.Client, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		closeClient(client)
		return nil, exit.Unavailable.Wrap(fmt.Errorf("cannot use the broker: %w", err))
	}
	return client, nil
}

func closeClient(client *celery.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = client.Close(ctx)
}
