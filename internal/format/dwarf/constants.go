package dwarf

// The tags (7.5.3) that describe code, or give it a qualified name.
const (
	tagArray          = 0x01
	tagClass          = 0x02
	tagEnum           = 0x04
	tagParameter      = 0x05
	tagStructure      = 0x13
	tagSubroutineType = 0x15
	tagTypedef        = 0x16
	tagUnion          = 0x17
	tagInlined        = 0x1d
	tagModule         = 0x1e
	tagConst          = 0x26
	tagSubprogram     = 0x2e
	tagVariable       = 0x34
	tagVolatile       = 0x35
	tagNamespace      = 0x39
	tagAtomic         = 0x47
)

// Attributes (7.5.4), with the GNU forerunners of DWARF 5's.
const (
	atLocation        = 0x02
	atName            = 0x03
	atStmtList        = 0x10
	atLowPC           = 0x11
	atHighPC          = 0x12
	atLanguage        = 0x13
	atCompDir         = 0x1b
	atConstValue      = 0x1c
	atAbstractOrigin  = 0x31
	atFrameBase       = 0x40
	atSpecification   = 0x47
	atType            = 0x49
	atRanges          = 0x55
	atCallFile        = 0x58
	atCallLine        = 0x59
	atLinkageName     = 0x6e
	atStrOffsetsBase  = 0x72
	atAddrBase        = 0x73
	atRnglistsBase    = 0x74
	atDwoName         = 0x76
	atAlignment       = 0x88
	atLoclistsBase    = 0x8c
	atMIPSLinkageName = 0x2007
	atGNUDwoName      = 0x2130
	atGNUDwoID        = 0x2131
	atGNURangesBase   = 0x2132
	atGNUAddrBase     = 0x2133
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
	langCPlusPlus03  = 0x19
	langCPlusPlus11  = 0x1a
	langRust         = 0x1c
	langCPlusPlus14  = 0x21
	langCPlusPlus17  = 0x2a
	langCPlusPlus20  = 0x2b
	langCPlusPlus23  = 0x3a
	langAssembly     = 0x31
	langMIPSAssembly = 0x8001
)
