package vm

import (
	stdelf "debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/internal/codeinfo"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// check follows the layouts to answers that are known beforehand.
func (v *View) check() error {
	object := v.Type(v.Pointer(v.l.Global.ObjectMethodTable))
	switch {
	case v.Err != nil:
		return v.Err
	case object.Module != nil && object.Module.Problem != nil:
		return object.Module.Problem
	case object.Name != "object":
		return fmt.Errorf("its layouts are not those sonde knows: System.Object reads as %s", object.Name)
	}
	v.coreLib = object.Module
	for _, c := range []struct {
		what  string
		holds func(*View) bool
	}{
		{"System.String", (*View).checkString},
		{"the bounds of its heap", (*View).checkHeapBounds},
		{"its map of code", (*View).checkCodeMap},
		{"the format of its code", (*View).checkFormat},
	} {
		one := v.Fork()
		passed := c.holds(one) && one.Err == nil
		if !passed && !one.LeftOut() {
			return fmt.Errorf("its layouts are not those sonde knows: it misreads %s", c.what)
		}
	}
	return nil
}

// LeftOut reports whether the view's error may be memory that a small dump does not have,
// and not a number that was taken for an address.
func (v *View) LeftOut() bool {
	unreadable, ok := errors.AsType[*process.UnreadableError](v.Err)
	return ok && v.Target.Core != "" && unreadable.Addr >= 1<<32 && unreadable.Addr < 1<<47
}

func (v *View) checkString() bool {
	const emptySize = 22 // a header, a type, a length and a NUL
	text := v.Type(v.Pointer(v.l.Global.StringMethodTable))
	fields := slices.Collect(v.Fields(text))
	return text.Name == "string" && len(fields) > 0 &&
		v.U32(text.Addr+v.l.MethodTable.BaseSize) == emptySize &&
		v.Pointer(text.Addr+v.l.MethodTable.ParentMethodTable) == v.Pointer(v.l.Global.ObjectMethodTable)
}

func (v *View) checkHeapBounds() bool {
	const page = 4096
	low, high := v.Pointer(v.l.Global.LowestHeapAddress), v.Pointer(v.l.Global.HighestHeapAddress)
	return low != 0 && low < high && low%page == 0 && high%page == 0
}

// checkCodeMap looks up System.Object's first virtual method, which is code or a precode.
func (v *View) checkCodeMap() bool {
	if !v.Library.Contains(v.l.Global.ExecutionManagerCodeRangeMapAddress) {
		return false
	}
	entry := v.Pointer(v.Pointer(v.Pointer(v.l.Global.ObjectMethodTable) + v.l.MethodTable.SizeOf))
	switch section := v.SectionAt(entry); {
	case section == nil:
		return false
	case section.IsHeap():
		return v.Used(section).Contains(entry)
	case section.IsImage():
		return section.module == v.coreLib.Addr
	}
	return true
}

// checkFormat compares the JIT's encodings with those of the core library, which was compiled by the same JIT.
func (v *View) checkFormat() bool {
	if v.coreLib.Image == nil {
		return false
	}
	header, _ := v.coreLib.Image.CLIHeader() // it was read when the module was loaded
	native, err := v.coreLib.Image.Bytes(header.NativeHeader)
	if err != nil || len(native) < 6 {
		return true // it is not precompiled
	}
	format, _ := codeinfo.ReadyToRunFormat(int(binary.LittleEndian.Uint16(native[4:])))
	return format == v.JIT
}

// inLibrary reports whether an address is in a segment of the runtime's library that has a flag.
func (vm *VM) inLibrary(addr Addr, flag stdelf.ProgFlag) bool {
	f, err := modulefile.Of(vm.Library)
	for i := 0; err == nil && i < len(f.Segments); i++ {
		if s := &f.Segments[i]; s.Type == stdelf.PT_LOAD && uint64(addr-vm.Library.Bias)-s.Addr < s.Size {
			return s.Flags&flag != 0
		}
	}
	return false
}
