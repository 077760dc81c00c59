package vm

import (
	"math"
	"strconv"

	"github.com/sonde-tools/sonde/process"
)

type flagLayout struct {
	Table Field  `vm:"JVMFlag::flags|Flag::flags"`
	Count Field  `vm:"JVMFlag::numFlags|Flag::numFlags"`
	Size  uint64 `vm:"sizeof JVMFlag|sizeof Flag"`
	Name  Field  `vm:"JVMFlag::_name|Flag::_name"`
	Type  Field  `vm:"JVMFlag::_type|Flag::_type"`
	Addr  Field  `vm:"JVMFlag::_addr|Flag::_addr"`
	Bits  Field  `vm:"JVMFlag::_flags|Flag::_flags"`
}

// A Flag is one of the VM's -XX options.
type Flag struct {
	Name        string
	entry, addr process.Addr
}

func (r *Reader) readFlagTable() {
	l := &r.flag
	count := r.Count(r.Static(l.Count), "flag table")
	start := r.StaticAddr(l.Table)
	table := r.Bytes(start, count*l.Size)
	flags := make([]Flag, uint64(len(table))/l.Size)
	r.flags = make(map[string]*Flag, len(flags))
	// Only a debug build has storage for its develop flags.
	debug := r.DB.IntConstants["ASSERT"] != 0
	for i := range flags {
		offset := uint64(i) * l.Size
		entry := table[offset:]
		if l.Name.addrIn(entry) != 0 && (debug || l.Bits.in(entry)&r.flagDevelop() == 0) {
			flags[i] = Flag{r.cString(l.Name.addrIn(entry)), start + process.Addr(offset), l.Addr.addrIn(entry)}
			r.flags[flags[i].Name] = &flags[i]
		}
	}
}

// Flags returns the VM's flags by name.
func (v *VM) Flags() map[string]*Flag { return v.flags }

// Enabled reports whether a boolean flag exists and is set.
func (r *Reader) Enabled(name string) bool {
	f := r.flags[name]
	return f != nil && r.Uint(f.addr, 1) != 0
}

// FlagNumber returns an integer flag's value, or zero if there is no such flag.
func (r *Reader) FlagNumber(name string) uint64 {
	if f := r.flags[name]; f != nil {
		n, _ := strconv.ParseUint(r.FlagValue(f), 10, 64)
		return n
	}
	return 0
}

// FlagType returns the C++ type of a flag, such as "bool" or "uintx".
func (r *Reader) FlagType(f *Flag) string {
	t := r.Get(f.entry, r.flag.Type)
	switch {
	case r.flag.Type.size == Word:
		return r.cString(process.Addr(t))
	case t < uint64(len(flagTypes)):
		return flagTypes[t]
	}
	return "type " + strconv.FormatUint(t, 10)
}

// FlagValue returns a flag's value as the VM would print it.
func (r *Reader) FlagValue(f *Flag) string {
	switch t := r.FlagType(f); t {
	case "bool":
		return strconv.FormatBool(r.Uint(f.addr, 1) != 0)
	case "int":
		return strconv.Itoa(int(int32(r.Uint(f.addr, 4))))
	case "uint":
		return strconv.FormatUint(r.Uint(f.addr, 4), 10)
	case "intx":
		return strconv.FormatInt(int64(r.Word(f.addr)), 10)
	case "uintx", "uint64_t", "size_t":
		return strconv.FormatUint(r.Word(f.addr), 10)
	case "double":
		return strconv.FormatFloat(math.Float64frombits(r.Word(f.addr)), 'f', 6, 64)
	case "ccstr", "ccstrlist":
		return r.cString(r.Pointer(f.addr))
	default:
		r.Failf("the flag %s has the unknown %s", f.Name, t)
		return ""
	}
}

var flagOrigins = [...]string{"default", "command line", "environment", "config file", "management", "ergonomic", "attach", "internal", "jimage"}

// FlagOrigin says who last set a flag, in jcmd's words.
func (r *Reader) FlagOrigin(f *Flag) string {
	bits := r.Get(f.entry, r.flag.Bits)
	origin := bits & flagOriginMask
	switch {
	case origin >= uint64(len(flagOrigins)):
		return "origin " + strconv.FormatUint(origin, 10)
	case flagOrigins[origin] == "ergonomic" && bits&flagOnCommandLine != 0 && r.Release > 8:
		return "command line, ergonomic"
	}
	return flagOrigins[origin]
}

// FlagLocked reports whether a flag is diagnostic or experimental, and those
// have not been unlocked.
func (r *Reader) FlagLocked(f *Flag) bool {
	switch bits := r.Get(f.entry, r.flag.Bits); {
	case bits&flagDiagnostic != 0:
		return !r.Enabled("UnlockDiagnosticVMOptions")
	case bits&flagExperimental != 0:
		return !r.Enabled("UnlockExperimentalVMOptions")
	}
	return false
}
