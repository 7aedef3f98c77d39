package budget

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/celery-headroom/headroom/protocol/spill"
)

// upload is what came of writing a blob.
type upload struct {
	until time.Time
	err   error
}

// NeedsUpload reports whether the plan has blobs for the store.
func (p *Plan) NeedsUpload() bool { return len(p.uploads) > 0 }

// Upload writes plan's blobs to the store. It does not repeat a write that f has
// made or failed to make.
func (f *Fitter) Upload(ctx context.Context, plan *Plan) error {
	retention := cmp.Or(f.Policy.Retention, DefaultRetention)
	needed := plan.lastNeeded.Add(retention)
	for _, blob := range plan.uploads {
		done := f.uploaded[blob.Key]
		if done.err == nil && done.until.Before(needed) {
			// The extra time lets the later tasks of a batch share this write.
			done = f.put(ctx, blob, needed.Add(retention/100))
		}
		if done.err != nil {
			return fmt.Errorf("writing a header of %d bytes to the store: %w", blob.Size, done.err)
		}
	}
	return nil
}

func (f *Fitter) put(ctx context.Context, blob spill.Blob, until time.Time) upload {
	if f.storeHung != nil {
		return upload{err: f.storeHung}
	}
	done := upload{until, f.Policy.Store.Put(ctx, blob.Key, blob.Data(), until)}
	if ctx.Err() != nil {
		f.storeHung = done.err
	}
	if f.uploaded == nil {
		f.uploaded = map[string]upload{}
	}
	f.uploaded[blob.Key] = done
	return done
}
