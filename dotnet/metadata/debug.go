package metadata

import (
	"fmt"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/internal/compressed"
	"github.com/sonde-tools/sonde/internal/binread"
)

// HiddenLine is the line of a sequence point whose code has no source.
const HiddenLine = 0xfeefee

// A SequencePoint says that the IL from an offset on came from a span of source.
type SequencePoint struct {
	Offset             uint32
	File               string
	Line, Column       int
	EndLine, EndColumn int
}

// Hidden reports whether the compiler made the code up.
func (p SequencePoint) Hidden() bool { return p.Line == HiddenLine }

// A Local is the source name of a local variable over a range of IL.
type Local struct {
	Index      int
	Name       string
	Start, End uint32
}

// SequencePoints returns a method's sequence points from a portable PDB, in the
// order of their offsets.
func (r *Reader) SequencePoints(method Token) ([]SequencePoint, error) {
	if method.Table() != MethodDef || !r.Has(MethodDebugInformation.Token(method.Row())) {
		return nil, nil
	}
	blob, ok := r.BlobAt(r.Uint(MethodDebugInformationSequencePoints, method.Row()))
	if ok && len(blob) == 0 {
		return nil, nil
	}
	in := binread.New("sequence points", blob)
	compressed.Uint(&in) // the signature of the locals
	document := r.Uint(MethodDebugInformationDocument, method.Row())
	if document == 0 {
		document = compressed.Uint(&in)
	}
	file := r.documentName(&in, document)

	var points []SequencePoint
	var offset uint32
	var start sourcePosition
	for in.Len() > 0 {
		delta := compressed.Uint(&in)
		if delta == 0 && len(points) > 0 {
			file = r.documentName(&in, compressed.Uint(&in))
			continue
		}
		offset += delta
		point := start.next(&in)
		point.Offset, point.File = offset, file
		points = append(points, point)
	}
	if in.Err() != nil {
		return nil, fmt.Errorf("method %v: %w", method, in.Err())
	}
	return points, nil
}

// A sourcePosition is the start of the last point that was not hidden, from
// which the next is measured.
type sourcePosition struct {
	line, column int
	known        bool
}

func (s *sourcePosition) next(in *binread.Reader) SequencePoint {
	var columns int
	lines := int(compressed.Uint(in))
	if lines == 0 {
		columns = int(compressed.Uint(in))
	} else {
		columns = int(compressed.Int(in))
	}
	switch {
	case lines == 0 && columns == 0:
		return SequencePoint{Line: HiddenLine, EndLine: HiddenLine}
	case s.known:
		s.line += int(compressed.Int(in))
		s.column += int(compressed.Int(in))
	default:
		*s = sourcePosition{int(compressed.Uint(in)), int(compressed.Uint(in)), true}
	}
	if s.line < 0 {
		in.Failf("%d is no line number", s.line)
	}
	return SequencePoint{Line: s.line, Column: s.column, EndLine: s.line + lines, EndColumn: s.column + columns}
}

// documentName joins the parts of a document's name. A fault goes to user.
func (r *Reader) documentName(user *binread.Reader, row uint32) string {
	if name, ok := r.documents.Load(row); ok {
		return name.(string)
	}
	if row-1 >= r.Rows(Document) {
		user.Failf("there is no document %d", row)
		return ""
	}
	blob, _ := r.BlobAt(r.Uint(DocumentName, row))
	in := binread.New("document name", blob)
	var name strings.Builder
	separator := in.U8()
	for first := true; in.Len() > 0; first = false {
		part, ok := r.BlobAt(compressed.Uint(&in))
		if !ok || name.Len() > maxText {
			in.Failf("a part lies outside the #Blob heap, or the name has no end")
		}
		if !first && separator != 0 {
			name.WriteByte(separator)
		}
		name.Write(part)
	}
	if in.Err() != nil {
		user.Failf("%v", in.Err())
		return ""
	}
	r.documents.Store(row, name.String())
	return name.String()
}

// Locals returns the named local variables of a method from a portable PDB.
func (r *Reader) Locals(method Token) []Local {
	var locals []Local
	for scope := range r.Find(LocalScopeMethod, method) {
		start := r.Uint(LocalScopeStart, scope)
		for row := range r.List(LocalScopeVariables, scope) {
			locals = append(locals, Local{
				Index: int(r.Uint(LocalVariableIndex, row)), Name: strings.Clone(r.String(LocalVariableName, row)),
				Start: start, End: start + r.Uint(LocalScopeLength, scope),
			})
		}
	}
	return locals
}
