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
