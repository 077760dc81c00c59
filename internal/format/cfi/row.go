package cfi

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
)

// A Kind says how a Rule finds a value.
type Kind uint8

// The register rules of DWARF 5, section 6.4.1. The CFA's rule is InRegister or IsExpression.
const (
	Undefined    Kind = iota + 1
	SameValue         // the callee left it alone
	AtOffset          // saved at CFA + Offset
	IsOffset          // CFA + Offset itself
	InRegister        // the value of From, plus Offset
	AtExpression      // saved at the address that Expression gives
	IsExpression      // the result of Expression itself
)

// A Rule recovers one of the caller's registers, or the CFA.
type Rule struct {
	Column     uint16
	Kind       Kind
	From       uint16
	Offset     int64
	Expression []byte
}

// A Row is the rules for the addresses from Start up to End.
type Row struct {
	Start, End uint64
	CFA        Rule
	// Rules are in column order. A column that has none follows the ABI.
	Rules []Rule
	// ArgsSize is the size of the arguments pushed for a call in progress.
	ArgsSize uint64
	// Signed says that the return address carries an arm64 signature.
	Signed bool
}

// Rule returns the rule for a column, whose Kind is 0 if there is none.
func (row *Row) Rule(column uint16) Rule {
	if i, ok := row.find(column); ok {
		return row.Rules[i]
	}
	return Rule{Column: column}
}

func (row *Row) find(column uint16) (int, bool) {
	for i := range row.Rules {
		if row.Rules[i].Column >= column {
			return i, row.Rules[i].Column == column
		}
	}
	return len(row.Rules), false
}

func (row *Row) set(rule Rule) {
	switch i, present := row.find(rule.Column); {
	case present && rule.Kind == 0:
		row.Rules = slices.Delete(row.Rules, i, i+1)
	case present:
		row.Rules[i] = rule
	case rule.Kind != 0:
		row.Rules = slices.Insert(row.Rules, i, rule)
	}
}

// copyState takes what DW_CFA_remember_state keeps.
func (row *Row) copyState(from *Row) {
	row.CFA, row.Signed, row.Rules = from.CFA, from.Signed, append(row.Rules[:0], from.Rules...)
}

// Limits on a program, far above what compilers emit.
const (
	mostColumns    = 256
	mostRemembered = 64
)

func column(r *binread.Reader) uint16 {
	n := r.ULEB()
	if n >= mostColumns {
		r.Failf("register %d is out of range", n)
		return 0
	}
	return uint16(n)
}

// A Machine runs FDEs' programs. One that is used again allocates nothing.
type Machine struct {
	row, initial Row
	remembered   []Row
	depth        int
}

// RowAt returns the row of an FDE for one of its addresses.
func RowAt(fde *FDE, pc uint64) (found Row, err error) {
	err = new(Machine).Run(fde, func(row *Row) bool {
		found = *row
		return pc >= row.End
	})
	return found, err
}

// Run calls yield with each row that covers any address, in order, until it
// returns false. The row is valid only during the call.
func (m *Machine) Run(fde *FDE, yield func(*Row) bool) error {
	m.row = Row{Start: fde.Start, Rules: m.row.Rules[:0]}
	m.initial.Rules, m.depth = m.initial.Rules[:0], 0
	r := fde.CIE.program
	for r.Len() > 0 {
		m.execute(&r, fde)
	}
	if r.Err() != nil {
		return r.Err()
	}
	m.initial.copyState(&m.row)
	for r = fde.program; m.row.Start < fde.End; m.row.Start = m.row.End {
		next := m.row.Start
		for next == m.row.Start && r.Len() > 0 {
			next = m.execute(&r, fde)
		}
		switch {
		case next < m.row.Start:
			r.Failf("the location moves backwards")
		case next == m.row.Start:
			next = fde.End
		}
		if m.row.End = min(next, fde.End); r.Err() != nil || !yield(&m.row) {
			break
		}
	}
	return r.Err()
}

