package vm

import "testing"

func FuzzTables(f *testing.F) {
	f.Add([]byte("\x02\x14\x09\x80\x01\x00\x00\x00\x3b\x07\x47\x81\x5b"), 5)
	f.Fuzz(func(_ *testing.T, data []byte, offset int) {
		for _, flagged := range []bool{false, true} {
			(&Layout{release: release{flaggedPositions: flagged}}).positionAt(data, offset)
		}
		exitPositions(data, 17)
		if len(data) > 0 {
			bytecodeSizes(data).of(data)
		}
	})
}
