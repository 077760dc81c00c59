package vm

// layout holds all that differs between versions of CoreCLR on x86-64: mostly the
// offsets of fields. layouts.txt says where its names and values come from.
//
// To read one more field, add it here and give it a row in layouts.txt. A value from
// there is checked before it is trusted: by [View.check], or by the reader that uses
// it, which compares a back pointer or a range.
type layout struct {
	// Global has the addresses of the runtime's variables.
	Global struct {
		ExecutionManagerCodeRangeMapAddress   Addr
		JitHelpers, DynamicJitHelpers         Addr
		ThreadStore, GCThread, AppDomain      Addr
		ObjectMethodTable, StringMethodTable  Addr
		SyncTableEntries                      Addr
		LowestHeapAddress, HighestHeapAddress Addr
		StackCookie, StringAllocator          Addr
		GCDacVars, FreeObjectMethodTable      Addr
	}
	Format struct {
		ReadyToRun        Addr // the version of the images whose encodings the JIT shares
		NibbleMapPointers Addr // 1 if a word within a method points to its start
	}

	// Threads and locks.
	ThreadStore struct{ FirstThreadLink Addr }
	Thread      struct {
		Id, OSId, State, LinkNext, GCHandle, Frame Addr
		StackBase, StackLimit                      Addr
		HijackedAddress, HijackedSlot              Addr
		ExceptionTracker, BlockingItem             Addr
		AllocContext, RuntimeThreadLocals          Addr // a version has one or the other
		ThreadLocalBlock, ThreadLocalDataPtr       Addr // likewise
	}
	Frame            struct{ Next Addr }
	InlinedCallFrame struct{ Datum, CallSiteSP, CallerReturnAddress, CalleeSavedFP Addr }
	ExceptionInfo    struct{ ThrownObject Addr }
	BlockingItem     struct{ Monitor, AppDomain, Kind Addr }
	SyncBlock        struct{ LockState, HoldingOSId, SyncIndex Addr }

	// The collector.
	EEAllocContext struct{ GCAllocationContext Addr }
	HandleTable    struct{ SegmentList Addr }
	TableSegment   struct{ NextSegment Addr } // and then its table

	// The map of code.
	RangeSectionFragment struct{ Next, RangeSection Addr }
	RangeSection         struct{ RangeBegin, RangeEndOpen, Flags, R2RModule, HeapList Addr }
	CodeHeapListNode     struct{ StartAddress, EndAddress, MapBase, HeaderMap Addr }
	RealCodeHeader       struct{ DebugInfo, EHInfo, GCInfo, MethodDesc, NumUnwindInfos, UnwindInfos Addr }
	PatchpointInfo       struct{ SizeOf, NumberOfLocals Addr }
	ReadyToRunInfo       struct {
		Module, ReadyToRunHeader, CompositeInfo                          Addr
		RuntimeFunctions, NumRuntimeFunctions, EntryPointToMethodDescMap Addr
	}
	HashMap struct{ Buckets Addr }

	// The loader.
	AppDomain      struct{ DomainAssemblyList, TypeIDMap, VersioningStates Addr }
	DomainAssembly struct{ Assembly Addr }
	Assembly       struct{ Module Addr }
	Module         struct {
		LoaderAllocator, PEAssembly, ReadyToRunInfo  Addr
		TypeDefToMethodTableMap, AvailableTypeParams Addr
		DynamicMetadata, DynamicMetadataBuffer       Addr // a version has one or the other
		DomainLocalModule                            Addr
	}
	ModuleLookupMap   struct{ Next, TableData, Count Addr }
	EETypeHashTable   struct{ Buckets, FirstBucket, VolatileEntryValue, VolatileEntryNextEntry Addr }
	PEAssembly        struct{ PEImage, MDImport, HostAssembly Addr }
	PEImage           struct{ LoadedImageLayout Addr } // the flat layout, the file as on disk, is the word before
	PEImageLayout     struct{ Base, Size Addr }
	MDImport          struct{ Metadata Addr } // and then its size
	HostAssembly      struct{ Binder Addr }
	AssemblyBinder    struct{ AssemblyLoadContext Addr }
	LoaderAllocator   struct{ CallCountingManager Addr }
	DomainLocalModule struct{ DynamicClasses, DynamicClassCount, GCStatics, ModuleIndex, ClassFlags Addr }

	// Types.
	MethodTable struct {
		SizeOf, MTFlags, BaseSize, MTFlags2, NumVirtuals Addr
		ParentMethodTable, Module, AuxiliaryData         Addr
		EEClassOrCanonMT, PerInstInfo                    Addr

		TypeDefShift    Addr // where in MTFlags2 the type's row starts
		CollectibleFlag Addr // a bit of MTFlags
		// MultipurposeSlots is 1 if the low bits of MTFlags2 announce trailing
		// slots, one of which may override Module.
		MultipurposeSlots Addr
	}
	EEClass         struct{ MethodTable, FieldDescList Addr }
	ParamTypeDesc   struct{ TypeArg Addr }
	TypeVarTypeDesc struct{ Module, Token Addr }
	FnPtrTypeDesc   struct{ NumArgs, RetAndArgTypes Addr }

	// Methods and their versions.
	MethodDesc      struct{ Flags3AndTokenRemainder, ChunkIndex, Slot, Flags, SizeOf, CodeData Addr }
	MethodDescChunk struct {
		SizeOf, MethodTable, FlagsAndTokenRange Addr
		Size                                    Addr // of its MethodDescs in words, less one
	}
	InstantiatedMethodDesc    struct{ SizeOf, PerInstInfo, Flags2, NumGenericArgs Addr }
	StoredSigMethodDesc       struct{ Sig, ExtendedFlags Addr }
	DynamicMethodDesc         struct{ MethodName Addr }
	MethodDescVersioningState struct{ NativeCodeVersionNode Addr }
	NativeCodeVersionNode     struct{ NativeCode, MethodDesc, ILVersionId, Next, Tier, OSREntry Addr }
}

// absent is the value of what a version does not have.
const absent = ^Addr(0)
