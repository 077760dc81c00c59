package pprof

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/sonde-tools/sonde/internal/binread"
)

// ErrNotPprof is Parse's error for data that is no such message. Any other is for one that is damaged.
var ErrNotPprof = errors.New("it is not pprof")

// A field is one of a message. It has a number, or else data.
type field struct {
	tag    uint64
	number uint64
	data   []byte
}

// A decoder keeps its first error.
type decoder struct {
	err       error
	strings   []string
	mappings  map[uint64]*Mapping
	functions map[uint64]*Function
	locations map[uint64]*Location
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) fields(data []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for r := binread.New("", data); r.Len() > 0 && d.err == nil; {
			key := r.ULEB()
			f := field{tag: key >> 3}
			switch key & 7 {
			case wireVarint:
				f.number = r.ULEB()
			case wireBytes:
				f.data = r.Bytes(r.ULEB())
			case wire64:
				r.Skip(8)
			case wire32:
				r.Skip(4)
			default:
				r.Failf("a field has the wire type %d", key&7)
			}
			if d.err = r.Err(); d.err != nil || !yield(f) {
				return
			}
		}
	}
}

// numbers yields a repeated field's one number, or its packed ones.
func (d *decoder) numbers(f field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.data == nil {
			yield(f.number)
		}
		for r := binread.New("", f.data); r.Len() > 0 && d.err == nil; {
			n := r.ULEB()
			if d.err = r.Err(); d.err != nil || !yield(n) {
				return
			}
		}
	}
}

// scalars returns a message's first numeric fields, by tag.
func (d *decoder) scalars(data []byte) (numbers [6]uint64) {
	for f := range d.fields(data) {
		if f.tag < uint64(len(numbers)) {
			numbers[f.tag] = f.number
		}
	}
	return numbers
}

func (d *decoder) string(index uint64) string {
	if index >= uint64(len(d.strings)) {
		d.failf("there is no string %d", index)
		return ""
	}
	return d.strings[index]
}

func (d *decoder) valueType(data []byte) ValueType {
	n := d.scalars(data)
	return ValueType{d.string(n[valueTypeType]), d.string(n[valueTypeUnit])}
}

func define[T any](d *decoder, byID map[uint64]*T, kind string, id uint64, value *T) *T {
	if id == 0 || byID[id] != nil {
		d.failf("a %s has the ID %d, which is taken", kind, id)
	}
	byID[id] = value
	return value
}

// Parse reads a profile that is not compressed.
func Parse(data []byte) (*Profile, error) {
	p := new(Profile)
	d := &decoder{mappings: map[uint64]*Mapping{}, functions: map[uint64]*Function{}, locations: map[uint64]*Location{}}
	// Fields come in any order, so each pass takes those that refer only to what the earlier ones did.
	hasTypes := false
	for f := range d.fields(data) {
		if hasTypes = hasTypes || f.tag == profileSampleType; f.tag == profileString {
			d.strings = append(d.strings, string(f.data))
		}
	}
	if d.err != nil || !hasTypes || len(d.strings) == 0 || d.strings[0] != "" {
		return nil, ErrNotPprof
	}
	for f := range d.fields(data) {
		d.readPlain(p, f)
	}
	for f := range d.fields(data) {
		if f.tag == profileLocation {
			p.Location = append(p.Location, d.location(f.data))
		}
	}
	for f := range d.fields(data) {
		if f.tag == profileSample {
			p.Sample = append(p.Sample, d.sample(f.data, len(p.SampleType)))
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return p, nil
}

// readPlain takes the fields that refer to nothing but strings.
func (d *decoder) readPlain(p *Profile, f field) {
	switch f.tag {
	case profileSampleType:
		p.SampleType = append(p.SampleType, d.valueType(f.data))
	case profileMapping:
		n := d.scalars(f.data)
		m := &Mapping{n[mappingID], n[mappingStart], d.string(n[mappingFile])}
		p.Mapping = append(p.Mapping, define(d, d.mappings, "mapping", m.ID, m))
	case profileFunction:
		n := d.scalars(f.data)
		function := &Function{n[functionID], d.string(n[functionName]), d.string(n[functionSystemName]), d.string(n[functionSource])}
		p.Function = append(p.Function, define(d, d.functions, "function", function.ID, function))
	case profileTime:
		if p.TimeNanos != 0 {
			d.failf("it is several profiles in one file")
		}
		p.TimeNanos = int64(f.number)
	case profileDuration:
		p.DurationNanos = int64(f.number)
	case profilePeriodType:
		p.PeriodType = d.valueType(f.data)
	case profilePeriod:
		p.Period = int64(f.number)
	}
}

func (d *decoder) location(data []byte) *Location {
	n := d.scalars(data)
	l := &Location{ID: n[locationID], Address: n[locationAddress], Mapping: d.mappings[n[locationMapping]]}
	for f := range d.fields(data) {
		if f.tag != locationLine {
			continue
		}
		line := d.scalars(f.data)
		function := d.functions[line[lineFunction]]
		if function == nil {
			d.failf("there is no function %d", line[lineFunction])
		}
		l.Line = append(l.Line, Line{function, int64(line[lineLine])})
	}
	return define(d, d.locations, "location", l.ID, l)
}

func (d *decoder) sample(data []byte, values int) (s Sample) {
	for f := range d.fields(data) {
		switch f.tag {
		case sampleLocation:
			s.Location = slices.Grow(s.Location, len(f.data)/2)
			for id := range d.numbers(f) {
				l := d.locations[id]
				if l == nil {
					d.failf("there is no location %d", id)
				}
				s.Location = append(s.Location, l)
			}
		case sampleValue:
			for value := range d.numbers(f) {
				s.Value = append(s.Value, int64(value))
			}
		case sampleLabel:
			n := d.scalars(f.data)
			s.Label = append(s.Label, Label{d.string(n[labelKey]), d.string(n[labelStr]), int64(n[labelNum])})
		}
	}
	if len(s.Value) != values {
		d.failf("a sample has %d values for %d types", len(s.Value), values)
	}
	return s
}
