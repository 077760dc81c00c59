package vm

import (
	"fmt"
	"slices"
)

// Nothing that sonde takes for granted of a VM is used unchecked. Constants are
// compared with the VM's tables when it is opened, and so is the flag table's form.
// The rest is checked by each use:
//
//	an interpreter frame's slots   its bytecode pointer lies in its method
//	an entry frame's wrapper       it lies in the caller's frame
//	compressed streams, metadata   the outermost scope is the nmethod's own method
//	a scalar-replaced object       it starts with a constant class
//	relocations                    they lie in the code, and those of calls on calls
//	members that are not exported  they lie between their exported neighbours
//	ContinuationEntry              its continuation and the virtual thread point to each other
//	a StackWatermark               it points back to its thread, and has a colour
//	ZGC's colours                  the good mask is one of the remapped bits, or all but one

// checkConstants reports the first constant that the VM has, with another value
// than is written in this package. A later release may well export fewer.
func (v *VM) checkConstants(part Part) error {
	frame := v.InterpreterFrame()
	for _, c := range [...]struct {
		part    Part
		name    string
		assumed int64
	}{
		{Classes, "Klass::_lh_header_size_shift", 16},
		{Classes, "Klass::_lh_header_size_mask", 0xff},
		{Classes, "Klass::_lh_element_type_shift", 8},
		{Classes, "Klass::_lh_log2_element_size_shift", 0},
		{Classes, "Klass::_lh_log2_element_size_mask", 0x3f},
		{Objects, "markOopDesc::lock_mask_in_place", markMask},
		{Objects, "markWord::lock_mask_in_place", markMask},
		{Objects, "markWord::unlocked_value", markUnlocked},
		{Objects, "markWord::marked_value", markForwarded},
		{Objects, "ZGranuleSizeShift", zGranuleShift},
		{Code, "frame::interpreter_frame_sender_sp_offset", frame.SenderSP / Word},
		{Code, "frame::interpreter_frame_last_sp_offset", frame.LastSP / Word},
		{Threads, "frame::entry_frame_call_wrapper_offset", v.port().wrapperSlot},
		{Code, "CompLevel_full_optimization", fullOptimization},
		{Code, "InvocationEntryBci", -1},
		{Code, "Location::invalid", 0},
		{Code, "Location::on_stack", 0},
		{Code, "Location::oop", locationOop},
		{Code, "Location::dbl", locationDouble},
		{Code, "Location::normal", locationNormal},
		{Code, "Location::int_in_long", locationIntInLong},
		{Code, "Location::lng", locationLong},
		{Code, "PcDesc::PCDESC_reexecute", 1},
		{Pools, "JVM_CONSTANT_UnresolvedClass", tagUnresolved},
		{Pools, "JVM_CONSTANT_UnresolvedClassInError", tagInError},
	} {
		var actual uint64
		if c.part == part && v.bind(c.name, &actual) && int64(actual) != c.assumed {
			return fmt.Errorf("it has %s = %d, where sonde knows only %d", c.name, int64(actual), c.assumed)
		}
	}
	return nil
}

// checkFlagTable tries the codes of types and kinds on flags that every release has.
func (r *Reader) checkFlagTable() {
	for _, known := range [...]struct {
		name  string
		types []string
		kind  uint64
	}{
		{"UsePerfData", []string{"bool"}, 0},
		{"MaxHeapSize", []string{"size_t", "uintx"}, 0},
		{"ErrorFile", []string{"ccstr"}, 0},
		{"UnlockDiagnosticVMOptions", []string{"bool"}, flagDiagnostic},
		{"UnlockExperimentalVMOptions", []string{"bool"}, flagExperimental},
	} {
		f := r.flags[known.name]
		if f == nil || !slices.Contains(known.types, r.FlagType(f)) || r.Get(f.entry, r.flag.Bits)&(flagDiagnostic|flagExperimental) != known.kind {
			r.Failf("HotSpot %s describes its flag %s in a way that sonde does not know", r.Version, known.name)
		}
	}
}
