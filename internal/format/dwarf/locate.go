package dwarf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
)

// This file evaluates the locations of variables (2.6).

var (
	// ErrOptimizedAway says that the compiler kept a value nowhere.
	ErrOptimizedAway = errors.New("optimized away")
	// ErrNotSaved is what an Activation gives for a register that its callee may have overwritten.
	ErrNotSaved = errors.New("its register was not saved")
)

// An Activation is one call of a function in a target.
type Activation interface {
	Machine
	// Vector returns all the bytes of a vector register, or nil if it is another or is unknown.
	Vector(number uint16) []byte
	Bytes(addr uint64, n int) ([]byte, error)
	// Bias is what the module's addresses were moved by when it was loaded.
	Bias() uint64
	CFA() (uint64, error)
	// CheckBase returns why a frame base other than the CFA is not to be believed, as in an epilogue.
	CheckBase(base uint64) error
	// Caller returns the call that made this one and its place, or nil.
	Caller() (Activation, *Site)
	// EntryValues returns the same store for the same call. It starts as the zero value.
	EntryValues() *EntryValues
	// Functions returns the addresses, in the file, of the module's functions that have a symbol's name.
	Functions(name string) []uint64
}

// A Storage is where an object is: in memory at Addr, or else in Bytes.
type Storage struct {
	Addr  uint64
	Bytes []byte
	// Holes are the parts of Bytes that have no value, in order.
	Holes []Hole
	// InPieces says that Bytes were put together.
	InPieces bool
}

// A Hole is the bits from Low up to High.
type Hole struct {
	Low, High uint64
	Why       error
}

// maxPieceBytes bounds an object that is put together from pieces.
const maxPieceBytes = 1 << 12

// Locate finds a variable of the site in one of its function's calls.
func (s *Site) Locate(v *Local, in Activation) (Storage, error) {
	if v.constant != nil {
		return Storage{Bytes: v.constant}, nil
	}
	if v.err != nil || len(v.location.expression) == 0 {
		return Storage{}, cmp.Or(v.err, ErrOptimizedAway)
	}
	const mostNested = 256
	storage, err := s.locator(v.location, in, new(mostNested)).storage()
	overwritten := errors.Is(err, ErrNotSaved) || slices.ContainsFunc(storage.Holes, func(h Hole) bool { return errors.Is(h.Why, ErrNotSaved) })
	if overwritten && v.afterCall.unit != nil {
		if other, err := s.locator(v.afterCall, in, new(mostNested)).storage(); err == nil {
			return other, nil
		}
	}
	return storage, err
}

// A locator has the operations that need a function's call.
type locator struct {
	evaluator
	unit *Unit
	site *Site
	in   Activation
	// budget is how many more expressions the variable may need: frame bases, and its callers' arguments.
	budget *int
}

func (s *Site) locator(l Location, in Activation, budget *int) *locator {
	e := &locator{evaluator{r: binread.New("expression", l.expression), machine: in}, l.unit, s, in, budget}
	if *budget--; *budget < 0 || len(l.expression) == 0 {
		e.err = ErrOptimizedAway
	}
	return e
}

const (
	opPiece    = 0x93
	opBitPiece = 0x9d
)

func (e *locator) storage() (Storage, error) {
	whole := Storage{InPieces: true, Bytes: []byte{}}
	var bits uint64
	for {
		part, err := e.simple()
		if e.r.Err() != nil {
			return Storage{}, cmp.Or(err, e.r.Err())
		}
		if e.r.Len() == 0 && bits == 0 {
			return part, err
		}
		if e.r.Len() == 0 {
			return whole, nil
		}
		var size, offset uint64
		switch op := e.r.U8(); op {
		case opPiece:
			size = 8 * min(e.r.ULEB(), maxPieceBytes)
		case opBitPiece:
			size, offset = min(e.r.ULEB(), 8*maxPieceBytes), min(e.r.ULEB(), 8*maxPieceBytes)
		default:
			return Storage{}, fmt.Errorf("operation %#x follows the end of a location", op)
		}
		if bits+size >= 8*maxPieceBytes {
			return whole, nil
		}
		data := part.Bytes
		if err == nil && data == nil {
			data, err = e.in.Bytes(part.Addr, int(offset+size+7)/8)
		}
		whole.add(bits, data, offset, size, err)
		bits += size
	}
}

// add appends size bits of data, from offset on, at bit at.
func (s *Storage) add(at uint64, data []byte, offset, size uint64, err error) {
	if err == nil && offset+size > 8*uint64(len(data)) {
		err = ErrOptimizedAway
	}
	s.Bytes = append(s.Bytes, make([]byte, int(at+size+7)/8-len(s.Bytes))...)
	if err != nil {
		s.Holes = append(s.Holes, Hole{at, at + size, err})
		return
	}
	for i := range size {
		from, to := offset+i, at+i
		s.Bytes[to/8] |= data[from/8] >> (from % 8) & 1 << (to % 8)
	}
}

