// Package vm reads the structures of a HotSpot VM from outside: flags, classes,
// methods, Java objects, threads and the code cache. Their layouts come from
// package typedb; packages walk, heap and jit build on this one.
//
// The VM may be running, or corrupt. Every read is therefore checked and every
// loop bounded, and a Reader's first fault sticks until Try collects it.
package vm

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/sonde-tools/sonde/hotspot/typedb"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// ErrStarting means that the VM has not yet set up what was asked for.
var ErrStarting = errors.New("the JVM is still starting")

// A VM holds what does not change while a JVM runs. It is safe for concurrent
// use; reading goes through a Reader.
type VM struct {
	DB     *typedb.DB
	Arch   *arch.Arch
	target *process.Target

	// Release is the JDK's feature release: 8, 11, 17 and so on. It decides only
	// what the tables do not reveal, which is nearly all in traits.go.
	Release int
	// Version is the VM's own version string.
	Version string

	version versionLayout
	flag    flagLayout
	class   classLayout
	method  methodLayout
	object  objectLayout
	thread  threadLayout
	code    codeLayout
	pool    poolLayout
	perf    perfLayout
	missing [numParts]error

	// These find variables that the tables lack. They give zero if the library is stripped.
	codeCyclesAt, nextGCIDAt func() process.Addr
	usesGraal                bool

	flags map[string]*Flag
	Heap  HeapFormat
}

// A Part is a group of structures that can be read even if others cannot.
type Part int

// The parts.
const (
	Classes Part = iota
	Methods
	Objects
	Threads
	Code
	Pools
	counters
	numParts
)

// Open binds the layouts that db describes. It needs only the version and the
// flag table; Require tells whether the rest can be read.
func Open(db *typedb.DB, target *process.Target, library *process.Module) (*VM, error) {
	if db.PointerSize != Word {
		return nil, fmt.Errorf("a %d-bit JVM is not supported", 8*db.PointerSize)
	}
	v := &VM{DB: db, Arch: target.Arch, target: target}
	if err := errors.Join(v.Bind(&v.version), v.Bind(&v.flag)); err != nil {
		return nil, err
	}
	for part, layout := range [numParts]any{
		Classes: &v.class, Methods: &v.method, Objects: &v.object, Threads: &v.thread, Code: &v.code, Pools: &v.pool, counters: &v.perf,
	} {
		v.missing[part] = cmp.Or(v.Bind(layout), v.checkConstants(Part(part)))
	}
	if v.missing[Classes] == nil {
		v.missing[Classes] = v.class.check()
	}
	if v.missing[Code] == nil {
		v.missing[Code] = v.code.check()
	}
	lookup := func(name string) process.Addr {
		addr, _ := library.Lookup(name)
		return addr
	}
	v.nextGCIDAt = sync.OnceValue(func() process.Addr { return lookup("_ZN4GCId8_next_idE") })
	v.codeCyclesAt = sync.OnceValue(func() process.Addr {
		name, _ := v.codeCyclesSymbol()
		return lookup(name)
	})
	r := v.NewReader()
	err := r.Try(func() {
		r.readVersion()
		r.readFlagTable()
		r.checkFlagTable()
		v.usesGraal = r.Enabled("UseJVMCICompiler")
		if v.missing[Objects] == nil {
			r.readHeapFormat()
		}
	})
	return v, err
}

// Require returns an error that names the first field which the given parts
// need and this VM lacks.
func (v *VM) Require(parts ...Part) error {
	for _, part := range parts {
		if err := v.missing[part]; err != nil {
			return fmt.Errorf("HotSpot %s: %w", v.Version, err)
		}
	}
	return nil
}

// PointerMask has the bits of a return address that the kernel says are its signature.
func (v *VM) PointerMask() process.Addr { return v.target.PointerMask }

type versionLayout struct {
	Release Field `vm:"Abstract_VM_Version::_s_vm_release"`
	Info    Field `vm:"Abstract_VM_Version::_s_internal_vm_info_string"`
	Major   Field `vm:"Abstract_VM_Version::_vm_major_version"`
	// Security came with the JDK's own numbering in 9; before, Major was HotSpot's.
	Security Field `vm:"?Abstract_VM_Version::_vm_security_version"`
}

func (r *Reader) readVersion() {
	r.Version = r.cString(r.StaticAddr(r.version.Release))
	r.Release = int(r.Static(r.version.Major))
	if r.Release == 0 {
		r.Fail(ErrStarting)
	} else if !r.version.Security.OK {
		r.Release = 8
	}
}

// Build returns the VM's one-line description of how it was built.
func (r *Reader) Build() string { return r.cString(r.StaticAddr(r.version.Info)) }
