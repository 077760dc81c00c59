package dwarf

// Tags (7.5.3).
const (
	tagArray            = 0x01
	tagClass            = 0x02
	tagEnum             = 0x04
	tagParameter        = 0x05
	tagBlock            = 0x0b
	tagMember           = 0x0d
	tagPointer          = 0x0f
	tagReference        = 0x10
	tagStructure        = 0x13
	tagSubroutineType   = 0x15
	tagTypedef          = 0x16
	tagUnion            = 0x17
	tagVariant          = 0x19
	tagInheritance      = 0x1c
	tagInlined          = 0x1d
	tagModule           = 0x1e
	tagSubrange         = 0x21
	tagBase             = 0x24
	tagCatchBlock       = 0x25
	tagConst            = 0x26
	tagEnumerator       = 0x28
	tagSubprogram       = 0x2e
	tagTemplateType     = 0x2f
	tagTryBlock         = 0x32
	tagVariantPart      = 0x33
	tagVariable         = 0x34
	tagVolatile         = 0x35
	tagRestrict         = 0x37
	tagNamespace        = 0x39
	tagUnspecified      = 0x3b
	tagRvalueReference  = 0x42
	tagAtomic           = 0x47
	tagCallSite         = 0x48
	tagGNUParameterPack = 0x4108
	tagGNUCallSite      = 0x4109
)

// Attributes (7.5.4), with the GNU forerunners of DWARF 5's.
const (
	atSibling           = 0x01
	atLocation          = 0x02
	atName              = 0x03
	atByteSize          = 0x0b
	atBitOffset         = 0x0c
	atBitSize           = 0x0d
	atStmtList          = 0x10
	atLowPC             = 0x11
	atHighPC            = 0x12
	atLanguage          = 0x13
	atDiscr             = 0x15
	atDiscrValue        = 0x16
	atCompDir           = 0x1b
	atConstValue        = 0x1c
	atLowerBound        = 0x22
	atUpperBound        = 0x2f
	atAbstractOrigin    = 0x31
	atArtificial        = 0x34
	atCount             = 0x37
	atMemberLocation    = 0x38
	atDeclLine          = 0x3b
	atDeclaration       = 0x3c
	atEncoding          = 0x3e
	atExternal          = 0x3f
	atFrameBase         = 0x40
	atSpecification     = 0x47
	atType              = 0x49
	atVariableParameter = 0x4b
	atRanges            = 0x55
	atCallFile          = 0x58
	atCallLine          = 0x59
	atDataBitOffset     = 0x6b
	atLinkageName       = 0x6e
	atStrOffsetsBase    = 0x72
	atAddrBase          = 0x73
	atRnglistsBase      = 0x74
	atDwoName           = 0x76
	atCallAllCalls      = 0x7a
	atCallAllTailCalls  = 0x7c
	atCallReturnPC      = 0x7d
	atCallValue         = 0x7e
	atCallOrigin        = 0x7f
	atCallParameter     = 0x80
	atCallTailCall      = 0x82
	atCallTarget        = 0x83
	atAlignment         = 0x88
	atLoclistsBase      = 0x8c
	atMIPSLinkageName   = 0x2007
	atGNUCallValue      = 0x2111
	atGNUCallTarget     = 0x2113
	atGNUTailCall       = 0x2115
	atGNUAllTailCalls   = 0x2116
	atGNUAllCalls       = 0x2117
	atGNUDwoName        = 0x2130
	atGNUDwoID          = 0x2131
	atGNURangesBase     = 0x2132
	atGNUAddrBase       = 0x2133
	atGoKind            = 0x2900
	atGoRuntimeType     = 0x2904
)

// Forms (7.5.6).
const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formData1         = 0x0b
	formFlag          = 0x0c
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRef2          = 0x12
	formRef4          = 0x13
	formRef8          = 0x14
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formRefSup4       = 0x1c
	formStrpSup       = 0x1d
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formRefSig8       = 0x20
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formRefSup8       = 0x24
	formStrx1         = 0x25
	formStrx2         = 0x26
	formStrx3         = 0x27
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx2        = 0x2a
	formAddrx3        = 0x2b
	formAddrx4        = 0x2c
	formGNUAddrIndex  = 0x1f01
	formGNUStrIndex   = 0x1f02
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21
)

// Unit types (7.5.1).
const (
	unitType         = 2
	unitSkeleton     = 4
	unitSplitCompile = 5
	unitSplitType    = 6
)

// Languages (7.12).
const (
	langCPlusPlus    = 0x04
	langObjCPlusPlus = 0x11
	langGo           = 0x16
	langCPlusPlus03  = 0x19
	langCPlusPlus11  = 0x1a
	langRust         = 0x1c
	langCPlusPlus14  = 0x21
	langCPlusPlus17  = 0x2a
	langCPlusPlus20  = 0x2b
	langAssembly     = 0x31
	langCPlusPlus23  = 0x3a
	langMIPSAssembly = 0x8001
)
