package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/filestore"
	"github.com/celery-headroom/headroom/budget/redisstore"
	"github.com/celery-headroom/headroom/budget/s3store"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/doctor"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/exit"
	"github.com/celery-headroom/headroom/cmd/headroom/internal/screen"
	"github.com/celery-headroom/headroom/internal/redisurl"
)

// storeKind returns "file", "redis" or "s3".
func storeKind(address string) (string, error) {
	scheme, _, found := strings.Cut(strings.ToLower(address), "://")
	switch {
	case redisurl.IsRedis(address):
		return "redis", nil
	case found && (scheme == "file" || scheme == "s3"):
		return scheme, nil
	}
	return "", errors.New("the store must be a URL: file:///var/lib/headroom, redis://host:6379/1 or s3://bucket/prefix")
}

// openStore connects to nothing yet. The connections end with the process.
func openStore(ctx context.Context, address string) (store doctor.Store, err error) {
	kind, err := storeKind(address)
	switch kind {
	case "file":
		store, err = filestore.Open(address)
	case "redis":
		store, err = redisstore.Open(address)
	case "s3":
		store, err = s3store.Open(ctx, address)
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		return nil, exit.Unavailable.Wrap(err)
	} else if err != nil {
		return nil, err
	}
	return store, nil
}

// openExistingStore does not create a directory, which would hide a mistyped name.
func openExistingStore(ctx context.Context, address string) (doctor.Store, error) {
	if parsed, err := url.Parse(address); err == nil && parsed.Scheme == "file" && (parsed.Host == "" || parsed.Host == "localhost") && parsed.Path != "" {
		if _, err := os.Stat(parsed.Path); errors.Is(err, fs.ErrNotExist) {
			return nil, exit.Unavailable.Wrap(fmt.Errorf("the store's directory %s does not exist", parsed.Path))
		}
	}
	return openStore(ctx, address)
}

func (a *app) storeCommand() *cobra.Command {
	var s settings
	sweep := &cobra.Command{
		Use:   "sweep",
		Short: "Delete the blobs whose time has passed",
		Long: `Delete the blobs whose time has passed from a file or S3 store, and nothing else.
It is safe while tasks are being sent; run it daily. Redis needs no sweep.`,
		Example: `  headroom store sweep --store file:///var/lib/headroom
  HEADROOM_STORE=s3://bucket/headers headroom store sweep --json`,
		Args:              arguments(0, 0, "no arguments; name the store with --store"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.sweep(cmd.Context(), s.storeURL()) },
	}
	s.addStore(sweep)
	cmd := &cobra.Command{Use: "store", Short: "Look after the store of moved headers", Example: sweep.Example}
	cmd.AddCommand(sweep)
	return cmd
}

func (a *app) sweep(ctx context.Context, address string) error {
	if address == "" {
		return errors.New("no store is named; pass --store URL or set HEADROOM_STORE")
	}
	store, err := openExistingStore(ctx, address)
	if err != nil {
		return err
	}
	var swept budget.Swept
	text := store.Location() + " needs no sweep: its blobs expire by themselves."
	if sweeper, ok := store.(budget.Sweeper); ok {
		swept, err = sweeper.Sweep(ctx)
		deleted := fmt.Sprintf("%s (%s)", screen.Count(swept.Blobs, "blob"), screen.Count(swept.Bytes, "byte"))
		if err != nil {
			return exit.Unavailable.Wrap(fmt.Errorf("the sweep deleted %s, but did not finish: %w", deleted, err))
		}
		text = "Deleted " + deleted + " from " + store.Location() + "."
	}
	return a.show(exit.OK, map[string]any{"store": store.Location(), "blobs": swept.Blobs, "bytes": swept.Bytes}, screen.Line(text)+"\n")
}
