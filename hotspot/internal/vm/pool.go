package vm

import (
	"fmt"
	"iter"
	"strconv"

	"github.com/sonde-tools/sonde/process"
)

type poolLayout struct {
	Tags  Field `vm:"ConstantPool::_tags"`
	Cache Field `vm:"ConstantPool::_cache"`
	// Linking rewrites a bytecode's pool index to one into these.
	CacheSize   process.Addr `vm:"sizeof ConstantPoolCache"`
	EntrySize   process.Addr `vm:"?sizeof ConstantPoolCacheEntry"`
	EntryIndex  Field        `vm:"ConstantPoolCacheEntry::_indices|ResolvedMethodEntry::_cpool_index"`
	Methods     Field        `vm:"?ConstantPoolCache::_resolved_method_entries"`
	MethodSize  process.Addr `vm:"?sizeof ResolvedMethodEntry"`
	Fields      Field        `vm:"?ConstantPoolCache::_resolved_field_entries"`
	FieldSize   process.Addr `vm:"?sizeof ResolvedFieldEntry"`
	FieldIndex  Field        `vm:"?ResolvedFieldEntry::_cpool_index"`
	Sites       Field        `vm:"?ConstantPoolCache::_resolved_indy_entries"`
	SiteSize    process.Addr `vm:"?sizeof ResolvedIndyEntry"`
	SiteIndex   Field        `vm:"?ResolvedIndyEntry::_cpool_index"`
	Entries     Field        `vm:"Array<Klass*>::_data"`
	References  Field        `vm:"?ConstantPoolCache::_reference_map"`
	References8 Field        `vm:"?ConstantPool::_reference_map"`
	ByIndex     Field        `vm:"?ConstantPool::_resolved_klasses"`

	Data       Field `vm:"Method::_method_data"`
	DataMethod Field `vm:"MethodData::_method"`
	Counters   Field `vm:"Method::_method_counters"`
	StaticOops Field `vm:"InstanceKlass::_static_oop_field_count"`

	// The tables at the end of a ConstMethod.
	HasLocals      uint64       `vm:"ConstMethodFlags::_misc_has_localvariable_table|ConstMethod::_has_localvariable_table"`
	HasHandlers    uint64       `vm:"ConstMethodFlags::_misc_has_exception_table|ConstMethod::_has_exception_table"`
	HasThrows      uint64       `vm:"ConstMethodFlags::_misc_has_checked_exceptions|ConstMethod::_has_checked_exceptions"`
	HasParameters  uint64       `vm:"ConstMethodFlags::_misc_has_method_parameters|ConstMethod::_has_method_parameters"`
	HasGeneric     uint64       `vm:"ConstMethodFlags::_misc_has_generic_signature|ConstMethod::_has_generic_signature"`
	HasOnMethod    uint64       `vm:"ConstMethodFlags::_misc_has_method_annotations|ConstMethod::_has_method_annotations"`
	HasOnParameter uint64       `vm:"ConstMethodFlags::_misc_has_parameter_annotations|ConstMethod::_has_parameter_annotations"`
	HasOnType      uint64       `vm:"ConstMethodFlags::_misc_has_type_annotations|ConstMethod::_has_type_annotations"`
	HasOnDefault   uint64       `vm:"ConstMethodFlags::_misc_has_default_annotations|ConstMethod::_has_default_annotations"`
	HandlerSize    process.Addr `vm:"sizeof ExceptionTableElement"`
	ThrowsSize     process.Addr `vm:"sizeof CheckedExceptionElement"`
	ParameterSize  process.Addr `vm:"sizeof MethodParametersElement"`
	LocalSize      process.Addr `vm:"sizeof LocalVariableTableElement"`
	LocalStart     Field        `vm:"LocalVariableTableElement::start_bci"`
	LocalLength    Field        `vm:"LocalVariableTableElement::length"`
	LocalName      Field        `vm:"LocalVariableTableElement::name_cp_index"`
	LocalType      Field        `vm:"LocalVariableTableElement::descriptor_cp_index"`
	LocalSlot      Field        `vm:"LocalVariableTableElement::slot"`
}

