package pdb

import (
	"encoding/binary"
	"fmt"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/binread"
)

const msfMagic = "Microsoft C/C++ MSF 7.00\r\n\x1aDS\x00\x00\x00"

// An msf is the container of a Windows PDB: numbered streams, each scattered
// over blocks of the file.
type msf struct {
	data      []byte
	blockSize uint64
	streams   []msfStream
}

type msfStream struct {
	size   uint64
	blocks []byte // a four-byte number for each
}

func parseMSF(data []byte) (*msf, error) {
	in := binread.At("MSF header", data, uint64(len(msfMagic)))
	m := &msf{data: data, blockSize: uint64(in.U32())}
	in.Skip(8)
	directorySize := uint64(in.U32())
	in.Skip(4)
	if m.blockSize < 512 || m.blockSize&(m.blockSize-1) != 0 {
		in.Failf("%d is no block size", m.blockSize)
		return nil, in.Err()
	}
	// The header lists the blocks that list the directory's blocks.
	listSize := m.listSize(directorySize)
	root := msfStream{listSize, in.Bytes(m.listSize(listSize))}
	if in.Err() != nil {
		return nil, in.Err()
	}
	list, err := m.gather(root)
	if err != nil {
		return nil, err
	}
	directory, err := m.gather(msfStream{directorySize, list})
	if err != nil {
		return nil, err
	}
	return m, m.readDirectory(directory)
}

// listSize returns the size of the list of a stream's blocks.
func (m *msf) listSize(size uint64) uint64 { return (size + m.blockSize - 1) / m.blockSize * 4 }

func (m *msf) readDirectory(directory []byte) error {
	const deleted = 0xffffffff
	in := binread.New("MSF directory", directory)
	m.streams = make([]msfStream, in.Count(uint64(in.U32()), 4))
	var total uint64
	for i := range m.streams {
		if size := in.U32(); size != deleted {
			m.streams[i].size = uint64(size)
			total += uint64(size)
		}
	}
	if total > uint64(len(m.data)) {
		in.Failf("the streams have %d bytes, and the file %d (%w)", total, len(m.data), advice.ErrDamaged)
	}
	for i := range m.streams {
		m.streams[i].blocks = in.Bytes(m.listSize(m.streams[i].size))
	}
	return in.Err()
}

func (m *msf) gather(s msfStream) ([]byte, error) {
	if s.size > uint64(len(m.data)) {
		return nil, advice.Damagedf("a stream of %d bytes is larger than the file (truncated or corrupt)", s.size)
	}
	data := make([]byte, 0, s.size)
	for list := s.blocks; len(list) >= 4; list = list[4:] {
		number := uint64(binary.LittleEndian.Uint32(list))
		block, ok := binread.Slice(m.data, number*m.blockSize, min(m.blockSize, s.size-uint64(len(data))))
		if !ok {
			return nil, advice.Damagedf("block %d lies past the end of the file (truncated or corrupt)", number)
		}
		data = append(data, block...)
	}
	return data, nil
}

// stream returns a reader over a stream, which carries any error in finding it.
func (m *msf) stream(name string, index uint32) binread.Reader {
	var data []byte
	err := fmt.Errorf("there is no stream %d", index)
	if uint64(index) < uint64(len(m.streams)) {
		data, err = m.gather(m.streams[index])
	}
	in := binread.New(name, data)
	if err != nil {
		in.Failf("%v", err)
	}
	return in
}
