// Package vm reads CoreCLR's structures out of a process: its map of code, its
// methods, types and modules, and its threads. It does the work of the runtime's
// DAC library, from the contract descriptor and one table of layouts.
//
// Package coreclr, the next layer, makes stack frames and functions of them.
package vm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// Addr is an address in the target, or an offset to add to one.
type Addr = process.Addr

// ErrStarting means that the runtime is loaded but has run no managed code yet.
var ErrStarting = errors.New("it has not finished starting")

// A VM is the runtime of one process. It is safe for concurrent use.
type VM struct {
	Target *process.Target
	// Library is libcoreclr.so, or the executable of a single-file application.
	Library *process.Module
	// JIT is the format of the JIT's output.
	JIT codeinfo.Format

	l       layout
	coreLib *Module

	// What cannot be unloaded is read once. Modules that can are checked on each use.
	modules, types, methods sync.Map // by Addr
	fields                  sync.Map // Field, by fieldKey
	shashes                 sync.Map // *shashCopy, by Addr
	inBatch                 bool
	files                   files
}

// dacTable is exported by every runtime, and lists the addresses of its globals.
const dacTable = "g_dacTable"

// Find returns the module that holds CoreCLR, or nil.
func Find(target *process.Target) *process.Module {
	var exe *process.Module
	for _, m := range target.Modules() {
		if path.Base(m.Path) == "libcoreclr.so" {
			return m
		} else if m.Path == target.Exe {
			exe = m
		}
	}
	if exe != nil {
		if f, err := modulefile.Of(exe); err == nil {
			exports := f.DynamicSymbols()
			if _, ok := exports.Find(dacTable); ok {
				return exe
			}
		}
	}
	return nil
}

// Version returns the runtime's version, such as "10.0.12", from the file version
// that the build stamps into it.
func Version(library *process.Module) (string, error) {
	f, err := modulefile.Of(library)
	if err != nil {
		return "", err
	}
	// The stamp is a variable, and the data segments are the last and the smallest.
	for i := len(f.Segments) - 1; i >= 0; i-- {
		if s := &f.Segments[i]; s.Type != elf.PT_LOAD || s.Flags&elf.PF_W == 0 {
			continue
		}
		_, rest, _ := bytes.Cut(f.SegmentData(&f.Segments[i]), []byte("@(#)Version "))
		var major, minor, build int
		if _, err := fmt.Sscanf(string(rest[:min(len(rest), 32)]), "%d.%d.%d", &major, &minor, &build); err == nil {
			return fmt.Sprintf("%d.%d.%d", major, minor, build/100), nil // the last two digits are the year
		}
	}
	return "", fmt.Errorf("%s has no version stamp", library.Path)
}

// Open reads the layouts of the runtime in library, and checks them against the target.
func Open(target *process.Target, library *process.Module) (*VM, error) {
	version, err := Version(library)
	if err != nil {
		return nil, fmt.Errorf("cannot read .NET: %w", err)
	}
	vm := &VM{Target: target, Library: library}
	if err := vm.open(version); err != nil {
		vm.Close()
		return nil, fmt.Errorf("cannot read .NET %s: %w", version, err)
	}
	return vm, nil
}

func (vm *VM) open(version string) error {
	first, _, _ := strings.Cut(version, ".")
	major, _ := strconv.Atoi(first)
	if major < oldestVersion || major > newestVersion {
		return fmt.Errorf("sonde knows versions %d to %d", oldestVersion, newestVersion)
	}
	if vm.Target.Arch != arch.AMD64 {
		return fmt.Errorf("sonde knows it on x86-64 only, and this is %s", vm.Target.Arch.Name)
	}
	table, ok := vm.Library.Lookup(dacTable)
	if !ok {
		return fmt.Errorf("%s does not export %s", vm.Library.Path, dacTable)
	}
	v := vm.View(vm.Target.NewCache())
	var c *contract
	if descriptor, ok := vm.Library.Lookup("DotNetRuntimeContractDescriptor"); ok {
		var err error
		if c, err = v.contract(descriptor); err != nil {
			return err
		}
	}
	if v.Pointer(table) == 0 && v.Err == nil { // the runtime fills the table as it starts
		return ErrStarting
	}
	if err := vm.l.bind(major, c, func(slot int) Addr { return v.Pointer(table + 8*Addr(slot)) }); err != nil {
		return cmp.Or(v.Err, err)
	}
	vm.JIT, _ = codeinfo.ReadyToRunFormat(int(vm.l.Format.ReadyToRun))
	if v.Err == nil && (vm.l.Global.JitHelpers == 0 || v.Pointer(vm.l.Global.StringMethodTable) == 0) && v.Err == nil {
		return ErrStarting
	}
	return v.check()
}

// Close releases the assemblies that were opened.
func (vm *VM) Close() { vm.files.close() }

// A View reads the runtime through one Memory, on one goroutine. As with the
// Reader in it, its error is sticky, and results mean nothing once Err is set;
// they are never nil.
type View struct {
	*VM
	process.Reader
	// Lenient makes a type argument that cannot be read "?" and no error, for a small dump.
	Lenient bool
}

// View returns a view through memory.
func (vm *VM) View(memory process.Memory) *View {
	return &View{VM: vm, Reader: process.Reader{Memory: memory}}
}

// Fork returns a view through the same memory with an error of its own, for what
// may fail without harm.
func (v *View) Fork() *View { return v.View(v.Memory) }

func (v *View) failf(format string, args ...any) {
	if v.Err == nil {
		v.Err = fmt.Errorf(format, args...)
	}
}

// A mismatch says that an address does not hold what it was taken for. Naming JIT code
// makes many and shows few, so the text is put off.
type mismatch struct {
	what string
	addr Addr
}

func (m *mismatch) Error() string { return fmt.Sprintf("no %s is at %v", m.what, m.addr) }

func (v *View) notA(what string, addr Addr) {
	if v.Err == nil {
		v.Err = &mismatch{what, addr}
	}
}

// decode gives a decoder ever more of the memory at addr, until it has enough.
func decode[T any](v *View, addr Addr, parse func([]byte) (T, error)) (result T) {
	const limit = 16 << 20
	if v.Err != nil {
		return result
	}
	data, err := v.Memory.View(addr)
	for err == nil {
		if result, err = parse(data); !errors.Is(err, codeinfo.ErrShort) || len(data) > limit {
			break
		}
		// Doubling keeps the work linear; the last pages asked for may not exist.
		var more []byte
		have := len(data)
		for data = data[:have:have]; len(data) < 2*have; data = append(data, more...) {
			if more, err = v.Memory.View(addr + Addr(len(data))); err != nil {
				break
			}
		}
		if len(data) > have {
			err = nil
		}
	}
	v.Err = err
	return result
}
