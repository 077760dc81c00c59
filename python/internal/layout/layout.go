// Package layout says where the fields of CPython's structures are in each version.
// Package cpython, the next layer, reads them.
//
// The fields are declared once, below. The program in gen resolves their tags
// against each version's debug information, and writes tables.go.
package layout

import "github.com/sonde-tools/sonde/process"

//go:generate go run -tags gen ./gen

// An Offset is a field's place in its structure, or a size.
type Offset = process.Addr

// A Layout is one version's offsets. What the version lacks is 0.
//
// The tag c lists a field's spellings in C; the first that a version has counts. A spelling is
// "type.member…", "type" for its size, "bit:type.member…" for a place in bits, or "enum:NAME".
// The tag ask names the member of _Py_DebugOffsets in which the target itself gives the offset, from 3.13 on.
// Fields that move between patch releases must have one.
type Layout struct {
	Runtime struct {
		Interpreters Offset `c:"pyruntimestate.interpreters.head" ask:"runtime_state.interpreters_head"`
		GIL          Offset `c:"pyruntimestate.ceval.gil"` // until 3.11
		GC           Offset `c:"pyruntimestate.gc"`        // in 3.8
	}
	Interpreter struct {
		Next    Offset `c:"_is.next" ask:"interpreter_state.next"`
		Threads Offset `c:"_is.threads.head _is.tstate_head" ask:"interpreter_state.threads_head"`
		Modules Offset `c:"_is.imports.modules _is.modules" ask:"interpreter_state.imports_modules"`
		GIL     Offset `c:"_is.ceval.gil" ask:"interpreter_state.ceval_gil"` // a pointer, from 3.12
		GC      Offset `c:"_is.gc" ask:"interpreter_state.gc"`
	}
	// Imports is from 3.12, and starts at Interpreter.Modules.
	Imports struct {
		Lock      Offset `c:"_import_state.lock.mutex"`
		LockOwner Offset `c:"_import_state.lock.thread"`
	}
	GIL struct {
		Size   Offset `c:"_gil_runtime_state"`
		Holder Offset `c:"_gil_runtime_state.last_holder"`
		Locked Offset `c:"_gil_runtime_state.locked"`
	}
	Thread struct {
		Next        Offset `c:"_ts.next" ask:"thread_state.next"`
		Interpreter Offset `c:"_ts.interp" ask:"thread_state.interp"`
		Ident       Offset `c:"_ts.thread_id" ask:"thread_state.thread_id"`
		TID         Offset `c:"_ts.native_thread_id" ask:"thread_state.native_thread_id"`
		Frame       Offset `c:"_ts.current_frame _ts.frame" ask:"thread_state.current_frame"`
		CFrame      Offset `c:"_ts.cframe"` // leads to the frame where there is no Frame
		// From 3.11 most frames lie one after another, and the latest of them from Chunk up to Top.
		Chunk Offset `c:"_ts.datastack_chunk"`
		Top   Offset `c:"_ts.datastack_top"`
	}
	CFrame struct {
		Frame    Offset `c:"_PyCFrame.current_frame"`
		Previous Offset `c:"_PyCFrame.previous"`
	}
	// Frame is _PyInterpreterFrame, and before 3.11 the frame object.
	Frame struct {
		Previous Offset `c:"_PyInterpreterFrame.previous _frame.f_back" ask:"interpreter_frame.previous"`
		Code     Offset `c:"_PyInterpreterFrame.f_executable _PyInterpreterFrame.f_code _frame.f_code" ask:"interpreter_frame.executable"`
		Instr    Offset `c:"_PyInterpreterFrame.instr_ptr _PyInterpreterFrame.prev_instr _frame.f_lasti" ask:"interpreter_frame.instr_ptr"`
		Locals   Offset `c:"_PyInterpreterFrame.localsplus _frame.f_localsplus" ask:"interpreter_frame.localsplus"`
		Owner    Offset `c:"_PyInterpreterFrame.owner" ask:"interpreter_frame.owner"`
		IsEntry  Offset `c:"_PyInterpreterFrame.is_entry"` // in 3.11
		Globals  Offset `c:"_PyInterpreterFrame.f_globals _frame.f_globals"`
		Copy     Offset `c:"_PyInterpreterFrame.tlbc_index"` // which thread's copy of the bytecode it runs
		// The top of the value stack is one of these: an address, a count from Locals, or a count from Values.
		Top      Offset `c:"_PyInterpreterFrame.stackpointer _frame.f_stacktop"`
		TopIndex Offset `c:"_PyInterpreterFrame.stacktop"`
		Depth    Offset `c:"_frame.f_stackdepth"`
		Values   Offset `c:"_frame.f_valuestack"`
		// OfObject leads from a frame object to its frame, from 3.11.
		OfObject Offset `c:"_frame.f_frame"`
	}
	Code struct {
		Name           Offset `c:"PyCodeObject.co_qualname PyCodeObject.co_name" ask:"code_object.qualname"`
		File           Offset `c:"PyCodeObject.co_filename" ask:"code_object.filename"`
		FirstLine      Offset `c:"PyCodeObject.co_firstlineno" ask:"code_object.firstlineno"`
		Lines          Offset `c:"PyCodeObject.co_linetable PyCodeObject.co_lnotab" ask:"code_object.linetable"`
		Flags          Offset `c:"PyCodeObject.co_flags"`
		Names          Offset `c:"PyCodeObject.co_names"`
		Args           Offset `c:"PyCodeObject.co_argcount"`
		KeywordArgs    Offset `c:"PyCodeObject.co_kwonlyargcount"`
		Locals         Offset `c:"PyCodeObject.co_localsplusnames PyCodeObject.co_varnames"`
		LocalKinds     Offset `c:"PyCodeObject.co_localspluskinds"`
		Cells          Offset `c:"PyCodeObject.co_cellvars"`
		Free           Offset `c:"PyCodeObject.co_freevars"`
		StackSize      Offset `c:"PyCodeObject.co_stacksize"`
		Bytecode       Offset `c:"PyCodeObject.co_code_adaptive PyCodeObject.co_code" ask:"code_object.co_code_adaptive"`
		FirstTraceable Offset `c:"PyCodeObject._co_firsttraceable"`
		Copies         Offset `c:"PyCodeObject.co_tlbc"`
		CopyEntries    Offset `c:"_PyCodeArray.entries"`
	}
	Generator struct {
		Frame Offset `c:"PyGenObject.gi_iframe PyGenObject.gi_frame"` // a pointer before 3.11
		State Offset `c:"PyGenObject.gi_frame_state"`
		// A State rises from new to suspended, to suspended in an await (from 3.13), to running, to ended.
		Delegating Offset `c:"enum:FRAME_SUSPENDED_YIELD_FROM"`
		Executing  Offset `c:"enum:FRAME_EXECUTING"`
	}
	Object struct {
		Size   Offset `c:"_object"`
		Type   Offset `c:"_object.ob_type" ask:"pyobject.ob_type"`
		Length Offset `c:"PyVarObject.ob_size"`
	}
	Type struct {
		Name       Offset `c:"_typeobject.tp_name"`
		Size       Offset `c:"_typeobject.tp_basicsize"`
		Flags      Offset `c:"_typeobject.tp_flags"`
		Base       Offset `c:"_typeobject.tp_base"`
		DictOffset Offset `c:"_typeobject.tp_dictoffset"`
		CachedKeys Offset `c:"_heaptypeobject.ht_cached_keys"`
	}
	Str struct {
		Length      Offset `c:"PyASCIIObject.length"`
		KindBit     Offset `c:"bit:PyASCIIObject.state.kind"` // followed by the bits compact and ascii
		ASCIIData   Offset `c:"PyASCIIObject"`
		CompactData Offset `c:"PyCompactUnicodeObject"`
	}
	Dict struct {
		Used   Offset `c:"PyDictObject.ma_used"`
		Keys   Offset `c:"PyDictObject.ma_keys"`
		Values Offset `c:"PyDictObject.ma_values"`
	}
	Keys struct {
		Size           Offset `c:"_dictkeysobject.dk_size"` // before 3.11
		Log2IndexBytes Offset `c:"_dictkeysobject.dk_log2_index_bytes"`
		Kind           Offset `c:"_dictkeysobject.dk_kind"`
		Entries        Offset `c:"_dictkeysobject.dk_nentries"`
		Indices        Offset `c:"_dictkeysobject.dk_indices"`
	}
	Values struct {
		Capacity Offset `c:"_dictvalues.capacity"`
		Valid    Offset `c:"_dictvalues.valid"` // from 3.13
		Items    Offset `c:"_dictvalues.values"`
	}
	Set struct {
		Used  Offset `c:"PySetObject.used"`
		Mask  Offset `c:"PySetObject.mask"`
		Table Offset `c:"PySetObject.table"`
	}
	TupleItems Offset `c:"PyTupleObject.ob_item"`
	ListItems  Offset `c:"PyListObject.ob_item"`
	BytesData  Offset `c:"PyBytesObject.ob_sval"`
	ArrayData  Offset `c:"PyByteArrayObject.ob_start"`
	IntTag     Offset `c:"_longobject.long_value.lv_tag"` // from 3.12
	IntDigits  Offset `c:"_longobject.long_value.ob_digit _longobject.ob_digit"`
	MethodSelf Offset `c:"PyCFunctionObject.m_self"`

	// A lock is a pointer to a semaphore, or in later versions a PyMutex.
	Lock  Offset `c:"lockobject.lock_lock lockobject.lock"`
	RLock struct {
		Lock  Offset `c:"rlockobject.rlock_lock rlockobject.lock.mutex"`
		Owner Offset `c:"rlockobject.rlock_owner rlockobject.lock.thread"`
	}
	// Parked is the record that a thread keeps on its stack while it waits for a PyMutex.
	Parked struct {
		Mutex     Offset `c:"wait_entry.addr"`
		Semaphore Offset `c:"wait_entry.sema"`
	}

	Task struct {
		Loop   Offset `c:"TaskObj.task_loop"`
		State  Offset `c:"TaskObj.task_state"`
		Waiter Offset `c:"TaskObj.task_fut_waiter"`
		Coro   Offset `c:"TaskObj.task_coro"`
		Name   Offset `c:"TaskObj.task_name"`
		Node   Offset `c:"TaskObj.task_node"` // from 3.14
	}
	// AsyncioDebug has the places, in the section of that name, of the offsets of the lists of tasks.
	AsyncioDebug struct {
		InterpreterTasks Offset `c:"_Py_AsyncioModuleDebugOffsets.asyncio_interpreter_state.asyncio_tasks_head"`
		ThreadTasks      Offset `c:"_Py_AsyncioModuleDebugOffsets.asyncio_thread_state.asyncio_tasks_head"`
	}
}
