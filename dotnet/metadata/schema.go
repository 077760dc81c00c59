package metadata

import "fmt"

// A Table is one of the metadata tables, by its number.
type Table uint8

const tableCount = 0x38

func (t Table) String() string {
	switch {
	case t == UserString:
		return "UserString"
	case t < tableCount && schema[t].name != "":
		return schema[t].name
	}
	return fmt.Sprintf("table %#x", uint8(t))
}

// Token returns the token of the table's given row. Rows count from 1.
func (t Table) Token(row uint32) Token { return Token(t)<<24 | Token(row&maxRow) }

// Columns lists the table's columns in order.
func (t Table) Columns() []Column {
	if t >= tableCount {
		return nil
	}
	columns := make([]Column, len(schema[t].columns))
	for i := range columns {
		columns[i] = Column(t)<<columnBits + Column(i)
	}
	return columns
}

// A Token names one row of one table.
type Token uint32

const maxRow = 1<<24 - 1

// Table returns the table that the token points into.
func (t Token) Table() Table { return Table(t >> 24) }

// Row returns the token's row, counted from 1.
func (t Token) Row() uint32 { return uint32(t) & maxRow }

// IsNil reports whether the token names no row.
func (t Token) IsNil() bool { return t.Row() == 0 }

func (t Token) String() string { return fmt.Sprintf("0x%08x", uint32(t)) }

// A Column is one column of one table.
type Column uint16

const (
	columnBits = 4
	maxColumns = 9
)

// Table returns the table that has the column.
func (c Column) Table() Table { return Table(c >> columnBits) }

func (c Column) position() int { return int(c & (1<<columnBits - 1)) }

func (c Column) schema() *columnSchema { return &schema[c.Table()].columns[c.position()] }

// Name returns the column's name without that of its table.
func (c Column) Name() string { return c.schema().name }

func (c Column) String() string { return c.Table().String() + "." + c.Name() }

// Content says what the column holds, and so which method of [Reader] reads it.
func (c Column) Content() Content { return contents[c.schema().encoding] }

// Content is the kind of value that a column holds.
type Content uint8

// Each is named for the method of [Reader] that reads it.
const (
	ContentUint Content = iota
	ContentString
	ContentGUID
	ContentBlob
	ContentRef
	ContentList
)

type encoding uint8

const (
	u16 encoding = iota
	u32
	str
	guid
	blob
	index // a row of one table
	coded // a row of one of several tables
	list  // the first of a run of rows, which ends where the next row's begins
)

var contents = [...]Content{
	u16: ContentUint, u32: ContentUint, str: ContentString, guid: ContentGUID, blob: ContentBlob,
	index: ContentRef, coded: ContentRef, list: ContentList,
}

type columnSchema struct {
	name     string
	encoding encoding
	target   Table // for a coded column, an index into codedIndexes
}

// The coded indexes of II.24.2.6.
const (
	typeDefOrRef Table = iota
	hasConstant
	hasCustomAttribute
	hasFieldMarshal
	hasDeclSecurity
	memberRefParent
	hasSemantics
	methodDefOrRef
	memberForwarded
	implementation
	customAttributeType
	resolutionScope
	typeOrMethodDef
	hasCustomDebugInformation
)

// unused fills a tag that names no table.
const unused Table = 0xff

var codedIndexes = [...]struct {
	tagBits uint8
	tables  []Table
}{
	typeDefOrRef:              {2, []Table{TypeDef, TypeRef, TypeSpec}},
	hasConstant:               {2, []Table{Field, Param, Property}},
	hasCustomAttribute:        {5, attributeOwners[:22]},
	hasFieldMarshal:           {1, []Table{Field, Param}},
	hasDeclSecurity:           {2, []Table{TypeDef, MethodDef, Assembly}},
	memberRefParent:           {3, []Table{TypeDef, TypeRef, ModuleRef, MethodDef, TypeSpec}},
	hasSemantics:              {1, []Table{Event, Property}},
	methodDefOrRef:            {1, []Table{MethodDef, MemberRef}},
	memberForwarded:           {1, []Table{Field, MethodDef}},
	implementation:            {2, []Table{File, AssemblyRef, ExportedType}},
	customAttributeType:       {3, []Table{unused, unused, MethodDef, MemberRef}},
	resolutionScope:           {2, []Table{Module, ModuleRef, AssemblyRef, TypeRef}},
	typeOrMethodDef:           {1, []Table{TypeDef, MethodDef}},
	hasCustomDebugInformation: {5, attributeOwners[:]},
}

