package budget

import (
	"context"
	"errors"
	"time"
)

// ErrBlobNotFound is what a Store's Get wraps when it has no blob for a key.
var ErrBlobNotFound = errors.New("blob not found")

// Store keeps spilled header values outside the broker. It must be safe for
// concurrent use. Package storetest checks an implementation.
//
// A key is the SHA-256 of its blob in lower-case hex, so it always names the
// same bytes.
type Store interface {
	// Put returns nil once data can be read under key until at least the given
	// time. If the blob is there already, Put only prolongs its life, and never
	// shortens it. Put does not change data or keep a reference to it.
	Put(ctx context.Context, key string, data []byte, until time.Time) error
	// Get returns the blob under key. Reading never deletes.
	Get(ctx context.Context, key string) ([]byte, error)
}

// Sweeper is a Store whose blobs do not expire by themselves.
type Sweeper interface {
	Store
	// Sweep deletes the blobs whose time has passed, and nothing else. It is
	// safe while tasks are being sent, and beside other sweeps. After an error
	// the result counts what was deleted.
	Sweep(ctx context.Context) (Swept, error)
}

// Swept counts what a sweep deleted.
type Swept struct {
	Blobs int
	Bytes int64
}
