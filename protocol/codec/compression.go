package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Compression is a way to compress a body. The zero value is None.
type Compression uint8

// The compression methods.
const (
	None Compression = iota
	// Zlib is what Celery calls gzip as well as zlib.
	Zlib
	// Zstd needs the zstandard package on the workers.
	Zstd
)

var compressions = [...]struct {
	header string
	names  []string
}{
	None: {"", []string{"none", ""}},
	Zlib: {"application/x-gzip", []string{"zlib", "gzip"}},
	Zstd: {"application/zstd", []string{"zstd", "zstandard"}},
}

// ParseCompression returns the method with Celery's name. "" is None.
func ParseCompression(name string) (Compression, error) {
	cleaned := clean(name)
	for c, known := range compressions {
		if slices.Contains(known.names, cleaned) || cleaned == known.header {
			return Compression(c), nil
		}
	}
	return None, fmt.Errorf("unknown compression %.60q: use gzip, zlib or zstd", name)
}

// CompressionForHeader returns the method that a compression header names.
func CompressionForHeader(header string) (Compression, error) {
	for c, known := range compressions {
		if header == known.header {
			return Compression(c), nil
		}
	}
	return None, fmt.Errorf("the compression %.60q is not zlib or zstd", header)
}

// String returns a name that ParseCompression reads.
func (c Compression) String() string { return compressions[c].names[0] }

// Header returns the value of the compression header, which is "" for None.
func (c Compression) Header() string { return compressions[c].header }

var zlibWriters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// Python reads only a frame that states its size, as a single segment does.
var zstdWriters = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithZeroFrames(true), zstd.WithEncoderConcurrency(1))
	return encoder
}}

// Append appends src, compressed, to dst. The two must not overlap.
func (c Compression) Append(dst, src []byte) ([]byte, error) {
	switch c {
	case Zlib:
		out := bytes.NewBuffer(dst)
		w := zlibWriters.Get().(*zlib.Writer)
		defer zlibWriters.Put(w)
		w.Reset(out)
		_, err := w.Write(src)
		err = errors.Join(err, w.Close())
		dst, *out = out.Bytes(), bytes.Buffer{}
		return dst, err
	case Zstd:
		w := zstdWriters.Get().(*zstd.Encoder)
		defer zstdWriters.Put(w)
		return w.EncodeAll(src, dst), nil
	}
	return append(dst, src...), nil
}

// Expand returns src decompressed. It stops with pyvalue.ErrTooLarge as soon as
// the result passes limit bytes.
func (c Compression) Expand(src []byte, limit int) ([]byte, error) {
	data, err := c.expand(src, min(max(int64(limit), 0), math.MaxInt64-1))
	if len(data) > limit || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, fmt.Errorf("%w: the body expands to more than %d bytes", pyvalue.ErrTooLarge, limit)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", c, err)
	}
	return data, nil
}

// zstdWindow is the window that ordinary zstd levels may ask for, whatever the data's size.
const zstdWindow = 8 << 20

func (c Compression) expand(src []byte, limit int64) ([]byte, error) {
	var r io.Reader = bytes.NewReader(src)
	switch c {
	case None:
		return src, nil
	case Zlib:
		var err error
		if r, err = zlib.NewReader(r); err != nil {
			return nil, err
		}
	case Zstd:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(max(limit, zstdWindow))))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		r = decoder
	}
	return io.ReadAll(io.LimitReader(r, limit+1))
}
