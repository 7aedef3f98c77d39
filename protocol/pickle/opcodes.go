// Package pickle writes Go values as Python pickles, and reads pickles without
// running any code.
package pickle

// The opcodes that this package writes or looks for, by their names in Python's
// pickletools.
const (
	opMark            = '('
	opStop            = '.'
	opPopMark         = '1'
	opNone            = 'N'
	opInt             = 'I'
	opLong            = 'L'
	opBinInt          = 'J'
	opBinInt1         = 'K'
	opBinInt2         = 'M'
	opBinFloat        = 'G'
	opUnicode         = 'V'
	opBinUnicode      = 'X'
	opBinBytes        = 'B'
	opShortBinBytes   = 'C'
	opGlobal          = 'c'
	opBinPersID       = 'Q'
	opReduce          = 'R'
	opBuild           = 'b'
	opEmptyList       = ']'
	opList            = 'l'
	opAppends         = 'e'
	opDict            = 'd'
	opSetItems        = 'u'
	opTuple           = 't'
	opProto           = 0x80
	opNewObj          = 0x81
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opNewTrue         = 0x88
	opNewFalse        = 0x89
	opLong1           = 0x8a
	opLong4           = 0x8b
	opShortBinUnicode = 0x8c
	opEmptySet        = 0x8f
	opAddItems        = 0x90
	opFrozenSet       = 0x91
	opNewObjEx        = 0x92
	opStackGlobal     = 0x93
	opFrame           = 0x95
)

// protocol is the newest that Python 3.7 reads.
const protocol = 4
