package dwarf

import (
	"bytes"
	"encoding/binary"
)

// EntryValues remembers what one call was entered with. In recursion each call's
// arguments come from its caller's, so ask about the outermost call first.
type EntryValues struct{ known []entryValue }

type entryValue struct {
	register  []byte
	parameter uint64
	value     operand
	err       error
}

// pushArgument pushes what a register held on entry to the function (2.5.1.7),
// or else the parameter at an offset in the unit.
func (e *locator) pushArgument(register []byte, parameter uint64) {
	values := e.in.EntryValues()
	for _, known := range values.known {
		if known.parameter == parameter && bytes.Equal(known.register, register) {
			e.push(known.value)
			e.err = known.err
			return
		}
	}
	value, err := e.argument(register, parameter)
	values.known = append(values.known, entryValue{register, parameter, value, err})
	e.push(value)
	e.err = err
}

// argument asks the caller's call site, which alone can tell.
func (e *locator) argument(register []byte, parameter uint64) (operand, error) {
	call, site, caller := e.site.entered(e.in)
	if call == nil {
		return operand{}, ErrOptimizedAway
	}
	// gcc asks for a floating-point register with its type.
	var as operandType
	if len(register) > 2 && (register[0] == 0xa5 || register[0] == 0xf5) {
		inner := e.site.locator(Location{unit: e.unit, expression: register[1:]}, e.in, e.budget)
		number := inner.registerNumber()
		register, as = binary.AppendUvarint([]byte{0x90}, uint64(number)), inner.operandType()
		if err := inner.failure(); err != nil {
			return operand{}, err
		}
	}
	value, err := site.locator(call.argument(register, e.unit, parameter), caller, e.budget).value()
	return as.of(value.bits), err
}
