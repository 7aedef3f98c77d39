package spill

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
)

// Version is the version of the spill format that this package writes.
const Version = 1

const maxBlobs = 64

var keyForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// pointer is the content of the header protocol.SpillHeader.
type pointer struct {
	Version int    `json:"v"`
	Task    string `json:"task"`
	// Shadow says that the shadow header is ours and not the user's.
	Shadow bool   `json:"shadow,omitzero"`
	Blobs  []Blob `json:"blobs"`
}

func (p pointer) encode() (string, error) {
	data, err := json.Marshal(p)
	return string(data), err
}

func parsePointer(header any) (pointer, error) {
	var p pointer
	text, ok := header.(string)
	if !ok {
		return p, fmt.Errorf("the spill pointer is a %T, not text", header)
	}
	// A later version may change the type of any other field.
	var versioned struct {
		Version int `json:"v"`
	}
	if err := json.Unmarshal([]byte(text), &versioned); err == nil && versioned.Version != Version {
		return p, fmt.Errorf("unknown spill format version %d", versioned.Version)
	}
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return p, fmt.Errorf("malformed spill pointer: %w", err)
	}
	if p.Task == "" {
		return p, errors.New("the spill pointer names no task")
	}
	if len(p.Blobs) == 0 || len(p.Blobs) > maxBlobs {
		return p, fmt.Errorf("the spill pointer lists %d blobs; it must list 1 to %d", len(p.Blobs), maxBlobs)
	}
	for _, blob := range p.Blobs {
		if (blob.Name == "") != (blob.Encoding == encodingJSON) {
			return p, errors.New("a bytes or text blob must have a name, and a JSON blob none")
		}
		if blob.Key != "" && !keyForm.MatchString(blob.Key) {
			return p, fmt.Errorf("the blob key %.80q is not 64 lower-case hex digits", blob.Key)
		}
	}
	return p, nil
}
