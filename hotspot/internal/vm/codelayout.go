package vm

import "github.com/sonde-tools/sonde/process"

// Where a member has two forms, the one called ...Begin or ...End is an address
// (9 to 22) and the other an offset from the blob (before and after).
type codeLayout struct {
	OneHeap     Field        `vm:"?CodeCache::_heap"`
	Heaps       Field        `vm:"?CodeCache::_heaps"`
	HeapCount   Field        `vm:"GrowableArrayBase::_len|GenericGrowableArray::_len"`
	HeapList    Field        `vm:"GrowableArray<int>::_data"`
	Memory      Field        `vm:"CodeHeap::_memory"`
	SegmentMap  Field        `vm:"CodeHeap::_segmap"`
	SegmentLog  Field        `vm:"CodeHeap::_log2_segment_size"`
	Low         Field        `vm:"VirtualSpace::_low"`
	High        Field        `vm:"VirtualSpace::_high"`
	Boundary    Field        `vm:"VirtualSpace::_high_boundary"`
	BlockSize   process.Addr `vm:"sizeof HeapBlock"`
	BlockLength Field        `vm:"HeapBlock::Header::_length"`
	BlockUsed   Field        `vm:"HeapBlock::Header::_used"`

	Name          Field `vm:"CodeBlob::_name"`
	Size          Field `vm:"CodeBlob::_size"`
	HeaderSize    Field `vm:"CodeBlob::_header_size"`
	FrameSize     Field `vm:"CodeBlob::_frame_size"`
	FrameComplete Field `vm:"CodeBlob::_frame_complete_offset"`
	OopMaps       Field `vm:"CodeBlob::_oop_maps"`
	Content       Field `vm:"?CodeBlob::_content_offset"`
	ContentBegin  Field `vm:"?CodeBlob::_content_begin"`
	Code          Field `vm:"?CodeBlob::_code_offset"`
	CodeBegin     Field `vm:"?CodeBlob::_code_begin"`
	CodeEnd       Field `vm:"?CodeBlob::_code_end"`
	Data          Field `vm:"CodeBlob::_data_offset"`
	DataEnd       Field `vm:"?CodeBlob::_data_end"`
	Relocations   Field `vm:"?CodeBlob::_relocation_size"`
	Mutable       Field `vm:"?CodeBlob::_mutable_data"`
	MutableSize   Field `vm:"?CodeBlob::_mutable_data_size"`
	UpcallData    Field `vm:"?UpcallStub::_frame_data_offset"`

	NMethodSize   uint64 `vm:"sizeof nmethod"`
	Method        Field  `vm:"nmethod::_method"`
	EntryBCI      Field  `vm:"nmethod::_entry_bci"`
	CompileID     Field  `vm:"nmethod::_compile_id"`
	Level         Field  `vm:"nmethod::_comp_level"`
	State         Field  `vm:"nmethod::_state"`
	OriginalPC    Field  `vm:"nmethod::_orig_pc_offset"`
	Stubs         Field  `vm:"nmethod::_stub_offset"`
	Exception     Field  `vm:"nmethod::_exception_offset"`
	Deopt         Field  `vm:"?nmethod::_deoptimize_offset|nmethod::_deopt_handler_offset|nmethod::_deopt_handler_entry_offset"`
	DeoptBegin    Field  `vm:"?nmethod::_deopt_handler_begin"`
	DeoptMH       Field  `vm:"?nmethod::_deoptimize_mh_offset|nmethod::_deopt_mh_handler_offset"`
	DeoptMHBegin  Field  `vm:"?nmethod::_deopt_mh_handler_begin"`
	Verified      Field  `vm:"?nmethod::_verified_entry_offset"`
	VerifiedBegin Field  `vm:"?nmethod::_verified_entry_point"`
	Oops          Field  `vm:"?nmethod::_oops_offset"`
	Metadata      Field  `vm:"?nmethod::_metadata_offset"`
	Scopes        Field  `vm:"?nmethod::_scopes_data_offset"`
	ScopesBegin   Field  `vm:"?nmethod::_scopes_data_begin"`
	PCs           Field  `vm:"nmethod::_scopes_pcs_offset"`
	Dependencies  Field  `vm:"?nmethod::_dependencies_offset"`
	Handlers      Field  `vm:"nmethod::_handler_table_offset"`
	NullChecks    Field  `vm:"nmethod::_nul_chk_table_offset"`
	End           Field  `vm:"?nmethod::_nmethod_end_offset"`
	Immutable     Field  `vm:"?nmethod::_immutable_data"`
	ImmutableSize Field  `vm:"?nmethod::_immutable_data_size"`

	PCSize    uint64 `vm:"sizeof PcDesc"`
	PCOffset  Field  `vm:"PcDesc::_pc_offset"`
	PCScope   Field  `vm:"PcDesc::_scope_decode_offset"`
	PCObjects Field  `vm:"PcDesc::_obj_decode_offset"`
	PCFlags   Field  `vm:"PcDesc::_flags"`

	MapCount     Field  `vm:"ImmutableOopMapSet::_count|OopMapSet::_om_count"`
	MapSetSize   uint64 `vm:"?sizeof ImmutableOopMapSet"`
	MapBytes     Field  `vm:"?ImmutableOopMapSet::_size"`
	MapPairSize  uint64 `vm:"?sizeof ImmutableOopMapPair"`
	MapPC        Field  `vm:"ImmutableOopMapPair::_pc_offset|OopMap::_pc_offset"`
	MapOffset    Field  `vm:"?ImmutableOopMapPair::_oopmap_offset"`
	MapSize      uint64 `vm:"sizeof ImmutableOopMap|sizeof OopMap"`
	MapValues    Field  `vm:"ImmutableOopMap::_count|OopMap::_omv_count"`
	MapList      Field  `vm:"?OopMapSet::_om_data"`
	MapData      Field  `vm:"?OopMap::_omv_data"`
	MapDataSize  Field  `vm:"?OopMap::_omv_data_size"`
	MapTypeBits  uint64 `vm:"OopMapValue::type_bits"`
	MapOop       uint64 `vm:"OopMapValue::oop_value"`
	MapNarrow    uint64 `vm:"OopMapValue::narrowoop_value"`
	MapSaved     uint64 `vm:"OopMapValue::callee_saved_value"`
	MapDerived   uint64 `vm:"OopMapValue::derived_oop_value"`
	Registers    uint64 `vm:"ConcreteRegisterImpl::number_of_registers"`
	RegisterName Field  `vm:"VMRegImpl::regName[0]"`

	LocationShift  uint64 `vm:"Location::OFFSET_SHIFT"`
	LocationType   uint64 `vm:"Location::TYPE_MASK"`
	LocationWhere  uint64 `vm:"Location::WHERE_MASK"`
	LocationNarrow uint64 `vm:"Location::narrowoop"`

	Interpreter    Field        `vm:"AbstractInterpreter::_code"`
	QueueBuffer    Field        `vm:"StubQueue::_stub_buffer"`
	QueueBegin     Field        `vm:"StubQueue::_queue_begin"`
	QueueEnd       Field        `vm:"StubQueue::_queue_end"`
	CodeletSize    Field        `vm:"InterpreterCodelet::_size"`
	CodeletName    Field        `vm:"InterpreterCodelet::_description"`
	CodeletOp      Field        `vm:"InterpreterCodelet::_bytecode"`
	CodeletHeader  process.Addr `vm:"sizeof InterpreterCodelet"`
	CallStubReturn Field        `vm:"StubRoutines::_call_stub_return_address"`
}

func (l *codeLayout) check() error {
	for _, err := range [...]error{
		oneOf("CodeCache::_heaps", l.Heaps, l.OneHeap),
		oneOf("CodeBlob::_code_offset", l.Code, l.CodeBegin),
		oneOf("CodeBlob::_content_offset", l.Content, l.ContentBegin),
		oneOf("nmethod::_deopt_handler_offset", l.Deopt, l.DeoptBegin),
		oneOf("nmethod::_verified_entry_offset", l.Verified, l.VerifiedBegin),
		oneOf("nmethod::_scopes_data_offset", l.Scopes, l.ScopesBegin),
		oneOf("nmethod::_immutable_data", l.Immutable, l.Dependencies),
		oneOf("nmethod::_immutable_data_size", l.ImmutableSize, l.Dependencies),
		oneOf("CodeBlob::_mutable_data", l.Mutable, l.Metadata),
		oneOf("CodeBlob::_mutable_data_size", l.MutableSize, l.Metadata),
		oneOf("CodeBlob::_relocation_size", l.Relocations, l.DataEnd),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}
