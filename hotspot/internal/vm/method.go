package vm

import (
	"strings"

	"github.com/sonde-tools/sonde/process"
)

type methodLayout struct {
	Const     Field        `vm:"Method::_constMethod"`
	Access    Field        `vm:"Method::_access_flags"`
	ConstSize process.Addr `vm:"sizeof ConstMethod"`
	Pool      Field        `vm:"ConstMethod::_constants"`
	Words     Field        `vm:"ConstMethod::_constMethod_size"`
	Flags     Field        `vm:"ConstMethod::_flags._flags|ConstMethod::_flags"`
	CodeSize  Field        `vm:"ConstMethod::_code_size"`
	Name      Field        `vm:"ConstMethod::_name_index"`
	Signature Field        `vm:"ConstMethod::_signature_index"`
	HasLines  uint64       `vm:"ConstMethodFlags::_misc_has_linenumber_table|ConstMethod::_has_linenumber_table"`
	Holder    Field        `vm:"ConstantPool::_pool_holder"`

	Compiled      Field `vm:"Method::_code"`
	Declared      Field `vm:"InstanceKlass::_methods"`
	DeclaredItems Field `vm:"Array<Method*>::_data"`

	PoolSource  Field `vm:"?ConstantPool::_source_file_name_index"`
	ClassSource Field `vm:"?InstanceKlass::_source_file_name_index"`
}

// accNative is ACC_NATIVE (JVMS 4.6).
const accNative = 0x100

// A Method is a Java method.
type Method struct {
	Addr  process.Addr
	Class *Class
	// Name is the class's name, a dot and the method's.
	Name string
	// Descriptor gives the parameters and the result (JVMS 4.3.3).
	Descriptor string
	File       string
	Access     uint16
	// Code and CodeSize locate the bytecodes.
	Code, CodeSize process.Addr

	constMethod, pool process.Addr
	lines             []lineEntry
}

type lineEntry struct{ bci, line int }

// Native reports whether the method has no bytecodes because it is native.
func (m *Method) Native() bool { return m.Access&accNative != 0 }

// Method reads the Method at addr. After a fault it returns an empty method.
func (r *Reader) Method(addr process.Addr) *Method {
	if m := r.methods[addr]; m != nil {
		return m
	}
	l := &r.method
	var m *Method
	if err := r.Try(func() {
		constMethod := r.Addr(addr, l.Const)
		pool := r.Addr(constMethod, l.Pool)
		m = &Method{
			Addr: addr, Class: r.Class(r.Addr(pool, l.Holder)), Access: uint16(r.Get(addr, l.Access)),
			Code: constMethod + l.ConstSize, CodeSize: r.Addr(constMethod, l.CodeSize), constMethod: constMethod, pool: pool,
		}
		m.Name = m.Class.Name + "." + r.poolSymbol(pool, r.Get(constMethod, l.Name))
		m.Descriptor = r.poolSymbol(pool, r.Get(constMethod, l.Signature))
		// A method handle's intrinsic has a pool of its own, with only its name.
		classPool := r.Addr(m.Class.Addr, r.class.Pool)
		if source := r.Get(classPool, l.PoolSource) | r.Get(m.Class.Addr, l.ClassSource); source != 0 {
			m.File = r.poolSymbol(classPool, source)
		}
		if r.Get(constMethod, l.Flags)&l.HasLines != 0 {
			m.lines = r.readLines(m.Code+m.CodeSize, constMethod+r.Addr(constMethod, l.Words)*Word)
		}
	}); err != nil || !strings.HasPrefix(m.Descriptor, "(") {
		r.Failf("no Java method at %v", addr)
	}
	if !r.OK() {
		return &Method{Class: &Class{}}
	}
	r.methods[addr] = m
	return m
}

// readLines decodes a CompressedLineNumberReadStream (method.hpp).
func (r *Reader) readLines(start, end process.Addr) []lineEntry {
	s := r.stream("line table", r.Read(process.Range{Start: start, End: end}), 0)
	var lines []lineEntry
	var at lineEntry
	for b := s.U8(); b != 0; b = s.U8() {
		if b == 0xff {
			at.bci += int(s.int())
			at.line += int(s.int())
		} else {
			at.bci += int(b >> 3)
			at.line += int(b & 7)
		}
		lines = append(lines, at)
	}
	r.Fail(s.Err())
	return lines
}

// Line returns the source line of a bytecode, or zero. The table is not sorted,
// and ties go as in Method::line_number_from_bci.
func (m *Method) Line(bci int) int {
	bci = max(bci, 0) // -1 is the entry of a synchronized method
	var best lineEntry
	for _, entry := range m.lines {
		if entry.bci == bci {
			return entry.line
		}
		if entry.bci < bci && entry.bci >= best.bci {
			best = entry
		}
	}
	return best.line
}

// Signature returns the parameter types as Java source has them: "(int, byte[])".
func (m *Method) Signature() string {
	var parameters []string
	for rest := strings.TrimPrefix(m.Descriptor, "("); rest != "" && rest[0] != ')'; {
		var name string
		name, rest = TypeName(rest)
		parameters = append(parameters, name)
	}
	return "(" + strings.Join(parameters, ", ") + ")"
}
