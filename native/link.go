package native

import (
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// recoverLink works out the link register of an arm64 leaf function, in a
// thread that must not be stopped. SP is still the caller's, and the caller's own
// return address lies there: first in Go, and second in gcc's frame record.
// The call before that address names the caller, and it must call the leaf in just one place.
func (s *stepper) recoverLink(c *stack.Cursor) bool {
	const longestFunction = 512 << 10 // bounds the search of a caller
	leaf := s.current
	if leaf.module == nil || leaf.module.file() == nil {
		return false
	}
	m := leaf.module
	entry, _, named := m.names().Function(leaf.fileAddr())
	callAt := func(addr uint64) (target uint64) {
		if text := m.file().From(addr); len(text) >= arm64.Len && arm64.At(text).Flow() == arm64.Call {
			_, target = arm64.At(text).Relative(addr)
		}
		return target
	}
	for _, slot := range []process.Addr{c.SP(), c.SP() + 8} {
		outer, _ := word(c, slot)
		caller := callAt(uint64(s.unsigned(outer)-m.Bias) - arm64.Len)
		start, size, _ := m.names().Function(caller)
		if !named || caller == 0 || start != caller || size > longestFunction {
			continue
		}
		var returns []uint64
		for at := start; at < start+size; at += arm64.Len {
			if callAt(at) == entry {
				returns = append(returns, at+arm64.Len)
			}
		}
		if len(returns) == 1 {
			c.Regs.Set(arch.X30, returns[0]+uint64(m.Bias))
			return true
		}
	}
	return false
}
