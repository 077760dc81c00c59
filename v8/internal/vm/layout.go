package vm

import (
	"bytes"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/elf"
)

// A Layout is every offset and number of V8's that the walk depends on.
type Layout struct {
	release
	// Slots are a frame's, from its frame pointer.
	Slots struct{ Marker, Function, Bytecode, Offset, Vector, Target int }
	// Registers are those of the interpreter, or absent.
	Registers struct{ Bytecode, Offset int }
	// Markers are in the frames of WebAssembly's functions, and of calls to builtins that are written in C++.
	Markers struct{ Wasm, BuiltinExit Value }

	types struct {
		firstNonString, shared, sharedWrapper, scopeInfo, script, debugInfo int
		bytecode, interpreterData, code, stream, function                   int
		byteArray, trustedByteArray                                         int
	}
	mapType, mapSize, mapProperties int
	functionShared, wrapperShared   int
	array                           struct{ length, data int }
	shared                          struct{ data, nameOrScope, script int }
	scope                           struct{ localCount, firstLocal int }
	script                          struct{ name, source, evalCaller int }
	bytecode                        struct{ data, positions int }
	code                            struct{ start, size, flags, deoptimization, positions, kindMask, kindShift, baselineKind int }
	stream                          struct{ header, code int }
	deoptimization                  struct{ shared, literals, inlining int }
	text                            struct {
		length, chars, first, second, parent, offset, actual  int
		shapeMask, flat, cons, sliced, thin, external, narrow int
	}
}

// Absent stands for a constant that a version has no use for.
const Absent = -1

const constantPrefix = "v8dbg_"

// constants are the exported 32-bit variables that describe V8, by their
// names without the parts that change: class_Script__name__Object is "Script__name".
type constants map[string]int

// exportedInts yields names and addresses. Testing the size first saves reading megabytes of other names.
func exportedInts(file *elf.File) iter.Seq2[[]byte, uint64] {
	return func(yield func([]byte, uint64) bool) {
		exports := file.DynamicSymbols()
		for i := range exports.Len() {
			if s := exports.At(i); s.Size == 4 && s.Type() == stdelf.STT_OBJECT && s.Defined() && !yield(exports.Name(s), s.Value) {
				return
			}
		}
	}
}

func readConstants(file *elf.File) constants {
	all := constants{}
	for symbol, addr := range exportedInts(file) {
		name, found := bytes.CutPrefix(symbol, []byte(constantPrefix))
		if !found {
			name, found = bytes.CutPrefix(name, []byte("_ZN2v88internal7Version6"))
		}
		if !found {
			continue
		}
		value := 0 // which is in .bss
		if data := file.From(addr); len(data) >= 4 {
			value = int(int32(binary.LittleEndian.Uint32(data)))
		}
		all[stableName(string(name))] = value
	}
	return all
}

func stableName(name string) string {
	if rest, isType := strings.CutPrefix(name, "type_"); isType {
		class, _, _ := strings.Cut(rest, "__")
		return "type_" + class
	}
	if rest, isField := strings.CutPrefix(name, "class_"); isField {
		class, rest, _ := strings.Cut(rest, "__")
		field, _, _ := strings.Cut(rest, "__")
		return class + "__" + field
	}
	return name
}

