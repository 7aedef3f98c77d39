package filestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/celery-headroom/headroom/budget/internal/blob"
)

const (
	draftPrefix = ".draft-"
	dirMode     = 0o770
	fileMode    = 0o640
	// piece is how much is written between looks at the context.
	piece = 8 << 20
)

// write builds the blob's directory under another name and then moves it into
// place, so that nobody sees it half written or with the wrong mode.
func (s *Store) write(ctx context.Context, key string, data []byte, until int64) error {
	draft := filepath.Join(s.dir, draftPrefix+blob.NewID())
	if err := makeDir(draft); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	file := filepath.Join(draft, blob.TimeName(blobPrefix, until))
	if err := writeFile(ctx, file, data); err != nil {
		return err
	}
	for range blob.Attempts {
		err := os.Rename(draft, filepath.Join(s.dir, key))
		if errors.Is(err, fs.ErrExist) {
			if err = os.Rename(file, s.path(key, until)); errors.Is(err, fs.ErrNotExist) {
				continue // a sweep has just removed the directory
			}
		}
		if err != nil {
			return err
		}
		return s.sync(key)
	}
	return blob.ErrContended
}

func writeFile(ctx context.Context, path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	defer file.Close()
	for part := range slices.Chunk(data, piece) {
		if _, err := file.Write(part); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return cmp.Or(setMode(path, fileMode), file.Sync(), file.Close())
}

func (s *Store) sync(key string) error {
	// A sweep may take a blob that has expired already.
	return cmp.Or(unlessGone(syncDir(filepath.Join(s.dir, key))), syncDir(s.dir))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err = dir.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // SMB cannot sync a directory
	}
	return err
}

func makeRoot(path string) error {
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = makeDir(path)
	}
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		return nil
	} else if statErr == nil {
		return fmt.Errorf("%s is not a directory", path)
	}
	return err
}

func makeDir(path string) error {
	if err := os.Mkdir(path, dirMode); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return setMode(path, dirMode|info.Mode()&fs.ModeSetgid)
}

// setMode undoes the umask, except on a mount that fixes the modes itself.
func setMode(path string, mode fs.FileMode) error {
	if err := os.Chmod(path, mode); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
