package elfcode

import (
	"cmp"
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/cfi"
)

func (f *file) openLSDA(e *frameEntry) cfi.LSDA {
	return cfi.OpenLSDA(f.from(e.lsda), e.lsda, e.start, e.end)
}

// appendCallSites appends the call sites of an unwind entry, in order.
func (f *file) appendCallSites(sites []cfi.CallSite, e *frameEntry) ([]cfi.CallSite, error) {
	if e.lsda == 0 {
		return sites, nil
	}
	t := f.openLSDA(e)
	return t.AppendCallSites(sites)
}

// maxActions bounds the types that one call site is tested against.
const maxActions = 1000

// eachAction visits what a call site does: "cleanup", "catch" or "allow", the
// last two with the pointer to a type, which is zero for any type.
func (f *file) eachAction(t *cfi.LSDA, action uint64, visit func(verb string, pointer uint64)) error {
	budget := maxActions
	typeAt := func(index uint64) (uint64, error) {
		size := [16]uint64{0x0: 8, 0x2: 2, 0x3: 4, 0x4: 8, 0xa: 2, 0xb: 4, 0xc: 8}[t.TypeEncoding&0x0f]
		r := t.Whole
		r.Seek(t.TypesEnd - index*size)
		if p := f.pointerAt(t.Address + r.Offset()); p != nil && p.to.form != imported {
			return p.to.address(), nil
		}
		return cfi.Pointer(&r, t.TypeEncoding, t.Address), r.Err()
	}
	for r, next := t.Whole, t.Actions+action-1; action != 0; budget-- {
		r.Seek(next)
		filter := r.SLEB()
		next = r.Offset()
		step := r.SLEB()
		if budget <= 0 {
			r.Failf("its actions do not end")
		}
		switch {
		case r.Err() != nil:
			return r.Err()
		case filter == 0:
			visit("cleanup", 0)
		case t.TypeEncoding == cfi.EncodingOmit:
			visit(fmt.Sprint("filter ", filter), 0)
		case filter > 0:
			pointer, err := typeAt(uint64(filter))
			if err != nil {
				return err
			}
			visit("catch", pointer)
		default:
			visit("throw()", 0)
			list := t.Whole
			list.Seek(t.TypesEnd + uint64(-filter) - 1)
			for index := list.ULEB(); index != 0 && budget > 0; index, budget = list.ULEB(), budget-1 {
				pointer, err := typeAt(index)
				if err != nil {
					return err
				}
				visit("allow", pointer)
			}
		}
		if next += uint64(step); step == 0 {
			break
		}
	}
	return nil
}

// noteHandlers marks the types and personality routines that a function's tables refer to.
func (s *scanner) noteHandlers(all *findings) {
	note := func(pointer uint64, indirect bool) {
		found := site{to: s.relocatedLocation(pointer)}
		if indirect {
			found.use, found.size = useAccess, 8
		}
		if pointer != 0 && found.to.form != imported {
			s.note(all, &found, 0)
		}
	}
	for _, part := range s.parts {
		for _, e := range s.unwind.overlapping(part) {
			if e.lsda == 0 {
				continue
			}
			// Any fault here is met again, and reported, when the function is loaded.
			if fde, err := s.unwind.table.At(e.offset); err == nil {
				note(fde.CIE.Personality, fde.CIE.PersonalityIndirect)
			}
			t := s.openLSDA(&e)
			s.calls, _ = s.appendCallSites(s.calls[:0], &e)
			for _, call := range s.calls {
				_ = s.eachAction(&t, call.Action, func(_ string, pointer uint64) { note(pointer, t.TypeEncoding&cfi.EncodingIndirect != 0) })
			}
		}
	}
}

// handlerTarget names a type or a personality routine.
func (l *loader) handlerTarget(pointer uint64, indirect bool) code.Target {
	to := l.relocatedLocation(pointer)
	if indirect && to.form != imported {
		to, _ = l.inSlot(pointer)
	}
	return l.targetOf(to)
}

// addHandlers adds a fact for each call site in a part of the function.
func (l *loader) addHandlers(part int, e *frameEntry) (err error) {
	if e.lsda == 0 {
		return nil
	}
	fn, own, t := l.function, l.parts[part], l.openLSDA(e)
	fn.AddFact(code.EH, "exception table", "") // even an empty one means something: no exception may leave
	l.calls, err = l.appendCallSites(l.calls[:0], e)
	for _, call := range l.calls {
		if call.End <= own.start || call.Start >= own.end {
			continue
		}
		start, end := code.At(part, int64(call.Start-own.start)), code.At(part, int64(call.End-own.start))
		if call.Pad == 0 {
			fn.AddFact(code.EH, "call site", "unwinds", start, end)
			continue
		}
		fn.AddFact(code.EH, "call site", "lands at the last", start, end, l.targetOf(at(call.Pad)))
		err = cmp.Or(err, l.eachAction(&t, call.Action, func(verb string, pointer uint64) {
			switch {
			case pointer != 0:
				fn.AddFact(code.EH, "  "+verb, "", l.handlerTarget(pointer, t.TypeEncoding&cfi.EncodingIndirect != 0))
			case verb == "catch":
				fn.AddFact(code.EH, "  catch ...", "")
			default:
				fn.AddFact(code.EH, "  "+verb, "")
			}
		}))
	}
	return err
}