// Constant pool tags (JVMS 4.4), and HotSpot's own for a class not yet resolved.
const (
	tagUtf8          = 1
	tagClass         = 7
	tagString        = 8
	tagField         = 9
	tagMethod        = 10
	tagInterface     = 11
	tagNameAndType   = 12
	tagMethodHandle  = 15
	tagMethodType    = 16
	tagDynamic       = 17
	tagInvokeDynamic = 18
	tagUnresolved    = 100
	tagInError       = 103
)

// An OperandKind tells what a rewritten bytecode refers to, since their numbers
// differ between releases.
type OperandKind int

// The kinds of operand.
const (
	MethodOperand OperandKind = iota
	FieldOperand
	ConstantOperand
)

// Operand names what the bytecode at bci refers to in the constant pool: a class,
// a field, a method or a constant. class names the classes in it.
func (r *Reader) Operand(m *Method, bci int, rewritten OperandKind, class func(string) string) string {
	l := &r.pool
	if process.Addr(bci) >= m.CodeSize {
		r.Failf("%s has no bytecode %d", m.Name, bci)
	}
	at, cache := m.Code+process.Addr(bci), r.Addr(m.pool, l.Cache)
	// An index that linking rewrote is in the machine's byte order.
	cached := func(array Field, size process.Addr, index Field, i uint64) uint64 {
		if array.OK {
			return r.Get(r.Addr(cache, array)+l.Entries.At+process.Addr(i)*size, index)
		}
		return r.Get(cache+l.CacheSize+process.Addr(i)*l.EntrySize, l.EntryIndex) & 0xffff
	}
	var index uint64
	switch op := r.Uint(at, 1); {
	case op == opInvokeDynamic:
		i := int32(r.Uint(at+1, 4))
		index = cached(l.Sites, l.SiteSize, l.SiteIndex, uint64(max(i, ^i)))
	case op >= opInvokeVirtual && op < opInvokeDynamic || op >= opRewritten && rewritten == MethodOperand:
		index = cached(l.Methods, l.MethodSize, l.EntryIndex, r.Uint(at+1, 2))
	case op >= opGetStatic && op <= opPutField || op >= opRewritten && rewritten == FieldOperand:
		index = cached(l.Fields, l.FieldSize, l.FieldIndex, r.Uint(at+1, 2))
	case op >= opRewritten:
		size, references := 1, r.Addr(cache, l.References)|r.Addr(m.pool, l.References8)
		if r.bytecodeName(op) == "fast_aldc_w" {
			size = 2
		}
		index = r.Uint(references+r.class.Shorts.At+2*process.Addr(r.Uint(at+1, size)), 2)
	case op == opLdc:
		index = r.Uint(at+1, 1)
	default:
		index = r.Uint(at+1, 1)<<8 | r.Uint(at+2, 1)
	}
	return r.poolEntry(m.pool, index, class, 0)
}

func (r *Reader) poolTag(pool process.Addr, index uint64) uint64 {
	return r.Uint(r.Addr(pool, r.pool.Tags)+r.class.Bytes.At+process.Addr(index), 1)
}

func (r *Reader) poolEntry(pool process.Addr, index uint64, class func(string) string, depth int) string {
	if index >= r.Get(pool, r.class.PoolLen) || depth > 3 {
		r.Failf("the constant pool at %v has no entry %d", pool, index)
		return ""
	}
	slot := r.poolSlot(pool, index)
	low, high := uint64(slot&0xffff), uint64(slot>>16&0xffff)
	entry := func(index uint64) string { return r.poolEntry(pool, index, class, depth+1) }
	switch tag := r.poolTag(pool, index); tag {
	case tagClass, tagUnresolved, tagInError:
		if r.pool.ByIndex.OK {
			return class(externalName(r.poolSymbol(pool, high)))
		} else if tag == tagClass {
			return class(r.Class(slot).Name)
		}
		return class(externalName(r.Symbol(slot &^ 1)))
	case tagString:
		return strconv.Quote(r.Symbol(slot &^ 1))
	case tagField, tagMethod, tagInterface:
		return entry(low) + "." + entry(high)
	case tagNameAndType:
		if descriptor := r.poolSymbol(pool, high); descriptor != "" && descriptor[0] == '(' {
			return r.poolSymbol(pool, low) + descriptor
		}
		return r.poolSymbol(pool, low) + ":" + r.poolSymbol(pool, high)
	case tagMethodType:
		return r.poolSymbol(pool, low)
	case tagMethodHandle, tagDynamic, tagInvokeDynamic:
		return fmt.Sprintf("#%d %s", low, entry(high))
	default:
		r.Failf("entry %d of the constant pool at %v has the tag %d", index, pool, tag)
		return ""
	}
}

