// Package spill is the format of headers that have left the header table: the
// blobs that hold them, the pointer to those, and the guards that make a worker
// without the plug-in fail visibly. docs/spill-format.md specifies it.
package spill

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/celery-headroom/headroom/protocol"
	"github.com/celery-headroom/headroom/protocol/codec"
)

// Large values get blobs of their own, so that tasks can share them. The rest
// share one, which bounds the size of the pointer.
const (
	minOwnBlobSize = 4096
	maxOwnBlobs    = 8
)

// The encodings of a blob.
const (
	encodingBytes = "bytes"
	encodingText  = "text"
	encodingJSON  = "json"
)

// Header is a normalised header that leaves the table.
type Header struct {
	Name  string
	Value any
	// Size is what the value would take in a table.
	Size int
}

// Blob holds one header's bytes or text, or a JSON object of headers.
type Blob struct {
	Name     string `json:"name,omitempty"`
	Encoding string `json:"encoding"`
	// Key is empty for a blob that travels in the stop link.
	Key    string `json:"key,omitempty"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`

	// One of these is the content; text is converted only when it must be.
	data []byte
	text string
}

// Data returns the blob's content, which must not be changed.
func (b Blob) Data() []byte {
	if b.text != "" {
		return []byte(b.text)
	}
	return b.data
}

// Packer turns headers into blobs. It remembers the digests of the values that
// it has seen, so those must not change while it is in use.
type Packer struct {
	digests map[identity]string
}

// identity tells equal content without reading all of a byte slice again.
type identity struct {
	first *byte
	size  int
	text  string
}

// Pack turns headers, which are sorted largest first, into blobs. Those for a
// store get a key.
func (p *Packer) Pack(headers []Header, forStore bool) ([]Blob, error) {
	var blobs []Blob
	shared := map[string]any{}
	for _, header := range headers {
		if header.Size < minOwnBlobSize || len(blobs) == maxOwnBlobs || header.Name == "" {
			shared[header.Name] = header.Value
			continue
		}
		blob, err := p.ownBlob(header)
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, blob)
	}
	if len(shared) > 0 {
		blob, err := jsonBlob(shared)
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, blob)
	}
	if forStore {
		for i := range blobs {
			blobs[i].Key = blobs[i].SHA256
		}
	}
	return blobs, nil
}

func (p *Packer) ownBlob(header Header) (Blob, error) {
	blob := Blob{Name: header.Name}
	var id identity
	switch value := header.Value.(type) {
	case []byte:
		blob.Encoding, blob.data, blob.Size = encodingBytes, value, len(value)
		id = identity{first: &value[0], size: len(value)}
	case string:
		blob.Encoding, blob.text, blob.Size = encodingText, value, len(value)
		id = identity{text: value}
	default:
		return jsonBlob(map[string]any{header.Name: value})
	}
	if blob.SHA256 = p.digests[id]; blob.SHA256 == "" {
		if p.digests == nil {
			p.digests = map[identity]string{}
		}
		blob.SHA256 = blob.digest()
		p.digests[id] = blob.SHA256
	}
	return blob, nil
}

func jsonBlob(headers map[string]any) (Blob, error) {
	data, err := codec.JSON.Append(nil, headers, codec.Options{SortKeys: true})
	if err != nil {
		return Blob{}, fmt.Errorf("headers: %w", err)
	}
	blob := Blob{Encoding: encodingJSON, Size: len(data), data: data}
	blob.SHA256 = blob.digest()
	return blob, nil
}

func (b Blob) digest() string {
	hash := sha256.New()
	hash.Write(b.data)
	if b.text != "" {
		// The limit hides WriteTo, which would copy the whole text at once.
		_, _ = io.Copy(hash, io.LimitReader(strings.NewReader(b.text), int64(len(b.text))))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// unpack checks data against b and adds the headers in it to headers.
func (b Blob) unpack(data []byte, headers map[string]any) error {
	if len(data) != b.Size {
		return fmt.Errorf("the blob has %d bytes, not %d", len(data), b.Size)
	}
	if (Blob{data: data}).digest() != b.SHA256 {
		return errors.New("the blob does not match its SHA-256")
	}
	switch b.Encoding {
	case encodingBytes:
		return addHeader(headers, b.Name, data)
	case encodingText:
		if !utf8.Valid(data) {
			return errors.New("the text blob is not valid UTF-8")
		}
		return addHeader(headers, b.Name, string(data))
	case encodingJSON:
		value, err := codec.JSON.Decode(data)
		if err != nil {
			return err
		}
		object, ok := value.(map[string]any)
		if !ok {
			return errors.New("the JSON blob is not an object")
		}
		for name, value := range object {
			if err := addHeader(headers, name, value); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("unknown blob encoding %.40q", b.Encoding)
	}
	return nil
}

func addHeader(headers map[string]any, name string, value any) error {
	if _, twice := headers[name]; twice || protocol.HeaderOwner(name) != "" {
		return fmt.Errorf("the header %.80q is named twice, or its name is reserved", name)
	}
	headers[name] = value
	return nil
}
