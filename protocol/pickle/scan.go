package pickle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// operand says what follows an opcode.
type operand struct {
	known  bool
	fixed  int // so many bytes
	prefix int // a length of so many bytes, then that much data
	lines  int
}

// operands lists what Python 3 writes. It leaves out what needs the help of the
// program that wrote the pickle: persistent ids, extension codes and buffers.
var operands = func() (table [256]operand) {
	for ops, shape := range map[string]operand{
		"().012NR]abdelstu}\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94\x98": {},

		"Khq\x80": {fixed: 1}, "M": {fixed: 2}, "Jjr": {fixed: 4}, "G\x95": {fixed: 8},
		"CU\x8a\x8c": {prefix: 1}, "BTX\x8b": {prefix: 4}, "\x8d\x8e\x96": {prefix: 8},
		"FILVgp": {lines: 1}, "c": {lines: 2},
	} {
		shape.known = true
		for _, op := range []byte(ops) {
			table[op] = shape
		}
	}
	return table
}()

const (
	// maxDigits bounds a number given as text, which takes more than linear time to parse.
	maxDigits = 100_000
	// What gopickle allocates for an opcode, roughly, counted against pyvalue.MaxSize.
	opcodeCost = 32
	objectCost = 256
	markCost   = 256
)

var errTruncated = errors.New("it ends early, or claims more bytes than it has")

// program is a pickle that is safe to give to gopickle, which allocates any
// length that its input claims. The scan also rewrites what gopickle gets wrong
// or can be made to spend any memory on: sets become lists, escaped text is
// decoded, and long integers and all work on objects come back to [program.load]
// as persistent ids.
type program struct {
	code     []byte
	integers []*big.Int
}

func scan(data []byte) (*program, error) {
	p := &program{code: make([]byte, 0, len(data)+len(data)/8)}
	marks, cost := 0, 0
	for {
		size, argument, err := measure(data)
		if err != nil {
			return nil, err
		}
		switch cost += opcodeCost; data[0] {
		case opMark:
			marks, cost = marks+1, cost+markCost
		case opPopMark, opList, opDict, opTuple, opAppends, opSetItems, opAddItems, opFrozenSet:
			marks--
		case opGlobal, opStackGlobal, opReduce, opNewObj, opNewObjEx:
			cost += objectCost
		}
		switch {
		case marks > pyvalue.MaxReadDepth:
			return nil, errTooDeep
		case cost > pyvalue.MaxSize:
			return nil, fmt.Errorf("%w: reading it would take over 1 GiB", pyvalue.ErrTooLarge)
		}
		if err := p.add(data[:size], argument); err != nil {
			return nil, err
		}
		if data[0] == opStop {
			return p, nil
		}
		data = data[size:]
	}
}

// measure returns the size of the first instruction, and its argument without
// the length before it or the newline after it.
func measure(data []byte) (size int, argument []byte, err error) {
	if len(data) == 0 {
		return 0, nil, errTruncated
	}
	shape := operands[data[0]]
	if !shape.known {
		return 0, nil, fmt.Errorf("opcode %#02x is not supported", data[0])
	}
	if size = 1 + shape.fixed + shape.prefix; size > len(data) {
		return 0, nil, errTruncated
	}
	if shape.prefix > 0 {
		var length [8]byte
		copy(length[:], data[1:size])
		n := binary.LittleEndian.Uint64(length[:])
		if n > uint64(len(data)-size) {
			return 0, nil, errTruncated
		}
		return size + int(n), data[size : size+int(n)], nil
	}
	for range shape.lines {
		n := bytes.IndexByte(data[size:], '\n')
		if n < 0 {
			return 0, nil, errTruncated
		}
		size += n + 1
		argument = data[1 : size-1]
	}
	return size, argument, nil
}

func (p *program) add(instruction, argument []byte) error {
	switch instruction[0] {
	case opFrame:
	case opEmptySet:
		p.code = append(p.code, opEmptyList)
	case opAddItems:
		p.code = append(p.code, opAppends)
	case opFrozenSet:
		p.code = append(p.code, opList)
	case opGlobal:
		module, name, _ := bytes.Cut(argument, []byte("\n"))
		p.code = appendText(appendText(p.code, module), name)
		p.divert(opStackGlobal)
	case opNewObjEx:
		p.code = append(p.code, opTuple2)
		p.divert(opNewObjEx)
	case opStackGlobal, opReduce, opNewObj, opBuild:
		p.divert(instruction[0])
	case opUnicode:
		text, err := unescape(argument)
		p.code = appendText(p.code, text)
		return err
	case opLong1, opLong4:
		if len(argument) > 0 && len(argument) <= strconv.IntSize/8 {
			p.code = append(p.code, instruction...)
			break
		}
		p.code = append(appendInt(p.code, int64(len(p.integers))), opBinPersID)
		p.integers = append(p.integers, twosComplement(argument))
	case opInt, opLong:
		if len(argument) > maxDigits {
			return fmt.Errorf("%w: an integer has more than %d digits", pyvalue.ErrTooLarge, maxDigits)
		}
		fallthrough
	default:
		p.code = append(p.code, instruction...)
	}
	return nil
}

// divert replaces an opcode of two operands by the persistent id (first, second, op).
func (p *program) divert(op byte) { p.code = append(p.code, opBinInt1, op, opTuple3, opBinPersID) }

func twosComplement(littleEndian []byte) *big.Int {
	data := bytes.Clone(littleEndian)
	slices.Reverse(data)
	n := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(n, modulus(len(data)))
	}
	return n
}

// unescape decodes Python's raw-unicode-escape: Latin-1 with \u and \U escapes.
func unescape(raw []byte) ([]byte, error) {
	text := make([]byte, 0, len(raw))
	for len(raw) > 0 {
		r, size := uint64(raw[0]), 1
		if r == '\\' && len(raw) > 1 && (raw[1] == 'u' || raw[1] == 'U') {
			if size = len(`\u0000`); raw[1] == 'U' {
				size = len(`\U00000000`)
			}
			var err error
			if r, err = strconv.ParseUint(string(raw[2:min(size, len(raw))]), 16, 31); err != nil || size > len(raw) {
				return nil, errors.New(`a text has a broken \u escape`)
			}
		}
		text, raw = utf8.AppendRune(text, rune(r)), raw[size:]
	}
	return text, nil
}