// Texts yields the Utf8 entries of a class's constant pool.
func (r *Reader) Texts(c *Class) iter.Seq[string] {
	return func(yield func(string) bool) {
		pool := r.Addr(c.Addr, r.class.Pool)
		for i := range r.Count(r.Get(pool, r.class.PoolLen), "constant pool") {
			if r.poolTag(pool, i) == tagUtf8 && !yield(r.poolSymbol(pool, i)) {
				return
			}
		}
	}
}

// ProfiledMethod returns the method that a MethodData belongs to, or nil if addr is none.
func (r *Reader) ProfiledMethod(addr process.Addr) *Method {
	if method := r.Addr(addr, r.pool.DataMethod); r.Addr(method, r.pool.Data) == addr {
		return r.Method(method)
	}
	return nil
}

// MethodCounters returns the address of a method's invocation counters, or zero.
func (r *Reader) MethodCounters(m *Method) process.Addr { return r.Addr(m.Addr, r.pool.Counters) }

// StaticRefs returns the part of a class's mirror that has its static references.
func (r *Reader) StaticRefs(class process.Addr) process.Range {
	if LayoutHelper(r.Get(class, r.class.Layout)).IsArray() || r.Get(class, r.pool.StaticOops) == 0 {
		return process.Range{}
	}
	start := process.Addr(r.root(class, r.class.Mirror))
	if start == 0 {
		return process.Range{}
	}
	start += r.ClassOf(Object(start)).Layout.InstanceSize()
	return process.Range{Start: start, End: start + r.Addr(class, r.pool.StaticOops)*r.Heap.RefSize()}
}

// A Local is an entry of a method's LocalVariableTable (JVMS 4.7.13).
type Local struct {
	Name, Descriptor    string
	Slot, Start, Length int
}

// table locates one of a method's optional tables, by its flag. They are laid out backward
// from the end of the ConstMethod, each with its length last (constMethod.hpp).
func (r *Reader) table(m *Method, wanted uint64) process.Range {
	l, flags := &r.pool, r.Get(m.constMethod, r.method.Flags)
	end := m.constMethod + r.Addr(m.constMethod, r.method.Words)*Word
	for _, annotations := range [...]uint64{l.HasOnMethod, l.HasOnParameter, l.HasOnType, l.HasOnDefault} {
		if flags&annotations != 0 {
			end -= Word
		}
	}
	for _, table := range [...]struct {
		flag uint64
		size process.Addr
	}{
		{l.HasGeneric, 0}, {l.HasParameters, l.ParameterSize}, {l.HasThrows, l.ThrowsSize}, {l.HasHandlers, l.HandlerSize}, {l.HasLocals, l.LocalSize},
	} {
		if flags&table.flag == 0 || flags&wanted == 0 {
			continue
		}
		start := end - 2 - process.Addr(r.Uint(end-2, 2))*table.size
		if table.flag == wanted {
			return process.Range{Start: start, End: end - 2}
		}
		end = start
	}
	return process.Range{}
}

// handlers returns a method's exception table, whose entries are as in the class file (JVMS 4.7.3).
func (r *Reader) handlers(m *Method) (list []handler) {
	table := r.table(m, r.pool.HasHandlers)
	for at := table.Start; at < table.End && r.OK(); at += r.pool.HandlerSize {
		list = append(list, handler{int(r.Uint(at, 2)), int(r.Uint(at+2, 2)), int(r.Uint(at+4, 2))})
	}
	return list
}

// Locals returns a method's variables, if its class was compiled with them.
func (r *Reader) Locals(m *Method) (locals []Local) {
	l, table := &r.pool, r.table(m, r.pool.HasLocals)
	for at := table.Start; at < table.End && r.OK(); at += l.LocalSize {
		locals = append(locals, Local{
			r.poolSymbol(m.pool, r.Get(at, l.LocalName)), r.poolSymbol(m.pool, r.Get(at, l.LocalType)),
			int(r.Get(at, l.LocalSlot)), int(r.Get(at, l.LocalStart)), int(r.Get(at, l.LocalLength)),
		})
	}
	return locals
}
