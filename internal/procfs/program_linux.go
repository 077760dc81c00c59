package procfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Program is equal for processes that run one executable, and have the same parts of the same files mapped as code.
// It costs far less than opening them. It is empty if that cannot be told, or the caller may not read the process.
func Program(pid int) string { return program(pid, appendQueried) }

func program(pid int, query func(key []byte, maps int) ([]byte, error)) string {
	dir := "/proc/" + strconv.Itoa(pid) + "/"
	memory, err := unix.Open(dir+"mem", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	_ = unix.Close(memory)
	// In two containers or two snapshots, one device and inode can be different files.
	key := make([]byte, 0, 512)
	for _, link := range [...]string{"ns/mnt", "exe"} {
		text, err := os.Readlink(dir + link)
		if err != nil {
			return ""
		}
		key = append(append(key, text...), 0)
	}
	maps, err := unix.Open(dir+"maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(maps)
	whole, err := query(key, maps)
	if err != nil { // before Linux 6.11
		whole = appendListed(key, dir+"maps")
	}
	if len(whole) == len(key) {
		return ""
	}
	return string(whole)
}

// appendQueried asks for the mappings of code one by one, which spares the kernel the text of all the others.
func appendQueried(key []byte, maps int) ([]byte, error) {
	const procmapQuery = 0xc0686611
	const executable, coveringOrNext, fileBacked = 0x04, 0x10, 0x20
	var q struct { // struct procmap_query, in linux/fs.h
		size, queryFlags, queryAddr                uint64
		start, end, flags, pageSize, offset, inode uint64
		major, minor                               uint32
		_                                          [3]uint64 // ask for no name and no build ID
	}
	q.size, q.queryFlags = uint64(unsafe.Sizeof(q)), executable|coveringOrNext|fileBacked
	for ; ; q.queryAddr = q.end {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(maps), procmapQuery, uintptr(unsafe.Pointer(&q)))
		if errors.Is(errno, unix.ENOENT) {
			return key, nil
		} else if errno != 0 {
			return nil, errno
		}
		for _, n := range [...]uint64{unix.Mkdev(q.major, q.minor), q.inode, q.offset, q.end - q.start} {
			key = binary.AppendUvarint(key, n)
		}
	}
}

func appendListed(key []byte, maps string) []byte {
	text, _ := os.ReadFile(maps)
	for line := range bytes.Lines(text) {
		if _, mapped, _ := bytes.Cut(line, []byte(" ")); bytes.IndexByte(mapped, '/') >= 0 {
			key = append(key, mapped...) // the mode, offset, device, inode and path
		}
	}
	return key
}