// simple evaluates up to the next piece operation, or the end. It gets there even if a value is missing.
func (e *locator) simple() (s Storage, err error) {
	if e.err != nil {
		e.r.Skip(uint64(e.r.Len()))
		return s, e.err
	}
	e.stack = e.stack[:0]
	for e.more() && !e.atPiece() {
		switch op := e.r.U8(); {
		case op >= 0x50 && op <= 0x6f: // reg0 to reg31
			s.Bytes = e.register(uint16(op - 0x50))
		case op == 0x90: // regx
			s.Bytes = e.register(e.registerNumber())
		case op == 0x9e: // implicit_value
			s.Bytes = e.r.Bytes(e.r.ULEB())
		case op == 0x9f: // stack_value
			s.Bytes = binary.LittleEndian.AppendUint64(nil, e.pop().bits)
		case op == 0xf0: // GNU_uninit
			e.err = errors.New("not set yet")
		default:
			e.run(op)
		}
	}
	if err = e.err; err != nil {
		e.err = nil
		e.skipToPiece()
		return Storage{}, err
	}
	switch {
	case s.Bytes != nil:
	case len(e.stack) == 0:
		err = ErrOptimizedAway
	default:
		s.Addr = e.pop().bits
	}
	return s, cmp.Or(e.r.Err(), err)
}

func (e *locator) atPiece() bool {
	rest := e.r.Rest()
	return len(rest) > 0 && (rest[0] == opPiece || rest[0] == opBitPiece)
}

func (e *locator) skipToPiece() {
	for e.r.Len() > 0 && !e.atPiece() {
		name, operands := operation(e.r.U8())
		if name == "" {
			e.r.Failf("unknown operation")
		}
		for _, kind := range operands {
			e.unit.describeOperand(&e.r, kind, func(uint64) string { return "" }, 0)
		}
	}
}

func (e *locator) register(number uint16) []byte {
	if vector := e.in.Vector(number); vector != nil {
		return vector
	}
	value, err := e.in.Register(number)
	e.err = err
	return binary.LittleEndian.AppendUint64(nil, value)
}

// value evaluates an expression that gives a number. A frame base may name a register instead.
func (e *locator) value() (operand, error) {
	if rest := e.r.Rest(); e.err == nil && len(rest) == 1 && rest[0] >= 0x50 && rest[0] <= 0x6f {
		value, err := e.in.Register(uint16(rest[0] - 0x50))
		return operand{bits: value}, err
	}
	for e.more() {
		e.run(e.r.U8())
	}
	result := e.pop()
	return result, e.failure()
}

const opCFA = 0x9c

// run runs an operation that works on the stack. GNU's forerunners have the second number.
func (e *locator) run(op byte) {
	switch r := &e.r; op {
	case 0x03: // addr
		e.pushAddress(r.Uint(e.unit.addressSize), nil)
	case 0xa1, 0xfb: // addrx
		e.pushAddress(e.unit.indexedAddress(r.ULEB()))
	case 0xa2, 0xfc: // constx
		e.pushWord(e.unit.indexedAddress(r.ULEB()))
	case 0x91: // fbreg
		base, err := e.frameBase()
		e.pushWord(base+uint64(r.SLEB()), err)
	case opCFA:
		e.pushWord(e.in.CFA())
	case 0x9b, 0xe0: // form_tls_address
		e.err = errors.New("it is thread-local")
	case 0xa0, 0xf2: // implicit_pointer
		e.unit.read(r, formRefAddr)
		r.SLEB()
		e.err = ErrOptimizedAway
	case 0xa3, 0xf3: // entry_value
		e.pushArgument(r.Bytes(r.ULEB()), 0)
	case 0xfa: // GNU_parameter_ref
		e.pushArgument(nil, uint64(r.U32()))
	case 0xa4, 0xf4: // const_type
		t := e.operandType()
		constant := r.Sub(uint64(r.U8()))
		e.push(t.of(constant.Uint(min(constant.Len(), 8))))
	case 0xa5, 0xf5: // regval_type
		e.pushWord(e.in.Register(e.registerNumber()))
		e.push(e.operandType().of(e.pop().bits))
	case 0xa6, 0xf6: // deref_type
		e.pushWord(e.in.Load(e.pop().bits, min(int(r.U8()), 8)))
		e.push(e.operandType().of(e.pop().bits))
	case 0xa8, 0xf7: // convert
		e.push(e.pop().convert(e.operandType()))
	case 0xa9, 0xf9: // reinterpret
		e.push(e.operandType().of(e.pop().bits))
	default:
		if !e.step(op) {
			r.Failf("operation %#x is not supported", op)
		}
	}
}

func (e *locator) pushAddress(address uint64, err error) {
	if err == nil && address == 0 { // the linker discarded it
		err = ErrOptimizedAway
	}
	e.pushWord(address+e.in.Bias(), err)
}

func (e *locator) frameBase() (uint64, error) {
	base := e.site.frameBase
	value, err := e.site.locator(base, e.in, e.budget).value()
	if err == nil && base.expression[0] != opCFA {
		err = e.in.CheckBase(value.bits)
	}
	return value.bits, err
}

// operandType reads a reference to a base type.
func (e *locator) operandType() operandType {
	offset := e.r.ULEB()
	if offset == 0 {
		return operandType{}
	}
	t := e.unit.typeOf(value{form: formRefUdata, number: offset})
	switch {
	case t.Kind == Float && (t.Size == 4 || t.Size == 8):
		return operandType{Float, uint8(t.Size)}
	case t.Size == 0 || t.Size > 8:
	case t.Kind == Signed:
		return operandType{Signed, uint8(t.Size)}
	case t.Kind == Unsigned || t.Kind == Bool:
		return operandType{Unsigned, uint8(t.Size)}
	}
	e.err = cmp.Or(e.err, fmt.Errorf("sonde cannot compute with %v", t))
	return operandType{}
}
