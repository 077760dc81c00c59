package vm

import (
	"fmt"
	"reflect"
	"strconv"
)

// The major versions of .NET that layout has a column for.
const (
	oldestVersion = 8
	newestVersion = 10
)

// layout holds all that differs between versions of CoreCLR on x86-64.
//
// Types and fields have the names of the runtime's data contracts, and a value
// comes from the contract descriptor if that has it. If not, it comes from the tag
// for the version, or else from the tag "all". A tag of "-" says that the version
// has no such thing, and leaves the value absent. Nothing from a tag is trusted
// unchecked: see [VM.check], and the back pointers that each reader compares.
type layout struct {
	// Global has the addresses of the runtime's variables. Tags are slots of
	// g_dacTable, in the order of inc/dacvars.h.
	Global struct {
		ExecutionManagerCodeRangeMapAddress Addr `all:"0"`
		JitHelpers                          Addr `all:"6"`
		DynamicJitHelpers                   Addr `all:"7"`
		ThreadStore                         Addr `net8:"16"`
		GCThread                            Addr `net8:"18"`
		AppDomain                           Addr `net8:"21"`
		LowestHeapAddress                   Addr `net8:"34" net9:"38" net10:"37"`
		HighestHeapAddress                  Addr `net8:"35" net9:"39" net10:"38"`
		ObjectMethodTable                   Addr `net8:"40"`
		StringMethodTable                   Addr `net8:"43"`
		SyncTableEntries                    Addr `net8:"79"`
		StringAllocator                     Addr `net8:"83" net9:"86" net10:"82"`
		StackCookie                         Addr `net8:"82" net9:"85" net10:"81"`
	}

	// Format has the versions of encodings rather than offsets.
	Format struct {
		// ReadyToRun is the version of the images whose encodings the JIT shares.
		ReadyToRun Addr `net8:"9" net9:"10" net10:"16"`
		// NibbleMapPointers is 1 if a word within a method points to its start.
		NibbleMapPointers Addr `all:"0" net10:"1"`
	}

	ThreadStore struct {
		FirstThreadLink Addr `net8:"160"`
	}
	Thread struct {
		Id               Addr `net8:"32"`
		OSId             Addr `net8:"424"`
		State            Addr `net8:"8"`
		LinkNext         Addr `net8:"232"`
		GCHandle         Addr `net8:"432"`
		Frame            Addr `net8:"16"`
		StackBase        Addr `net8:"248" all:"120"`
		StackLimit       Addr `net8:"256" all:"128"`
		HijackedAddress  Addr `net8:"280" all:"152"`
		HijackedSlot     Addr `net8:"288" all:"160"`
		ExceptionTracker Addr `net8:"480"`
		BlockingItem     Addr `net8:"1192" net9:"1032" net10:"672"`
	}
	Frame struct {
		Next Addr `all:"8"`
	}
	InlinedCallFrame struct {
		Datum               Addr `all:"16"`
		CallSiteSP          Addr `net8:"32" all:"24"`
		CallerReturnAddress Addr `net8:"40" all:"32"`
		CalleeSavedFP       Addr `net8:"48" all:"40"`
	}
	ExceptionInfo struct {
		ThrownObject Addr `net8:"64"`
	}
	BlockingItem struct {
		Monitor   Addr `all:"0"`
		AppDomain Addr `all:"8"`
		Kind      Addr `all:"16"`
	}
	SyncBlock struct {
		LockState   Addr `all:"0"`
		HoldingOSId Addr `all:"16"`
		SyncIndex   Addr `all:"28"`
	}

	RangeSectionFragment struct {
		Next         Addr `all:"0"`
		RangeSection Addr `all:"24"`
	}
	RangeSection struct {
		RangeBegin   Addr `all:"0"`
		RangeEndOpen Addr `all:"8"`
		Flags        Addr `all:"16"`
		R2RModule    Addr `all:"32"`
		HeapList     Addr `all:"40"`
	}
	CodeHeapListNode struct {
		StartAddress Addr `all:"16"`
		EndAddress   Addr `all:"24"`
		MapBase      Addr `all:"32"`
		HeaderMap    Addr `all:"40"`
	}
	RealCodeHeader struct {
		DebugInfo      Addr `all:"0"`
		EHInfo         Addr `all:"8"`
		GCInfo         Addr `all:"16"`
		MethodDesc     Addr `all:"24"`
		NumUnwindInfos Addr `all:"32"`
		UnwindInfos    Addr `all:"36"`
	}
	PatchpointInfo struct {
		SizeOf         Addr `all:"32" net10:"40"`
		NumberOfLocals Addr `all:"8" net10:"16"`
	}
	ReadyToRunInfo struct {
		Module                    Addr `all:"0"`
		ReadyToRunHeader          Addr `all:"16"`
		CompositeInfo             Addr `all:"40"`
		RuntimeFunctions          Addr `all:"80"`
		NumRuntimeFunctions       Addr `all:"88"`
		EntryPointToMethodDescMap Addr `all:"432"`
	}
	HashMap struct {
		Buckets Addr `all:"16"`
	}

	AppDomain struct {
		DomainAssemblyList Addr `net8:"2544" net9:"1824"`
		TypeIDMap          Addr `net8:"1696" net9:"1552" net10:"880"`
		VersioningStates   Addr `net8:"2520" all:"-"`
	}
	DomainAssembly struct {
		Assembly Addr `all:"0"`
	}
	Assembly struct {
		Module Addr `net8:"24" net9:"16"`
	}
	Module struct {
		LoaderAllocator         Addr `net8:"248"`
		PEAssembly              Addr `net8:"272" net9:"280"`
		ReadyToRunInfo          Addr `net8:"1152" net9:"984"`
		TypeDefToMethodTableMap Addr `net8:"752"`
		AvailableTypeParams     Addr `net8:"968" net9:"808"`
		DynamicMetadata         Addr `net8:"-"`
		DynamicMetadataBuffer   Addr `net8:"1688" all:"-"`
		DomainLocalModule       Addr `net8:"1224" all:"-"`
	}
	ModuleLookupMap struct {
		Next      Addr `all:"0"`
		TableData Addr `all:"8"`
		Count     Addr `all:"16"`
	}
	EETypeHashTable struct {
		Buckets                Addr `all:"16"`
		FirstBucket            Addr `all:"24"`
		VolatileEntryValue     Addr `all:"0"`
		VolatileEntryNextEntry Addr `all:"8"`
	}
	PEAssembly struct {
		PEImage      Addr `all:"8"`
		MDImport     Addr `all:"24"`
		HostAssembly Addr `all:"56"`
	}
	PEImage struct {
		// The flat layout, which is the file as it is on disk, comes just before.
		LoadedImageLayout Addr `all:"120"`
	}
	PEImageLayout struct {
		Base Addr `all:"8"`
		Size Addr `all:"16"`
	}
	MDImport struct {
		Metadata Addr `all:"1464"` // and then its size
	}
	HostAssembly struct {
		Binder Addr `all:"32"`
	}
	AssemblyBinder struct {
		AssemblyLoadContext Addr `all:"224"`
	}
	LoaderAllocator struct {
		CallCountingManager Addr `net8:"2344" net9:"2664" net10:"1992"`
	}
	DomainLocalModule struct {
		DynamicClasses    Addr `all:"8"`
		DynamicClassCount Addr `all:"16"`
		GCStatics         Addr `all:"32"`
		ClassFlags        Addr `all:"48"`
	}

	MethodTable struct {
		SizeOf            Addr `all:"64"`
		MTFlags           Addr `net8:"0"`
		BaseSize          Addr `net8:"4"`
		MTFlags2          Addr `net8:"8"`
		NumVirtuals       Addr `net8:"12"`
		ParentMethodTable Addr `net8:"16"`
		Module            Addr `net8:"24"`
		AuxiliaryData     Addr `all:"32"`
		EEClassOrCanonMT  Addr `net8:"40"`
		PerInstInfo       Addr `net8:"48"`
		// TypeDefShift is where in MTFlags2 the type's row starts.
		TypeDefShift    Addr `net8:"16" all:"8"`
		CollectibleFlag Addr `net8:"0x10000000" all:"0x200000"`
		// MultipurposeSlots is 1 if the low bits of MTFlags2 announce trailing
		// slots, one of which may override Module.
		MultipurposeSlots Addr `net8:"1" all:"0"`
	}
	EEClass struct {
		MethodTable   Addr `net8:"16"`
		FieldDescList Addr `all:"24"`
	}
	TypeDesc struct {
		Argument       Addr `net8:"8" all:"16"` // a pointer's type, or a generic parameter's module
		Token          Addr `all:"40"`
		ParameterCount Addr `net8:"16" all:"24"`
		Signature      Addr `net8:"24" all:"32"`
	}
	MethodDesc struct {
		Flags3AndTokenRemainder Addr `net8:"0"`
		ChunkIndex              Addr `net8:"2"`
		Slot                    Addr `net8:"4"`
		Flags                   Addr `net8:"6"`
		SizeOf                  Addr `net8:"8" net9:"16"`
		CodeData                Addr `net8:"-" net9:"8"`
	}
	MethodDescChunk struct {
		SizeOf             Addr `net8:"24"`
		MethodTable        Addr `net8:"0"`
		Size               Addr `net8:"16"` // of its MethodDescs in words, less one
		FlagsAndTokenRange Addr `net8:"18"`
	}
	InstantiatedMethodDesc struct {
		SizeOf         Addr `net8:"32" net9:"40"`
		PerInstInfo    Addr `net8:"16"`
		Flags2         Addr `net8:"24"`
		NumGenericArgs Addr `net8:"26"`
	}
	StoredSigMethodDesc struct {
		Sig           Addr `net8:"8"`
		ExtendedFlags Addr `net8:"20"`
	}
	DynamicMethodDesc struct {
		MethodName Addr `net8:"24"`
	}
	MethodDescVersioningState struct {
		NativeCodeVersionNode Addr `all:"16"`
	}
	NativeCodeVersionNode struct {
		NativeCode Addr `all:"0"`
		MethodDesc Addr `all:"8"`
		Next       Addr `all:"24"`
		Tier       Addr `all:"36"`
		OSREntry   Addr `all:"48"`
	}
}

// absent is the value of what a version does not have.
const absent = ^Addr(0)

// bind fills the layout for a version. slot reads an entry of g_dacTable.
func (l *layout) bind(version int, c *contract, slot func(uint64) uint64) error {
	column := "net" + strconv.Itoa(version)
	groups := reflect.ValueOf(l).Elem()
	for i := range groups.NumField() {
		group, fields := groups.Type().Field(i).Name, groups.Field(i)
		for j := range fields.NumField() {
			field := fields.Type().Field(j)
			value, ok := c.lookup(group, field.Name)
			if !ok {
				tag, found := field.Tag.Lookup(column)
				if !found {
					tag = field.Tag.Get("all")
				}
				var err error
				if value, err = strconv.ParseUint(tag, 0, 64); tag == "-" {
					value = uint64(absent)
				} else if err != nil {
					return fmt.Errorf("its contract descriptor lacks %s.%s", group, field.Name)
				} else if group == "Global" {
					value = slot(value)
				}
			}
			fields.Field(j).SetUint(value)
		}
	}
	return nil
}