// execute runs one instruction (DWARF 5, section 6.4.2), and returns the location after it.
func (m *Machine) execute(r *binread.Reader, fde *FDE) uint64 {
	row, cie := &m.row, fde.CIE
	unsigned := func() int64 { return int64(r.ULEB()) * cie.dataAlign }
	signed := func() int64 { return r.SLEB() * cie.dataAlign }
	op := r.U8()
	operand := uint16(op & 0x3f)
	if op >= 0x40 {
		op &= 0xc0
	}
	switch op {
	case 0x00: // nop
	case 0x40: // advance_loc
		return row.Start + uint64(operand)*cie.codeAlign
	case 0x02, 0x03, 0x04: // advance_loc1, 2 and 4
		return row.Start + r.Uint(1<<(op-2))*cie.codeAlign
	case 0x01: // set_loc
		return Pointer(r, cie.fdeEncoding, fde.programBase)
	case 0x80: // offset
		row.set(Rule{Column: operand, Kind: AtOffset, Offset: unsigned()})
	case 0x05: // offset_extended
		row.set(Rule{Column: column(r), Kind: AtOffset, Offset: unsigned()})
	case 0x11: // offset_extended_sf
		row.set(Rule{Column: column(r), Kind: AtOffset, Offset: signed()})
	case 0x2f: // GNU_negative_offset_extended
		row.set(Rule{Column: column(r), Kind: AtOffset, Offset: -unsigned()})
	case 0x14: // val_offset
		row.set(Rule{Column: column(r), Kind: IsOffset, Offset: unsigned()})
	case 0x15: // val_offset_sf
		row.set(Rule{Column: column(r), Kind: IsOffset, Offset: signed()})
	case 0xc0: // restore
		row.set(m.initial.Rule(operand))
	case 0x06: // restore_extended
		row.set(m.initial.Rule(column(r)))
	case 0x07: // undefined
		row.set(Rule{Column: column(r), Kind: Undefined})
	case 0x08: // same_value
		row.set(Rule{Column: column(r), Kind: SameValue})
	case 0x09: // register
		row.set(Rule{Column: column(r), Kind: InRegister, From: column(r)})
	case 0x10: // expression
		row.set(Rule{Column: column(r), Kind: AtExpression, Expression: r.Bytes(r.ULEB())})
	case 0x16: // val_expression
		row.set(Rule{Column: column(r), Kind: IsExpression, Expression: r.Bytes(r.ULEB())})
	case 0x0a: // remember_state
		if m.depth == mostRemembered {
			r.Failf("more than %d states are remembered", mostRemembered)
			break
		}
		if m.depth == len(m.remembered) {
			m.remembered = append(m.remembered, Row{})
		}
		m.remembered[m.depth].copyState(row)
		m.depth++
	case 0x0b: // restore_state
		if m.depth == 0 {
			r.Failf("a state is restored that was not remembered")
			break
		}
		m.depth--
		row.copyState(&m.remembered[m.depth])
	case 0x0c: // def_cfa
		row.CFA = Rule{Kind: InRegister, From: column(r), Offset: int64(r.ULEB())}
	case 0x12: // def_cfa_sf
		row.CFA = Rule{Kind: InRegister, From: column(r), Offset: signed()}
	case 0x0d: // def_cfa_register
		row.CFA = Rule{Kind: InRegister, From: column(r), Offset: row.CFA.Offset}
	case 0x0e: // def_cfa_offset
		row.CFA.Offset = int64(r.ULEB())
	case 0x13: // def_cfa_offset_sf
		row.CFA.Offset = signed()
	case 0x0f: // def_cfa_expression; hand-written code expects the offset to survive it
		row.CFA = Rule{Kind: IsExpression, Expression: r.Bytes(r.ULEB()), Offset: row.CFA.Offset}
	case 0x2e: // GNU_args_size
		row.ArgsSize = r.ULEB()
	case 0x2c, 0x2d: // AARCH64_negate_ra_state, with and without the PC
		row.Signed = !row.Signed
	default:
		r.Failf("unknown call frame instruction %#x", op)
	}
	return row.Start
}
