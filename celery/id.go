package celery

import (
	"bufio"
	"crypto/rand"
	"sync"

	"github.com/google/uuid"
)

// entropy spares most ids a system call.
var entropy = sync.Pool{New: func() any { return bufio.NewReaderSize(rand.Reader, 1024) }}

func newID() (string, error) {
	source := entropy.Get().(*bufio.Reader)
	defer entropy.Put(source)
	id, err := uuid.NewRandomFromReader(source)
	return id.String(), err
}
