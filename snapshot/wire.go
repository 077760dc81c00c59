package snapshot

import (
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/protobuf"
)

// Messages are Protocol Buffers. A field whose value is zero is left out, so a
// file from before a field existed reads as if it were zero.
type (
	encoder struct{ protobuf.Encoder }
	decoder struct{ protobuf.Decoder }
)

func decode(data []byte, err *error) decoder { return decoder{protobuf.Decoder{Rest: data, Err: err}} }

func (d *decoder) message() decoder { return decoder{d.Message()} }

// text shares the decompressed bytes, which are on the heap and never change.
func (d *decoder) text() string { return binread.View(d.Bytes) }

func (d *decoder) unknown(message string) {
	*d.Err = fmt.Errorf("a %s has no field %d", message, d.Field)
}
