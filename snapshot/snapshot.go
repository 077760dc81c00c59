// Package snapshot saves a [code.Source] in a file, to be compared later.
//
// A snapshot holds bytes and references rather than hashes or text, so it
// compares and prints as its source did, in this release and in every later one.
// docs/snapshot.md gives the format.
package snapshot

import (
	"bytes"
	"errors"
	"hash/crc32"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
)

const magic = "\x89sonde snapshot\n"

// version is raised with each new field or new number in the model, so that an
// older sonde refuses a file rather than missing part of it. Every earlier
// version must still open: testdata has a snapshot of each.
const version = uint32(code.Latest)

const (
	maxFrame = 1<<31 - 1 // bounds an index or a chunk once it is decompressed
	maxDepth = 64        // far more than directories, archives and snapshots ever nest
)

var (
	errTooLarge = advice.Errorf("a function, a file or the list of symbols is over a snapshot's limit of 2 GiB; leave that file out")
	errTooDeep  = errors.New("archives, links and snapshots nest deeper than a snapshot's limit of 64")
)

// Is reports whether data starts like a snapshot, of any version.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

func checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, crc32.IEEETable, data) }

// The numbers of each message's fields. None is ever reused.
const (
	indexArch = 1 + iota
	indexPartial
	indexSymbol
	indexChunk
	indexMember
	indexSkip
	indexWarning
	indexVersion
	indexStripped
	indexUnread
	indexImage
	indexOnceOtherwise
)

const (
	symbolName = 1 + iota
	symbolKey
	symbolScope
	symbolAddress
	symbolSize
	symbolDatum
	symbolAnonymous
	symbolAlias
	symbolSince
	symbolPrivate
)

const (
	chunkSize = 1 + iota
	chunkRecords
)

const (
	memberPath = 1 + iota
	memberSize
	memberError
	memberMode
	memberOwner
	memberLink
)

const (
	unreadReason = 1 + iota
	unreadContainer
)

const (
	imageFrameSize = 1 + iota
	imageBase
	imageLacksCode
)

const (
	skipFile = 1 + iota
	skipName
	skipReason
	skipHarmless
)

const (
	functionName = 1 + iota
	functionArch
	functionBlock
	functionConstant
	functionFact
	functionUnknown
	functionError
	functionWithoutDebug
)

const (
	blockName = 1 + iota
	blockAddress
	blockBytes
	blockRef
	blockAddressTaken
	blockFollows
)

const (
	refOffset = 1 + iota
	refWidth
	refKind
	refMask
	refTarget
	refOr
)

const (
	targetKind = 1 + iota
	targetIndex
	targetOffset
	targetName
)

const (
	factFacet = 1 + iota
	factName
	factValue
	factTarget
	factHeadline
	factSince
)
