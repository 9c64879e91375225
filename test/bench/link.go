package main

import (
	"context"
	"net"

	"golang.org/x/time/rate"
)

// narrowLink relays connections on loopback to an address, until the context ends. Together they
// get that many bits a second in each direction. It gives the address at which it listens.
func narrowLink(ctx context.Context, to string, bitsPerSecond int) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	const packet, burst = 16 << 10, 256 << 10
	up, down := rate.NewLimiter(rate.Limit(bitsPerSecond/8), burst), rate.NewLimiter(rate.Limit(bitsPerSecond/8), burst)
	carry := func(to, from net.Conn, pace *rate.Limiter) {
		defer to.Close()
		for buffer := make([]byte, packet); ; {
			size, err := from.Read(buffer)
			if err != nil || pace.WaitN(ctx, size) != nil {
				return
			}
			if _, err := to.Write(buffer[:size]); err != nil {
				return
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			go carry(far, near, up)
			go carry(near, far, down)
		}
	}()
	return listener.Addr().String(), nil
}
