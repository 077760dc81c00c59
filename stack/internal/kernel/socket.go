package kernel

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// An inetSocket is a line of /proc/net/tcp or its like.
type inetSocket struct {
	local, remote  netip.AddrPort
	state          uint64
	unsent, unread uint64
	inode          uint64 // 0 for a connection that has not been accepted
}

// TCP's states (include/net/tcp_states.h).
const (
	stateSynSent = 2
	stateListen  = 10
)

// parseAddress reads "0100007F:1F90", whose address is in words of the processor's order.
func parseAddress(text string) (netip.AddrPort, bool) {
	digits, portText, _ := strings.Cut(text, ":")
	raw, err := hex.DecodeString(digits)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	addr, ok := netip.AddrFromSlice(raw)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port)), ok && err == nil && portErr == nil
}

func parseSocket(line string) (s inetSocket, ok bool) {
	words := strings.Fields(line)
	if len(words) < 10 {
		return s, false
	}
	local, hasLocal := parseAddress(words[1])
	remote, hasRemote := parseAddress(words[2])
	s.local, s.remote = local, remote
	s.state, _ = strconv.ParseUint(words[3], 16, 8)
	unsent, unread, _ := strings.Cut(words[4], ":")
	s.unsent, _ = strconv.ParseUint(unsent, 16, 32)
	s.unread, _ = strconv.ParseUint(unread, 16, 32)
	s.inode, _ = strconv.ParseUint(words[9], 10, 64)
	return s, hasLocal && hasRemote
}

type tableKey struct{ namespace, name string }

type endpoints struct{ local, remote netip.AddrPort }

// A socketTable is read only as far as the sockets asked for. Listeners come first,
// so a server that waits for connections costs little however many it has.
type socketTable struct {
	file        *os.File
	lines       *bufio.Scanner
	byInode     map[uint64]inetSocket
	byEndpoints map[endpoints]inetSocket
}

func (m *Machine) socketTable(pid int, name string) *socketTable {
	namespace, _ := os.Readlink(procPath(pid, "ns/net"))
	key := tableKey{namespace, name}
	if m.sockets[key] == nil {
		t := &socketTable{byInode: map[uint64]inetSocket{}, byEndpoints: map[endpoints]inetSocket{}}
		t.file, _ = os.Open(procPath(pid, "net/"+name)) // without it, the table is empty
		t.lines, m.sockets[key] = bufio.NewScanner(t.file), t
	}
	return m.sockets[key]
}

func (t *socketTable) close() { _ = t.file.Close() }

// find reads on until a key is in one of the table's indexes.
func find[K comparable](t *socketTable, index map[K]inetSocket, key K) (inetSocket, bool) {
	for {
		if s, found := index[key]; found || !t.lines.Scan() {
			return s, found
		}
		if s, ok := parseSocket(t.lines.Text()); ok {
			t.byInode[s.inode], t.byEndpoints[endpoints{s.local, s.remote}] = s, s
		}
	}
}

func (m *Machine) onSocket(w *Wait, d descriptor, inode uint64) {
	w.Class, w.Thing, w.MayBeTimed = "socket", "a socket", true
	w.Blocked, w.Idle = w.Action == toWrite || w.Action == toConnect, w.Action == toAccept
	switch protocol := protocolOf(d.path()); protocol {
	case "TCP", "TCPv6", "UDP", "UDPv6":
		m.onInetSocket(w, d, inode, strings.Replace(strings.ToLower(protocol), "v6", "6", 1))
	case "UNIX", "UNIX-STREAM":
		m.onUnixSocket(w, d, inode)
	default:
		w.Thing, w.Idle = strings.Replace("a "+protocol+" socket", "  ", " ", 1), !w.Blocked
	}
}

func (m *Machine) onInetSocket(w *Wait, d descriptor, inode uint64, tableName string) {
	table := m.socketTable(d.pid, tableName)
	s, found := find(table, table.byInode, inode)
	switch {
	case !found:
		w.Detail = "it has no address by now"
		return
	case s.state == stateListen:
		w.Action, w.Thing, w.Idle = toAccept, s.local.String(), true
		return
	case s.remote.Port() == 0:
		w.Thing, w.Idle = "the socket at "+s.local.String(), !w.Blocked
		return
	case s.state == stateSynSent:
		w.Action, w.Blocked = toConnect, true
	}
	w.Peer, w.Thing = s.remote.String(), s.remote.String()
	w.Detail = "local " + s.local.String() + queued(s.unsent, "not acknowledged") + queued(s.unread, "not read here")
	if !s.remote.Addr().IsLoopback() && s.remote.Addr() != s.local.Addr() {
		return
	}
	// An IPv6 socket may have an IPv4 peer.
	for _, name := range []string{tableName, tableName[:3], tableName[:3] + "6"} {
		table = m.socketTable(d.pid, name)
		if peer, found := find(table, table.byEndpoints, endpoints{s.remote, s.local}); found {
			m.addPeer(w, d, peer.inode, peer.unread)
			if peer.inode == 0 {
				w.Holders = m.socketHolders(d, m.listener(d.pid, name, s.remote))
			}
			return
		}
	}
}

// listener returns the inode of the socket that takes connections to an address, or 0.
func (m *Machine) listener(pid int, tableName string, addr netip.AddrPort) uint64 {
	for _, s := range m.socketTable(pid, tableName).byInode {
		if s.state == stateListen && s.local.Port() == addr.Port() && (s.local.Addr().IsUnspecified() || s.local.Addr() == addr.Addr()) {
			return s.inode
		}
	}
	return 0
}

// addPeer adds what is known of a peer on the same machine.
func (m *Machine) addPeer(w *Wait, d descriptor, inode, unread uint64) {
	w.Detail += queued(unread, "not read by the peer")
	if inode == 0 {
		w.Detail += ", not accepted yet"
	}
	w.Detail = strings.TrimPrefix(w.Detail, ", ")
	w.Blocked = w.Blocked || unread > 0 || inode == 0
	w.Holders = m.socketHolders(d, inode)
}

func (m *Machine) socketHolders(waiter descriptor, inode uint64) func(bool) Holders {
	if inode == 0 {
		return nil
	}
	return func(everywhere bool) Holders {
		return m.holders(waiter.pid, fmt.Sprintf("socket:[%d]", inode), everywhere, func(descriptor) bool { return true })
	}
}

func queued(bytes uint64, how string) string {
	if bytes == 0 {
		return ""
	}
	return fmt.Sprintf(", %d bytes %s", bytes, how)
}

// A unixSocket is the kernel's answer about one (sock_diag(7)).
type unixSocket struct {
	path      string
	listening bool
	connected bool
	peer      uint64
	unread    uint64
}

func (m *Machine) onUnixSocket(w *Wait, d descriptor, inode uint64) {
	w.Thing = "a Unix socket"
	namespace, _ := os.Readlink(procPath(d.pid, "ns/net"))
	if m.unix[namespace] == nil {
		m.unix[namespace] = openUnixSockets(d.pid, namespace)
	}
	s, err := m.unix[namespace].ask(inode)
	if err != nil {
		w.Detail = "its peer is unknown: " + err.Error()
		return
	}
	if s.listening {
		w.Action, w.Idle = toAccept, true
	}
	w.Path = s.path
	if s.connected {
		peer, _ := m.unix[namespace].ask(s.peer)
		m.addPeer(w, d, s.peer, peer.unread)
		if peer.path != "" {
			w.Path, w.Peer = peer.path, peer.path
		}
	}
	if w.Path != "" {
		w.Thing = "the Unix socket " + w.Path
	}
}
