package codec

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// Large arguments are mostly text or bytes, so these loops are most of the cost
// of a large message. They work on eight bytes at a time.

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	// Text is checked and copied in blocks that stay in the fastest cache.
	textBlock = 4096
	// longText is the length from which searching a block three times pays.
	longText = 128
	// spareRoom saves a new buffer from being copied for the rest of the body.
	spareRoom = 256
)

func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// toEscape is 0 unless w has a control character, a quote or a backslash. Its
// lowest set bit is in the first of them.
func toEscape(w uint64) uint64 {
	return ((w - ' '*ones) | ((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones)) &^ w & highs
}

// escapes holds, for each byte that needs one, the letter after the backslash.
var escapes = func() (table [256]byte) {
	for c := range ' ' {
		table[c] = 'u'
	}
	for i, c := range []byte("\"\\\b\f\n\r\t") {
		table[c] = `"\bfnrt`[i]
	}
	return table
}()

// plainPrefix returns the length of a prefix of s that needs no escape. It is
// the quick way through ASCII, and gives up at most other characters.
func plainPrefix(s string) int {
	const step, spaces = 64, ' ' * ones
	n := 0
	for ; n <= len(s)-step; n += step {
		// A byte under a space borrows, which sets its high bit.
		c := s[n : n+step]
		if ((word(c[0:8])-spaces)|(word(c[8:16])-spaces)|(word(c[16:24])-spaces)|(word(c[24:32])-spaces)|
			(word(c[32:40])-spaces)|(word(c[40:48])-spaces)|(word(c[48:56])-spaces)|(word(c[56:64])-spaces))&highs != 0 {
			break
		}
	}
	for _, special := range [...]byte{'"', '\\'} {
		if at := strings.IndexByte(s[:n], special); at >= 0 {
			n = at
		}
	}
	return n
}

// appendQuoted appends text as a JSON string, and then the byte after.
func appendQuoted(dst []byte, text string, after byte) ([]byte, error) {
	dst = append(dst, '"')
	ascii := false
	if len(text) < longText {
		dst, ascii = appendEscaped(dst, text)
	} else {
		dst = slices.Grow(dst, len(text)+spareRoom)
		for start := 0; start < len(text); start += textBlock {
			block := text[start:min(start+textBlock, len(text))]
			n := plainPrefix(block)
			dst, _ = appendEscaped(append(dst, block[:n]...), block[n:])
		}
	}
	if !ascii && !utf8.ValidString(text) {
		return dst, pyvalue.ErrNotUTF8
	}
	return append(dst, '"', after), nil
}

// appendEscaped also reports whether s is ASCII.
func appendEscaped(dst []byte, s string) (_ []byte, ascii bool) {
	var seen uint64
	i := 0
	for i <= len(s)-8 {
		w := word(s[i : i+8])
		seen |= w
		dst, i = binary.LittleEndian.AppendUint64(dst, w), i+8
		if found := toEscape(w); found != 0 {
			back := 8 - bits.TrailingZeros64(found)/8
			dst, i = appendEscape(dst[:len(dst)-back], s[i-back]), i-back+1
		}
	}
	for ; i < len(s); i++ {
		c := s[i]
		if seen |= uint64(c); escapes[c] == 0 {
			dst = append(dst, c)
		} else {
			dst = appendEscape(dst, c)
		}
	}
	return dst, seen&highs == 0
}

func appendEscape(dst []byte, c byte) []byte {
	const digits = "0123456789abcdef"
	if dst = append(dst, '\\', escapes[c]); escapes[c] == 'u' {
		dst = append(dst, '0', '0', digits[c>>4], digits[c&0xf])
	}
	return dst
}

// AppendBase64 appends data in standard base64.
func AppendBase64(dst, data []byte) []byte {
	start, size := len(dst), base64.StdEncoding.EncodedLen(len(data))
	dst = slices.Grow(dst, size+spareRoom)[:start+size]
	base64.StdEncoding.Encode(dst[start:], data)
	return dst
}
