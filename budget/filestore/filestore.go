// Package filestore keeps spilled headers in a directory that senders and
// workers share.
//
// A blob is the file <key>/until-<Unix seconds>. Its life is in its name, so
// prolonging it is one rename and a sweep can unlink only a name that has
// expired. That needs no lock, and works between the users of one group.
package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
)

const (
	blobPrefix = "until-"
	noBlob     = -1
)

// Store is a [budget.Sweeper] on a directory. Blobs stay until Sweep is called.
type Store struct {
	dir    string
	writes blob.Writes
}

var _ budget.Sweeper = (*Store)(nil)

// New returns the store in dir, which it creates if need be. What it creates
// is open to the owner and the group only.
func New(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("filestore: the directory's name is empty")
	}
	if strings.Contains(dir, "://") {
		return nil, errors.New("filestore: New takes a directory; use Open for a URL")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeRoot(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("filestore: %w", err)
	}
	return &Store{dir: dir}, nil
}

// Open is New for the URL that the plug-in takes, such as
// file:///var/lib/headroom.
func Open(url string) (*Store, error) {
	rest, err := blob.CutScheme(url, "file")
	if err != nil {
		return nil, err
	}
	host, path, ok := strings.Cut(rest, "/")
	switch {
	case !ok || host != "" && !strings.EqualFold(host, "localhost"):
		return nil, errors.New("bad store URL: a directory needs an absolute path, as in file:///var/lib/headroom")
	case strings.ContainsAny(path, "?#"):
		return nil, errors.New("bad store URL: in a path, write ? and # as %3F and %23")
	}
	return New(filepath.Clean("/" + blob.Unescape(path)))
}

// Location names the store as the plug-in does.
func (s *Store) Location() string { return "file://" + filepath.ToSlash(s.dir) }

// Put implements [budget.Store]. The blob is on the disk when it returns.
func (s *Store) Put(ctx context.Context, key string, data []byte, until time.Time) error {
	return s.wrap(s.writes.Put(ctx, key, until, func(until int64) (int64, error) {
		for range blob.Attempts {
			life, err := s.life(key)
			if err != nil {
				return 0, err
			}
			until = max(until, life)
			if life == noBlob {
				return until, s.write(ctx, key, data, until)
			}
			info, err := os.Stat(s.path(key, life))
			if err == nil && info.Size() != int64(len(data)) {
				return until, s.write(ctx, key, data, until) // replaces a file that was cut short
			}
			if err == nil && life < until {
				err = os.Rename(s.path(key, life), s.path(key, until))
			}
			if err == nil {
				return until, s.sync(key)
			}
			if !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
		}
		return 0, blob.ErrContended
	}))
}

// Get implements [budget.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := errors.Join(blob.CheckKey(key), ctx.Err()); err != nil {
		return nil, s.wrap(err)
	}
	for range blob.Attempts {
		life, err := s.life(key)
		if err != nil {
			return nil, s.wrap(err)
		}
		if life == noBlob {
			return nil, s.wrap(fmt.Errorf("%w: %s", budget.ErrBlobNotFound, key))
		}
		if data, err := os.ReadFile(s.path(key, life)); !errors.Is(err, fs.ErrNotExist) {
			return data, s.wrap(err)
		}
	}
	return nil, s.wrap(blob.ErrContended)
}

// life returns the end of a blob's life, or noBlob.
func (s *Store) life(key string) (int64, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, key))
	life := int64(noBlob)
	for _, entry := range entries {
		if until, ok := lifeOf(entry); ok {
			life = max(life, until)
		}
	}
	return life, unlessGone(err)
}

func lifeOf(entry fs.DirEntry) (until int64, ok bool) {
	until, ok = blob.ParseTimeName(blobPrefix, entry.Name())
	return until, ok && entry.Type().IsRegular()
}

func (s *Store) path(key string, until int64) string {
	return filepath.Join(s.dir, key, blob.TimeName(blobPrefix, until))
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Location(), err)
}

// unlessGone drops the error of a step that another process has overtaken.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
