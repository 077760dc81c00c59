package vm

import (
	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/process"
)

type perfLayout struct {
	Prologue   Field `vm:"PerfMemory::_prologue"`
	Used       Field `vm:"PerfDataPrologue::used"`
	FirstEntry Field `vm:"PerfDataPrologue::entry_offset"`
	Length     Field `vm:"PerfDataEntry::entry_length"`
	Name       Field `vm:"PerfDataEntry::name_offset"`
	Type       Field `vm:"PerfDataEntry::data_type"`
	Data       Field `vm:"PerfDataEntry::data_offset"`
}

// Counter reads one of the numbers that jstat shows, past the cache. There are
// none with -XX:-UsePerfData, nor in a core that left out shared files.
func (r *Reader) Counter(name string) (value uint64, ok bool) {
	err := r.Try(func() {
		if r.counters == nil {
			r.counters = map[string]process.Addr{}
			r.findCounters()
		}
		if addr := r.counters[name]; addr != 0 {
			value, ok = r.fresh(addr, Field{size: Word, OK: true}), true
		}
	})
	return value, ok && err == nil
}

func (r *Reader) findCounters() {
	l := &r.perf
	start := r.StaticAddr(l.Prologue)
	if r.missing[counters] != nil || start == 0 {
		return
	}
	data := r.Bytes(start, r.Get(start, l.Used))
	for at := l.FirstEntry.addrIn(data); at < process.Addr(len(data)); {
		entry := data[at:]
		if l.Type.in(entry) == 'J' {
			r.counters[binread.View(binread.StringAt(entry, l.Name.in(entry)))] = start + at + l.Data.addrIn(entry)
		}
		length := l.Length.addrIn(entry)
		if int64(length) <= 0 {
			return
		}
		at += length
	}
}

// Reclaims has numbers that change before memory is reused which was in use on
// some stack when they were read.
type Reclaims struct {
	// Code changes before a compiled method is freed, and Classes before a class is.
	Code, Classes uint64
}

// Reclaims reads those numbers, past the cache. Both are zero in a VM that has freed nothing.
func (r *Reader) Reclaims() Reclaims {
	return Reclaims{r.codeCycles(), r.Unloaded()}
}

// Unloaded returns Reclaims.Classes alone: their count if the VM keeps one, and else that of collections.
func (r *Reader) Unloaded() uint64 {
	if n, ok := r.Counter("java.cls.unloadedClasses"); ok {
		return n
	}
	if r.sweepsCode() { // sweeps say nothing of classes
		return r.Collections().Count
	}
	return r.codeCycles()
}

// codeCycles counts the looks at all stacks that precede the freeing of code. The VM's
// own count is not exported, so in a stripped library that of collections stands in.
func (r *Reader) codeCycles() uint64 {
	if addr := r.codeCyclesAt(); addr != 0 {
		_, initial := r.codeCyclesSymbol()
		return r.fresh(addr, Field{size: Word, OK: true}) - initial
	}
	// Collector 0 is that of the young generation, which frees no code.
	full, hasFull := r.Counter("sun.gc.collector.1.invocations")
	concurrent, hasConcurrent := r.Counter("sun.gc.collector.2.invocations")
	if hasFull || hasConcurrent {
		return full + concurrent
	}
	return r.Collections().Count
}
