package dwarf

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// An encoding holds what the sizes of forms depend on.
type encoding struct {
	version     uint16
	addressSize int
	offsetSize  int // 4, or 8 in 64-bit DWARF
}

// A value is an attribute as it is stored. The zero value is an absent one.
type value struct {
	form   uint16
	number uint64
	bytes  []byte // of a block or an inline string
}

func (v value) present() bool { return v.form != 0 }

// size returns the size of a form, or -1 if it varies or is unknown.
func (e encoding) size(form uint16) int {
	switch form {
	case formFlagPresent, formImplicitConst:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formData8, formRef8, formRefSig8, formRefSup8:
		return 8
	case formData16:
		return 16
	case formAddr:
		return e.addressSize
	case formRefAddr:
		if e.version == 2 {
			return e.addressSize
		}
		return e.offsetSize
	case formStrp, formSecOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return e.offsetSize
	}
	return -1
}

// read reads one value. An unknown form fails the reader, since nothing after
// it can be found.
func (e encoding) read(r *binread.Reader, form uint16) value {
	if form == formIndirect {
		form = uint16(r.ULEB())
	}
	v := value{form: form}
	switch form {
	case formUdata, formRefUdata, formStrx, formAddrx, formLoclistx, formRnglistx, formGNUAddrIndex, formGNUStrIndex:
		v.number = r.ULEB()
	case formSdata:
		v.number = uint64(r.SLEB())
	case formString:
		v.bytes = r.CBytes()
	case formBlock, formExprloc:
		v.bytes = r.Bytes(r.ULEB())
	case formBlock1:
		v.bytes = r.Bytes(uint64(r.U8()))
	case formBlock2:
		v.bytes = r.Bytes(uint64(r.U16()))
	case formBlock4:
		v.bytes = r.Bytes(uint64(r.U32()))
	case formData16:
		v.bytes = r.Bytes(16)
	default:
		if size := e.size(form); size >= 0 {
			v.number = r.Uint(size)
		} else {
			r.Failf("unknown form %#x", form)
		}
	}
	return v
}

func (v value) isAddress() bool {
	switch v.form {
	case formAddr, formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrIndex:
		return true
	}
	return false
}

func (v value) isConstant() bool {
	switch v.form {
	case formData1, formData2, formData4, formData8, formSdata, formUdata:
		return true
	}
	return false
}

func (v value) isBlock() bool {
	switch v.form {
	case formBlock, formBlock1, formBlock2, formBlock4, formExprloc:
		return true
	}
	return false
}

// text resolves a value of the string class. An absent one is empty.
func (u *Unit) text(v value) (string, error) {
	switch v.form {
	case 0, formString:
		return string(v.bytes), nil
	case formStrp:
		return u.data.str.cString(v.number)
	case formLineStrp:
		return u.data.lineStr.cString(v.number)
	case formStrpSup, formGNUStrpAlt:
		supplement, err := u.data.supplement()
		if err != nil {
			return "", err
		}
		return supplement.str.cString(v.number)
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrIndex:
		offset, err := u.data.strOffsets.element(u.strOffsetsBase, v.number, u.offsetSize)
		if err != nil {
			return "", err
		}
		return u.data.str.cString(offset)
	}
	return "", fmt.Errorf("form %#x is not a string", v.form)
}

// address resolves a value of the address class.
func (u *Unit) address(v value) (uint64, error) {
	if v.form == formAddr || !v.isAddress() {
		return v.number, nil
	}
	return u.indexedAddress(v.number)
}

func (u *Unit) indexedAddress(index uint64) (uint64, error) {
	linked := u.linked()
	return linked.data.addr.element(linked.addrBase, index, u.addressSize)
}

var errNoReference = errors.New("an entry lacks a reference")

// follow resolves a value of the reference class.
func (u *Unit) follow(v value) (entry, error) {
	data := u.data
	switch v.form {
	case 0:
		return entry{}, errNoReference
	case formRef1, formRef2, formRef4, formRef8, formRefUdata:
		return u.entryAt(v.number)
	case formRefAddr:
		if v.number >= u.offset && v.number < u.end() {
			return u.entryAt(v.number - u.offset)
		}
	case formRefSup4, formRefSup8, formGNURefAlt:
		var err error
		if data, err = data.supplement(); err != nil {
			return entry{}, err
		}
	default:
		return entry{}, fmt.Errorf("cannot follow a reference of form %#x", v.form)
	}
	target, err := data.unitHolding(v.number)
	if err != nil {
		return entry{}, err
	}
	if u.skeleton != nil && data == u.data {
		// Link-time optimisation puts several units in one .dwo file.
		if target, err = data.readUnit(target.offset, u.skeleton); err != nil {
			return entry{}, err
		}
	}
	return target.entryAt(v.number - target.offset)
}
