package proxy

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// network is a listener whose connections pass, below TLS, through wires that delay or drop bytes.
type network struct {
	net.Listener
	oneWay atomic.Int64

	mu               sync.Mutex
	wires            map[*wire]struct{}
	cuts, blackholes int
}

type wire struct {
	client net.Conn
	dead   atomic.Bool
}

func newNetwork(listener net.Listener) *network {
	return &network{Listener: listener, wires: map[*wire]struct{}{}}
}

func (n *network) Accept() (net.Conn, error) {
	for {
		client, err := n.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if w := n.admit(client); w != nil {
			near, far := net.Pipe()
			go n.carry(w, client, near)
			go func() {
				n.carry(w, near, client)
				n.mu.Lock()
				defer n.mu.Unlock()
				delete(n.wires, w)
			}()
			return far, nil
		}
		_ = client.Close()
	}
}

func (n *network) admit(client net.Conn) *wire {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cuts > 0 {
		return nil
	}
	w := &wire{client: client}
	w.dead.Store(n.blackholes > 0)
	n.wires[w] = struct{}{}
	return w
}

// carry copies one way. It reads ahead of what it writes, so that delay does not limit throughput.
func (n *network) carry(w *wire, to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, bufferSize); ; {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !w.dead.Load() {
				inFlight <- packet{bytes.Clone(buffer[:size]), time.Now().Add(time.Duration(n.oneWay.Load()))}
			}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		// A failed write means a closed end, which the other direction passes on.
		_, _ = to.Write(p.data)
	}
	if to != w.client || !w.dead.Load() {
		_ = to.Close()
	}
	if from == w.client {
		_ = from.Close()
	}
}

func (n *network) Close() error {
	n.cut()
	return n.Listener.Close()
}

func (n *network) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.wires)
}

func (n *network) cut() (end func()) {
	return n.begin(&n.cuts, func(w *wire) { _ = w.client.Close() })
}

func (n *network) blackhole() (end func()) {
	return n.begin(&n.blackholes, func(w *wire) { w.dead.Store(true) })
}

func (n *network) begin(inForce *int, harm func(*wire)) (end func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*inForce++
	for w := range n.wires {
		harm(w)
	}
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		*inForce--
	})
}
