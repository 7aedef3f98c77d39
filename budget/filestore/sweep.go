package filestore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/budget/internal/blob"
)

// A draft that nobody has written to for this long belongs to a dead process.
const draftLife = 24 * time.Hour

// Sweep implements [budget.Sweeper]. It also removes the drafts of writers that
// died. It goes on past a blob that it cannot delete, and returns the first
// such error.
func (s *Store) Sweep(ctx context.Context) (budget.Swept, error) {
	var swept budget.Swept
	root, err := os.Open(s.dir)
	if err != nil {
		return swept, s.wrap(err)
	}
	defer root.Close()
	var first error
	for ctx.Err() == nil {
		entries, err := root.ReadDir(256)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return swept, s.wrap(err)
		}
		for _, entry := range entries {
			first = cmp.Or(first, unlessGone(s.sweepEntry(entry, &swept)))
		}
	}
	return swept, s.wrap(cmp.Or(ctx.Err(), first))
}

func (s *Store) sweepEntry(dir fs.DirEntry, swept *budget.Swept) error {
	_, isDraft := blob.CutID(dir.Name(), draftPrefix)
	if !dir.IsDir() || !isDraft && !blob.IsKey(dir.Name()) {
		return nil
	}
	now, path := time.Now(), filepath.Join(s.dir, dir.Name())
	abandoned := func(info fs.FileInfo) bool { return now.Sub(info.ModTime()) > draftLife }
	dirInfo, err := dir.Info()
	if err != nil || isDraft && !abandoned(dirInfo) {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	removed := 0
	for _, entry := range entries {
		until, ok := lifeOf(entry)
		if !ok || !isDraft && until >= now.Unix() {
			continue
		}
		info, err := entry.Info()
		if err != nil || isDraft && !abandoned(info) {
			return err
		}
		// If the blob has been prolonged meanwhile, this name is gone.
		if err := os.Remove(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
		removed++
		if !isDraft {
			swept.Blobs++
			swept.Bytes += info.Size()
		}
	}
	if removed == len(entries) && (removed > 0 || isDraft) {
		if err := os.Remove(path); !errors.Is(err, fs.ErrExist) { // unless a writer has refilled it
			return err
		}
	}
	return nil
}
