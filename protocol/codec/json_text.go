package codec

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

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
)

func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// needsEscape reports whether w has a control character, a quote or a backslash.
func needsEscape(w uint64) bool {
	return ((w-' '*ones)|((w^'"'*ones)-ones)|((w^'\\'*ones)-ones))&^w&highs != 0
}

// escapes holds, for each byte that needs one, the letter after the backslash.
var escapes = func() (table [256]byte) {
	for c := range ' ' {
		table[c] = 'u'
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = '"', '\\', 'n', 'r', 't'
	return table
}()

// isPlainASCII reports whether s is ASCII that needs no escape.
func isPlainASCII(s string) bool {
	// A byte under a space borrows, and so sets its high bit like one over ASCII.
	var seen uint64
	rest := s
	for ; len(rest) >= 32; rest = rest[32:] {
		a, b, c, d := word(rest), word(rest[8:]), word(rest[16:]), word(rest[24:])
		seen |= a | b | c | d | (a - ' '*ones) | (b - ' '*ones) | (c - ' '*ones) | (d - ' '*ones)
		if seen&highs != 0 {
			return false
		}
	}
	for _, c := range []byte(rest) {
		seen |= uint64(c | (c - ' '))
	}
	return seen&highs == 0 && strings.IndexByte(s, '"') < 0 && strings.IndexByte(s, '\\') < 0
}

// appendQuoted appends text as a JSON string, and then the byte after.
func appendQuoted(dst []byte, text string, after byte) ([]byte, error) {
	dst = append(dst, '"')
	rest := text
	var seen uint64 // every byte that may not be ASCII, ORed
	if len(text) >= longText {
		dst = slices.Grow(dst, len(text)+2)
	}
	for len(rest) > 0 {
		block := rest[:min(len(rest), textBlock)]
		rest = rest[len(block):]
		if len(block) >= longText && isPlainASCII(block) {
			dst = append(dst, block...)
			continue
		}
		start := 0
		for i := 0; i < len(block); i++ {
			for ; len(block)-i > 8; i += 8 {
				w := word(block[i:])
				if needsEscape(w) {
					break
				}
				seen |= w
			}
			c := block[i]
			if seen |= uint64(c); escapes[c] != 0 {
				dst, start = appendEscape(append(dst, block[start:i]...), c), i+1
			}
		}
		dst = append(dst, block[start:]...)
	}
	if seen&highs != 0 && !utf8.ValidString(text) {
		return dst, pyvalue.ErrNotUTF8
	}
	return append(dst, '"', after), nil
}

func appendEscape(dst []byte, c byte) []byte {
	const digits = "0123456789abcdef"
	if dst = append(dst, '\\', escapes[c]); escapes[c] == 'u' {
		dst = append(dst, '0', '0', digits[c>>4], digits[c&0xf])
	}
	return dst
}

// base64Pairs holds the two letters for each 12 bits.
var base64Pairs = func() (table [1 << 12]uint16) {
	var letters [4]byte
	for bits := range table {
		base64.StdEncoding.Encode(letters[:], []byte{byte(bits >> 4), byte(bits << 4), 0})
		table[bits] = binary.LittleEndian.Uint16(letters[:])
	}
	return table
}()

// appendBase64 is base64.StdEncoding.AppendEncode, six bytes at a time.
func appendBase64(dst, data []byte) []byte {
	dst = slices.Grow(dst, base64.StdEncoding.EncodedLen(len(data)))
	out := dst[len(dst):cap(dst)]
	for ; len(data) >= 8 && len(out) >= 8; data, out = data[6:], out[8:] {
		bits := binary.BigEndian.Uint64(data)
		binary.LittleEndian.PutUint64(out, uint64(base64Pairs[bits>>52])|uint64(base64Pairs[bits>>40&0xfff])<<16|
			uint64(base64Pairs[bits>>28&0xfff])<<32|uint64(base64Pairs[bits>>16&0xfff])<<48)
	}
	return base64.StdEncoding.AppendEncode(dst[:cap(dst)-len(out)], data)
}
