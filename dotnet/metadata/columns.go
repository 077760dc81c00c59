package metadata

// The tables of ECMA-335 II.22, then those that the portable PDB format adds.
const (
	Module                 Table = 0x00
	TypeRef                Table = 0x01
	TypeDef                Table = 0x02
	FieldPtr               Table = 0x03
	Field                  Table = 0x04
	MethodPtr              Table = 0x05
	MethodDef              Table = 0x06
	ParamPtr               Table = 0x07
	Param                  Table = 0x08
	InterfaceImpl          Table = 0x09
	MemberRef              Table = 0x0a
	Constant               Table = 0x0b
	CustomAttribute        Table = 0x0c
	FieldMarshal           Table = 0x0d
	DeclSecurity           Table = 0x0e
	ClassLayout            Table = 0x0f
	FieldLayout            Table = 0x10
	StandAloneSig          Table = 0x11
	EventMap               Table = 0x12
	EventPtr               Table = 0x13
	Event                  Table = 0x14
	PropertyMap            Table = 0x15
	PropertyPtr            Table = 0x16
	Property               Table = 0x17
	MethodSemantics        Table = 0x18
	MethodImpl             Table = 0x19
	ModuleRef              Table = 0x1a
	TypeSpec               Table = 0x1b
	ImplMap                Table = 0x1c
	FieldRVA               Table = 0x1d
	EncLog                 Table = 0x1e
	EncMap                 Table = 0x1f
	Assembly               Table = 0x20
	AssemblyProcessor      Table = 0x21
	AssemblyOS             Table = 0x22
	AssemblyRef            Table = 0x23
	AssemblyRefProcessor   Table = 0x24
	AssemblyRefOS          Table = 0x25
	File                   Table = 0x26
	ExportedType           Table = 0x27
	ManifestResource       Table = 0x28
	NestedClass            Table = 0x29
	GenericParam           Table = 0x2a
	MethodSpec             Table = 0x2b
	GenericParamConstraint Table = 0x2c
	Document               Table = 0x30
	MethodDebugInformation Table = 0x31
	LocalScope             Table = 0x32
	LocalVariable          Table = 0x33
	LocalConstant          Table = 0x34
	ImportScope            Table = 0x35
	StateMachineMethod     Table = 0x36
	CustomDebugInformation Table = 0x37

	// UserString is no table: its tokens, the operands of ldstr, are offsets
	// into the #US heap.
	UserString Table = 0x70
)