func (l *Layout) bind(given constants) error {
	version := fmt.Sprintf("V8 %d.%d", given["major_E"], given["minor_E"])
	var known bool
	if l.release, known = releaseOf(given["major_E"], given["minor_E"]); !known {
		return fmt.Errorf("%s is not a version that sonde knows (it reads %s)", version, knownReleases)
	}
	if given["TaggedSize"] == 4 {
		return fmt.Errorf("this build of %s compresses its pointers, which sonde does not read", version)
	}

	var missing []string
	optional := func(names ...string) int {
		for _, from := range []constants{given, l.constants} {
			for _, name := range names {
				if value, found := from[name]; found {
					return value
				}
			}
		}
		return Absent
	}
	need := func(names ...string) int {
		value := optional(names...)
		if value == Absent {
			missing = append(missing, names[0])
		}
		return value
	}

	l.Slots.Marker, l.Slots.Function = need("off_fp_context"), need("off_fp_function")
	l.Slots.Bytecode, l.Slots.Offset, l.Slots.Vector = need("off_fp_bytecode_array"), need("off_fp_bytecode_offset"), l.vectorSlot
	l.Slots.Target = builtinExitTarget
	l.Registers.Bytecode, l.Registers.Offset = optional("InterpreterBytecodeArrayRegister"), optional("InterpreterBytecodeOffsetRegister")
	l.Markers.Wasm, l.Markers.BuiltinExit = Value(optional("frametype_WasmFrame")<<1), Value(optional("frametype_BuiltinExitFrame")<<1)

	t := &l.types
	t.firstNonString, t.shared, t.sharedWrapper = need("FirstNonstringType"), need("type_SharedFunctionInfo"), optional("type_SharedFunctionInfoWrapper")
	t.scopeInfo, t.script, t.debugInfo = need("type_ScopeInfo"), need("type_Script"), need("type_DebugInfo")
	t.bytecode, t.interpreterData = need("type_BytecodeArray"), need("type_InterpreterData")
	t.code, t.stream = need("type_Code"), optional("type_InstructionStream")
	t.byteArray, t.trustedByteArray = need("type_ByteArray"), optional("type_TrustedByteArray")
	t.function = need("type_JSFunction")

	l.mapType, l.functionShared = need("Map__instance_type"), need("JSFunction__shared")
	l.mapSize, l.mapProperties = need("Map__instance_size_in_words"), need("Map__inobject_properties_start_or_constructor_function_index")
	l.wrapperShared = optional("SharedFunctionInfoWrapper__shared_info")
	l.array.length, l.array.data = need("FixedArrayBase__length"), need("FixedArray__data")
	l.shared.data, l.shared.nameOrScope = need("SharedFunctionInfo__function_data"), need("SharedFunctionInfo__name_or_scope_info")
	l.shared.script = need("SharedFunctionInfo__script", "SharedFunctionInfo__script_or_debug_info")
	l.scope.localCount, l.scope.firstLocal = need("scopeinfo_idx_ncontextlocals"), need("scopeinfo_idx_first_vars")
	l.script.name, l.script.source = need("Script__name"), need("Script__source")
	l.script.evalCaller = need("Script__eval_from_shared_or_wrapped_arguments", "Script__eval_from_shared_or_wrapped_arguments_or_sfi_table")
	l.bytecode.data, l.bytecode.positions = need("BytecodeArray__data"), need("BytecodeArray__source_position_table")

	c := &l.code
	c.start, c.size, c.flags = need("Code__instruction_start"), need("Code__instruction_size"), need("Code__flags")
	c.deoptimization, c.positions = need("Code__deoptimization_data"), need("Code__source_position_table")
	c.kindMask, c.kindShift, c.baselineKind = need("CodeKindFieldMask"), need("CodeKindFieldShift"), need("CodeKindBaseline")
	if t.stream != Absent {
		l.stream.header, l.stream.code = need("InstructionStream__instruction_start"), need("InstructionStream__code")
	}
	d := &l.deoptimization
	d.shared = need("DeoptimizationDataSharedFunctionInfoIndex", "DeoptimizationDataWrappedSharedFunctionInfoIndex")
	d.literals, d.inlining = need("DeoptimizationDataLiteralArrayIndex"), need("DeoptimizationDataInliningPositionsIndex")

	s := &l.text
	s.length, s.chars = need("String__length"), need("SeqOneByteString__chars")
	s.first, s.second, s.actual = need("ConsString__first"), need("ConsString__second"), need("ThinString__actual")
	s.parent, s.offset = need("SlicedString__parent"), need("SlicedString__offset")
	s.shapeMask, s.narrow = need("StringRepresentationMask"), need("OneByteStringTag")
	s.flat, s.cons, s.sliced = need("SeqStringTag"), need("ConsStringTag"), need("SlicedStringTag")
	s.thin, s.external = need("ThinStringTag"), need("ExternalStringTag")

	switch {
	case len(missing) > 0:
		return fmt.Errorf("this build of %s does not describe itself (it has no %s constant for %s)", version, constantPrefix, missing[0])
	case l.bytecode.data != l.bytecodeHeader || given["SmiShiftSize"] != smiShift-1:
		return fmt.Errorf("this build of %s lays out its objects unlike that of Node.js", version)
	}
	return nil
}
