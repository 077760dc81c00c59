package vm

// A release is what one version of V8 leaves out of its v8dbg_ constants.
//
// The figures follow the order of the fields in V8's src/objects: code.h, instruction-stream.h,
// bytecode-array.tq (code.tq up to 11), feedback-vector.tq and deoptimization-data.h; and those of
// src/snapshot/embedded/embedded-data.h. The tests hold each row to that version's own stack traces.
type release struct {
	// bytecodeHeader is a constant that V8 does give. A build that gives another is not the one described.
	bytecodeHeader int

	// constants stand in for those of the same names, where V8 lacks them.
	constants map[string]int

	// builtinEntry is the size of EmbeddedData::LayoutDescription.
	builtinEntry int
	// vectorSlot is where a frame has its feedback vector: from 12 any unoptimised frame, before that a baseline one.
	vectorSlot int
	// regexpKind is CodeKind::REGEXP.
	regexpKind int
	// flaggedPositions says that a position table's code offsets carry two flag bits, and no sign.
	flaggedPositions bool
	// deoptOffsetMode is RelocInfo::DEOPT_SCRIPT_OFFSET, where Maglev is in use and has no position tables.
	deoptOffsetMode int
}

// knownReleases is for the user.
const knownReleases = "those of Node.js 18, 20, 22, 24, 25 and 26"

func releaseOf(major, minor int) (r release, known bool) {
	trusted := map[string]int{ // since Code and BytecodeArray moved to the trusted space
		"Code__deoptimization_data": 8, "Code__source_position_table": 16, "InstructionStream__code": 8,
		"BytecodeArray__source_position_table": 24, "SharedFunctionInfo__function_data": 8,
	}
	switch [2]int{major, minor} {
	case [2]int{10, 1}, [2]int{10, 2}: // Node.js 18
		return release{bytecodeHeader: 56, builtinEntry: 28, vectorSlot: -40, regexpKind: 3, constants: map[string]int{
			"Code__deoptimization_data": 16, "Code__source_position_table": 24, "BytecodeArray__source_position_table": 32,
			"DeoptimizationDataLiteralArrayIndex": 2, "DeoptimizationDataSharedFunctionInfoIndex": 6, "DeoptimizationDataInliningPositionsIndex": 7,
		}}, true
	case [2]int{11, 3}: // 20
		return release{bytecodeHeader: 54, builtinEntry: 32, vectorSlot: -40, regexpKind: 3, constants: map[string]int{
			"Code__instruction_start": 40, "Code__flags": 48, "Code__instruction_size": 56, "InstructionStream__code": 8,
			"BytecodeArray__source_position_table": 32,
		}}, true
	case [2]int{12, 4}: // 22
		return release{bytecodeHeader: 64, builtinEntry: 12, vectorSlot: -48, regexpKind: 3, constants: trusted}, true
	case [2]int{13, 6}: // 24
		return release{bytecodeHeader: 64, builtinEntry: 12, vectorSlot: -48, regexpKind: 3, constants: trusted, deoptOffsetMode: 17}, true
	case [2]int{14, 1}: // 25
		return release{bytecodeHeader: 64, builtinEntry: 12, vectorSlot: -48, regexpKind: 3, constants: trusted, flaggedPositions: true}, true
	case [2]int{14, 6}: // 26
		return release{bytecodeHeader: 64, builtinEntry: 12, vectorSlot: -48, regexpKind: 4, constants: trusted, flaggedPositions: true}, true
	}
	return r, false
}

// These have no constant either, and are the same in every release above.
const (
	scriptLineOffset   = 24
	scriptNumber       = 64
	externalStringData = 24
	uncachedStringBit  = 1 << 4
	debugInfoScript    = 24
	interpreterDataRef = 8  // its bytecode
	builtinExitTarget  = 24 // the slot of the function that was called
	streamRelocations  = 16
	// chunkSize is that of the aligned pieces which the heap is made of.
	chunkSize    = 256 << 10
	vectorShared = 24
	// inlinedLocalNames is how many names a ScopeInfo needs to put them in a hash table.
	inlinedLocalNames = 75
	// inliningPositionSize is that of a SourcePosition and a function's index, padded.
	inliningPositionSize = 16
	// builtinTableOffset is where the embedded data has its table, after three hashes.
	builtinTableOffset = 24
	// builtinMetadataSize is that of a name, a kind and a word that depends on the kind.
	builtinMetadataSize = 24
	firstBuiltin        = "DeoptimizationEntry_Eager"
	// firstBytecodeSizes and firstWideSizes start the first two rows of Bytecodes::kBytecodeSizes: four prefixes, and DebugBreak0 to 4.
	firstBytecodeSizes = "\x01\x01\x01\x01\x01\x02\x03\x04\x05"
	firstWideSizes     = "\x01\x01\x01\x01\x01\x03\x05\x07\x09"
)
