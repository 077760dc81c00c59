package rt

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// A layout has the offsets of the fields that are read, and the sizes of their structures.
type layout struct {
	g struct {
		size                                      process.Addr
		id, parent, status, waitReason, runs      process.Addr
		low, high, sp, pc, lr, fp, self           process.Addr
		syscallSP, syscallPC                      process.Addr
		m, createdAt, waiting, labels             process.Addr
		panics, signal, sigCode, sigAddr, sigFrom process.Addr
	}
	m      struct{ size, g0, signalG, current, tid, next, dying process.Addr }
	panics struct{ size, value, next process.Addr }
	hchan  struct{ size, capacity, element, receivers, senders process.Addr }
}

func (l *layout) bind(memory process.Memory, gType, chanType process.Addr) error {
	type offsets = map[string]*process.Addr
	in := process.Reader{Memory: memory}
	g, m, p, c, gFields := &l.g, &l.m, &l.panics, &l.hchan, fieldsOf(memory, gType)
	g.parent = gFields["parentGoid"].offset // from Go 1.21 on
	err := cmp.Or(
		bindStruct(memory, "g", gType, &g.size, offsets{
			"goid": &g.id, "atomicstatus": &g.status, "waitreason": &g.waitReason, "trackingSeq": &g.runs,
			"stack.lo": &g.low, "stack.hi": &g.high, "sched.sp": &g.sp, "sched.pc": &g.pc, "sched.lr": &g.lr, "sched.bp": &g.fp, "sched.g": &g.self,
			"syscallsp": &g.syscallSP, "syscallpc": &g.syscallPC, "m": &g.m, "gopc": &g.createdAt, "waiting": &g.waiting, "labels": &g.labels,
			"_panic": &g.panics, "sig": &g.signal, "sigcode0": &g.sigCode, "sigcode1": &g.sigAddr, "sigpc": &g.sigFrom,
		}),
		bindStruct(memory, "m", in.Pointer(gFields["m"].typ+pointerElem), &m.size, offsets{
			"g0": &m.g0, "gsignal": &m.signalG, "curg": &m.current, "procid": &m.tid, "alllink": &m.next, "dying": &m.dying,
		}),
		bindStruct(memory, "_panic", in.Pointer(gFields["_panic"].typ+pointerElem), &p.size, offsets{"arg": &p.value, "link": &p.next}),
		bindStruct(memory, "hchan", chanType, &c.size, offsets{
			"dataqsiz": &c.capacity, "elemtype": &c.element, "recvq.first": &c.receivers, "sendq.first": &c.senders,
		}),
	)
	if err == nil && g.parent > g.size-8 {
		return fmt.Errorf("g has its parentGoid at %d", g.parent)
	}
	return err
}

// bindStruct sets offsets by paths such as "sched.sp". The size is that of the part
// to copy: it leaves a whole word at each offset.
func bindStruct(memory process.Memory, name string, typ process.Addr, size *process.Addr, offsets map[string]*process.Addr) error {
	const largest = 64 << 10
	fields := fieldsOf(memory, typ)
	*size = 8
	for path, offset := range offsets {
		outer, inner, nested := strings.Cut(path, ".")
		f := fields[outer]
		if nested {
			within := fieldsOf(memory, f.typ)[inner]
			f = field{within.typ, f.offset + within.offset}
		}
		if f.typ == 0 || f.offset > largest {
			return fmt.Errorf("%s has no field %s", name, path)
		}
		*offset, *size = f.offset, max(*size, f.offset+8)
	}
	return nil
}