// The first 22 can have a custom attribute, and all of them debug information.
var attributeOwners = [...]Table{
	MethodDef, Field, TypeRef, TypeDef, Param, InterfaceImpl, MemberRef, Module, DeclSecurity,
	Property, Event, StandAloneSig, ModuleRef, TypeSpec, Assembly, AssemblyRef, File, ExportedType,
	ManifestResource, GenericParam, GenericParamConstraint, MethodSpec,
	Document, LocalScope, LocalVariable, LocalConstant, ImportScope,
}

var schema = [tableCount]struct {
	name    string
	columns []columnSchema
}{
	Module: {"Module", []columnSchema{
		{"Generation", u16, 0}, {"Name", str, 0}, {"MVID", guid, 0},
		{"EncID", guid, 0}, {"EncBaseID", guid, 0},
	}},
	TypeRef: {"TypeRef", []columnSchema{{"Scope", coded, resolutionScope}, {"Name", str, 0}, {"Namespace", str, 0}}},
	TypeDef: {"TypeDef", []columnSchema{
		{"Flags", u32, 0}, {"Name", str, 0}, {"Namespace", str, 0},
		{"Extends", coded, typeDefOrRef}, {"Fields", list, Field}, {"Methods", list, MethodDef},
	}},
	FieldPtr:  {"FieldPtr", []columnSchema{{"Target", index, Field}}},
	Field:     {"Field", []columnSchema{{"Flags", u16, 0}, {"Name", str, 0}, {"Signature", blob, 0}}},
	MethodPtr: {"MethodPtr", []columnSchema{{"Target", index, MethodDef}}},
	MethodDef: {"MethodDef", []columnSchema{
		{"RVA", u32, 0}, {"ImplFlags", u16, 0}, {"Flags", u16, 0},
		{"Name", str, 0}, {"Signature", blob, 0}, {"Params", list, Param},
	}},
	ParamPtr:      {"ParamPtr", []columnSchema{{"Target", index, Param}}},
	Param:         {"Param", []columnSchema{{"Flags", u16, 0}, {"Sequence", u16, 0}, {"Name", str, 0}}},
	InterfaceImpl: {"InterfaceImpl", []columnSchema{{"Class", index, TypeDef}, {"Interface", coded, typeDefOrRef}}},
	MemberRef:     {"MemberRef", []columnSchema{{"Class", coded, memberRefParent}, {"Name", str, 0}, {"Signature", blob, 0}}},
	Constant:      {"Constant", []columnSchema{{"Type", u16, 0}, {"Parent", coded, hasConstant}, {"Value", blob, 0}}},
	CustomAttribute: {"CustomAttribute", []columnSchema{
		{"Parent", coded, hasCustomAttribute}, {"Constructor", coded, customAttributeType}, {"Value", blob, 0},
	}},
	FieldMarshal:    {"FieldMarshal", []columnSchema{{"Parent", coded, hasFieldMarshal}, {"NativeType", blob, 0}}},
	DeclSecurity:    {"DeclSecurity", []columnSchema{{"Action", u16, 0}, {"Parent", coded, hasDeclSecurity}, {"PermissionSet", blob, 0}}},
	ClassLayout:     {"ClassLayout", []columnSchema{{"PackingSize", u16, 0}, {"ClassSize", u32, 0}, {"Parent", index, TypeDef}}},
	FieldLayout:     {"FieldLayout", []columnSchema{{"Offset", u32, 0}, {"Field", index, Field}}},
	StandAloneSig:   {"StandAloneSig", []columnSchema{{"Signature", blob, 0}}},
	EventMap:        {"EventMap", []columnSchema{{"Parent", index, TypeDef}, {"Events", list, Event}}},
	EventPtr:        {"EventPtr", []columnSchema{{"Target", index, Event}}},
	Event:           {"Event", []columnSchema{{"Flags", u16, 0}, {"Name", str, 0}, {"Type", coded, typeDefOrRef}}},
	PropertyMap:     {"PropertyMap", []columnSchema{{"Parent", index, TypeDef}, {"Properties", list, Property}}},
	PropertyPtr:     {"PropertyPtr", []columnSchema{{"Target", index, Property}}},
	Property:        {"Property", []columnSchema{{"Flags", u16, 0}, {"Name", str, 0}, {"Signature", blob, 0}}},
	MethodSemantics: {"MethodSemantics", []columnSchema{{"Flags", u16, 0}, {"Method", index, MethodDef}, {"Association", coded, hasSemantics}}},
	MethodImpl: {"MethodImpl", []columnSchema{
		{"Class", index, TypeDef}, {"Body", coded, methodDefOrRef}, {"Declaration", coded, methodDefOrRef},
	}},
	ModuleRef: {"ModuleRef", []columnSchema{{"Name", str, 0}}},
	TypeSpec:  {"TypeSpec", []columnSchema{{"Signature", blob, 0}}},
	ImplMap: {"ImplMap", []columnSchema{
		{"Flags", u16, 0}, {"Member", coded, memberForwarded}, {"Name", str, 0},
		{"Scope", index, ModuleRef},
	}},
	FieldRVA: {"FieldRVA", []columnSchema{{"Address", u32, 0}, {"Field", index, Field}}},
	EncLog:   {"EncLog", []columnSchema{{"Token", u32, 0}, {"FuncCode", u32, 0}}},
	EncMap:   {"EncMap", []columnSchema{{"Token", u32, 0}}},
	Assembly: {"Assembly", []columnSchema{
		{"HashAlgorithm", u32, 0}, {"Major", u16, 0}, {"Minor", u16, 0},
		{"Build", u16, 0}, {"Revision", u16, 0}, {"Flags", u32, 0},
		{"PublicKey", blob, 0}, {"Name", str, 0}, {"Culture", str, 0},
	}},
	AssemblyProcessor: {"AssemblyProcessor", []columnSchema{{"ID", u32, 0}}},
	AssemblyOS:        {"AssemblyOS", []columnSchema{{"Platform", u32, 0}, {"Major", u32, 0}, {"Minor", u32, 0}}},
	AssemblyRef: {"AssemblyRef", []columnSchema{
		{"Major", u16, 0}, {"Minor", u16, 0}, {"Build", u16, 0},
		{"Revision", u16, 0}, {"Flags", u32, 0}, {"PublicKey", blob, 0},
		{"Name", str, 0}, {"Culture", str, 0}, {"Hash", blob, 0},
	}},
	AssemblyRefProcessor: {"AssemblyRefProcessor", []columnSchema{{"ID", u32, 0}, {"Assembly", index, AssemblyRef}}},
	AssemblyRefOS: {"AssemblyRefOS", []columnSchema{
		{"Platform", u32, 0}, {"Major", u32, 0}, {"Minor", u32, 0},
		{"Assembly", index, AssemblyRef},
	}},
	File: {"File", []columnSchema{{"Flags", u32, 0}, {"Name", str, 0}, {"Hash", blob, 0}}},
	ExportedType: {"ExportedType", []columnSchema{
		{"Flags", u32, 0}, {"TypeDefID", u32, 0}, {"Name", str, 0},
		{"Namespace", str, 0}, {"Implementation", coded, implementation},
	}},
	ManifestResource: {"ManifestResource", []columnSchema{
		{"Offset", u32, 0}, {"Flags", u32, 0}, {"Name", str, 0},
		{"Implementation", coded, implementation},
	}},
	NestedClass:            {"NestedClass", []columnSchema{{"Nested", index, TypeDef}, {"Enclosing", index, TypeDef}}},
	GenericParam:           {"GenericParam", []columnSchema{{"Number", u16, 0}, {"Flags", u16, 0}, {"Owner", coded, typeOrMethodDef}, {"Name", str, 0}}},
	MethodSpec:             {"MethodSpec", []columnSchema{{"Method", coded, methodDefOrRef}, {"Instantiation", blob, 0}}},
	GenericParamConstraint: {"GenericParamConstraint", []columnSchema{{"Owner", index, GenericParam}, {"Type", coded, typeDefOrRef}}},
	Document:               {"Document", []columnSchema{{"Name", blob, 0}, {"HashAlgorithm", guid, 0}, {"Hash", blob, 0}, {"Language", guid, 0}}},
	MethodDebugInformation: {"MethodDebugInformation", []columnSchema{{"Document", index, Document}, {"SequencePoints", blob, 0}}},
	LocalScope: {"LocalScope", []columnSchema{
		{"Method", index, MethodDef}, {"Imports", index, ImportScope}, {"Variables", list, LocalVariable},
		{"Constants", list, LocalConstant}, {"Start", u32, 0}, {"Length", u32, 0},
	}},
	LocalVariable:          {"LocalVariable", []columnSchema{{"Attributes", u16, 0}, {"Index", u16, 0}, {"Name", str, 0}}},
	LocalConstant:          {"LocalConstant", []columnSchema{{"Name", str, 0}, {"Signature", blob, 0}}},
	ImportScope:            {"ImportScope", []columnSchema{{"Parent", index, ImportScope}, {"Imports", blob, 0}}},
	StateMachineMethod:     {"StateMachineMethod", []columnSchema{{"MoveNext", index, MethodDef}, {"Kickoff", index, MethodDef}}},
	CustomDebugInformation: {"CustomDebugInformation", []columnSchema{{"Parent", coded, hasCustomDebugInformation}, {"Kind", guid, 0}, {"Value", blob, 0}}},
}