// The columns of each table, in the order in which a row stores them.
const (
	ModuleGeneration = Column(Module)<<columnBits + 0
	ModuleName       = Column(Module)<<columnBits + 1
	ModuleMVID       = Column(Module)<<columnBits + 2
	ModuleEncID      = Column(Module)<<columnBits + 3
	ModuleEncBaseID  = Column(Module)<<columnBits + 4

	TypeRefScope     = Column(TypeRef)<<columnBits + 0
	TypeRefName      = Column(TypeRef)<<columnBits + 1
	TypeRefNamespace = Column(TypeRef)<<columnBits + 2

	TypeDefFlags     = Column(TypeDef)<<columnBits + 0
	TypeDefName      = Column(TypeDef)<<columnBits + 1
	TypeDefNamespace = Column(TypeDef)<<columnBits + 2
	TypeDefExtends   = Column(TypeDef)<<columnBits + 3
	TypeDefFields    = Column(TypeDef)<<columnBits + 4
	TypeDefMethods   = Column(TypeDef)<<columnBits + 5

	FieldPtrTarget = Column(FieldPtr)<<columnBits + 0

	FieldFlags     = Column(Field)<<columnBits + 0
	FieldName      = Column(Field)<<columnBits + 1
	FieldSignature = Column(Field)<<columnBits + 2

	MethodPtrTarget = Column(MethodPtr)<<columnBits + 0

	MethodDefRVA       = Column(MethodDef)<<columnBits + 0
	MethodDefImplFlags = Column(MethodDef)<<columnBits + 1
	MethodDefFlags     = Column(MethodDef)<<columnBits + 2
	MethodDefName      = Column(MethodDef)<<columnBits + 3
	MethodDefSignature = Column(MethodDef)<<columnBits + 4
	MethodDefParams    = Column(MethodDef)<<columnBits + 5

	ParamPtrTarget = Column(ParamPtr)<<columnBits + 0

	ParamFlags    = Column(Param)<<columnBits + 0
	ParamSequence = Column(Param)<<columnBits + 1
	ParamName     = Column(Param)<<columnBits + 2

	InterfaceImplClass     = Column(InterfaceImpl)<<columnBits + 0
	InterfaceImplInterface = Column(InterfaceImpl)<<columnBits + 1

	MemberRefClass     = Column(MemberRef)<<columnBits + 0
	MemberRefName      = Column(MemberRef)<<columnBits + 1
	MemberRefSignature = Column(MemberRef)<<columnBits + 2

	ConstantType   = Column(Constant)<<columnBits + 0
	ConstantParent = Column(Constant)<<columnBits + 1
	ConstantValue  = Column(Constant)<<columnBits + 2

	CustomAttributeParent      = Column(CustomAttribute)<<columnBits + 0
	CustomAttributeConstructor = Column(CustomAttribute)<<columnBits + 1
	CustomAttributeValue       = Column(CustomAttribute)<<columnBits + 2

	FieldMarshalParent     = Column(FieldMarshal)<<columnBits + 0
	FieldMarshalNativeType = Column(FieldMarshal)<<columnBits + 1

	DeclSecurityAction        = Column(DeclSecurity)<<columnBits + 0
	DeclSecurityParent        = Column(DeclSecurity)<<columnBits + 1
	DeclSecurityPermissionSet = Column(DeclSecurity)<<columnBits + 2

	ClassLayoutPackingSize = Column(ClassLayout)<<columnBits + 0
	ClassLayoutClassSize   = Column(ClassLayout)<<columnBits + 1
	ClassLayoutParent      = Column(ClassLayout)<<columnBits + 2

	FieldLayoutOffset = Column(FieldLayout)<<columnBits + 0
	FieldLayoutField  = Column(FieldLayout)<<columnBits + 1

	StandAloneSigSignature = Column(StandAloneSig)<<columnBits + 0

	EventMapParent = Column(EventMap)<<columnBits + 0
	EventMapEvents = Column(EventMap)<<columnBits + 1

	EventPtrTarget = Column(EventPtr)<<columnBits + 0

	EventFlags = Column(Event)<<columnBits + 0
	EventName  = Column(Event)<<columnBits + 1
	EventType  = Column(Event)<<columnBits + 2

	PropertyMapParent     = Column(PropertyMap)<<columnBits + 0
	PropertyMapProperties = Column(PropertyMap)<<columnBits + 1

	PropertyPtrTarget = Column(PropertyPtr)<<columnBits + 0

	PropertyFlags     = Column(Property)<<columnBits + 0
	PropertyName      = Column(Property)<<columnBits + 1
	PropertySignature = Column(Property)<<columnBits + 2

	MethodSemanticsFlags       = Column(MethodSemantics)<<columnBits + 0
	MethodSemanticsMethod      = Column(MethodSemantics)<<columnBits + 1
	MethodSemanticsAssociation = Column(MethodSemantics)<<columnBits + 2

	MethodImplClass       = Column(MethodImpl)<<columnBits + 0
	MethodImplBody        = Column(MethodImpl)<<columnBits + 1
	MethodImplDeclaration = Column(MethodImpl)<<columnBits + 2

	ModuleRefName = Column(ModuleRef)<<columnBits + 0

	TypeSpecSignature = Column(TypeSpec)<<columnBits + 0

	ImplMapFlags  = Column(ImplMap)<<columnBits + 0
	ImplMapMember = Column(ImplMap)<<columnBits + 1
	ImplMapName   = Column(ImplMap)<<columnBits + 2
	ImplMapScope  = Column(ImplMap)<<columnBits + 3

	FieldRVAAddress = Column(FieldRVA)<<columnBits + 0
	FieldRVAField   = Column(FieldRVA)<<columnBits + 1

	EncLogToken    = Column(EncLog)<<columnBits + 0
	EncLogFuncCode = Column(EncLog)<<columnBits + 1

	EncMapToken = Column(EncMap)<<columnBits + 0

	AssemblyHashAlgorithm = Column(Assembly)<<columnBits + 0
	AssemblyMajor         = Column(Assembly)<<columnBits + 1
	AssemblyMinor         = Column(Assembly)<<columnBits + 2
	AssemblyBuild         = Column(Assembly)<<columnBits + 3
	AssemblyRevision      = Column(Assembly)<<columnBits + 4
	AssemblyFlags         = Column(Assembly)<<columnBits + 5
	AssemblyPublicKey     = Column(Assembly)<<columnBits + 6
	AssemblyName          = Column(Assembly)<<columnBits + 7
	AssemblyCulture       = Column(Assembly)<<columnBits + 8

	AssemblyProcessorID = Column(AssemblyProcessor)<<columnBits + 0

	AssemblyOSPlatform = Column(AssemblyOS)<<columnBits + 0
	AssemblyOSMajor    = Column(AssemblyOS)<<columnBits + 1
	AssemblyOSMinor    = Column(AssemblyOS)<<columnBits + 2

	AssemblyRefMajor     = Column(AssemblyRef)<<columnBits + 0
	AssemblyRefMinor     = Column(AssemblyRef)<<columnBits + 1
	AssemblyRefBuild     = Column(AssemblyRef)<<columnBits + 2
	AssemblyRefRevision  = Column(AssemblyRef)<<columnBits + 3
	AssemblyRefFlags     = Column(AssemblyRef)<<columnBits + 4
	AssemblyRefPublicKey = Column(AssemblyRef)<<columnBits + 5
	AssemblyRefName      = Column(AssemblyRef)<<columnBits + 6
	AssemblyRefCulture   = Column(AssemblyRef)<<columnBits + 7
	AssemblyRefHash      = Column(AssemblyRef)<<columnBits + 8

	AssemblyRefProcessorID       = Column(AssemblyRefProcessor)<<columnBits + 0
	AssemblyRefProcessorAssembly = Column(AssemblyRefProcessor)<<columnBits + 1

	AssemblyRefOSPlatform = Column(AssemblyRefOS)<<columnBits + 0
	AssemblyRefOSMajor    = Column(AssemblyRefOS)<<columnBits + 1
	AssemblyRefOSMinor    = Column(AssemblyRefOS)<<columnBits + 2
	AssemblyRefOSAssembly = Column(AssemblyRefOS)<<columnBits + 3

	FileFlags = Column(File)<<columnBits + 0
	FileName  = Column(File)<<columnBits + 1
	FileHash  = Column(File)<<columnBits + 2

	ExportedTypeFlags          = Column(ExportedType)<<columnBits + 0
	ExportedTypeTypeDefID      = Column(ExportedType)<<columnBits + 1
	ExportedTypeName           = Column(ExportedType)<<columnBits + 2
	ExportedTypeNamespace      = Column(ExportedType)<<columnBits + 3
	ExportedTypeImplementation = Column(ExportedType)<<columnBits + 4

	ManifestResourceOffset         = Column(ManifestResource)<<columnBits + 0
	ManifestResourceFlags          = Column(ManifestResource)<<columnBits + 1
	ManifestResourceName           = Column(ManifestResource)<<columnBits + 2
	ManifestResourceImplementation = Column(ManifestResource)<<columnBits + 3

	NestedClassNested    = Column(NestedClass)<<columnBits + 0
	NestedClassEnclosing = Column(NestedClass)<<columnBits + 1

	GenericParamNumber = Column(GenericParam)<<columnBits + 0
	GenericParamFlags  = Column(GenericParam)<<columnBits + 1
	GenericParamOwner  = Column(GenericParam)<<columnBits + 2
	GenericParamName   = Column(GenericParam)<<columnBits + 3

	MethodSpecMethod        = Column(MethodSpec)<<columnBits + 0
	MethodSpecInstantiation = Column(MethodSpec)<<columnBits + 1

	GenericParamConstraintOwner = Column(GenericParamConstraint)<<columnBits + 0
	GenericParamConstraintType  = Column(GenericParamConstraint)<<columnBits + 1

	DocumentName          = Column(Document)<<columnBits + 0
	DocumentHashAlgorithm = Column(Document)<<columnBits + 1
	DocumentHash          = Column(Document)<<columnBits + 2
	DocumentLanguage      = Column(Document)<<columnBits + 3

	MethodDebugInformationDocument       = Column(MethodDebugInformation)<<columnBits + 0
	MethodDebugInformationSequencePoints = Column(MethodDebugInformation)<<columnBits + 1

	LocalScopeMethod    = Column(LocalScope)<<columnBits + 0
	LocalScopeImports   = Column(LocalScope)<<columnBits + 1
	LocalScopeVariables = Column(LocalScope)<<columnBits + 2
	LocalScopeConstants = Column(LocalScope)<<columnBits + 3
	LocalScopeStart     = Column(LocalScope)<<columnBits + 4
	LocalScopeLength    = Column(LocalScope)<<columnBits + 5

	LocalVariableAttributes = Column(LocalVariable)<<columnBits + 0
	LocalVariableIndex      = Column(LocalVariable)<<columnBits + 1
	LocalVariableName       = Column(LocalVariable)<<columnBits + 2

	LocalConstantName      = Column(LocalConstant)<<columnBits + 0
	LocalConstantSignature = Column(LocalConstant)<<columnBits + 1

	ImportScopeParent  = Column(ImportScope)<<columnBits + 0
	ImportScopeImports = Column(ImportScope)<<columnBits + 1

	StateMachineMethodMoveNext = Column(StateMachineMethod)<<columnBits + 0
	StateMachineMethodKickoff  = Column(StateMachineMethod)<<columnBits + 1

	CustomDebugInformationParent = Column(CustomDebugInformation)<<columnBits + 0
	CustomDebugInformationKind   = Column(CustomDebugInformation)<<columnBits + 1
	CustomDebugInformationValue  = Column(CustomDebugInformation)<<columnBits + 2
)
