package netio_test

import (
	"context"
	"fmt"
	"io"

	"github.com/muster/muster/netio"
)

// A root makes an ID, and only a process that has it can connect.
func Example() {
	root, err := netio.NewRootEndpoint(netio.Config{}, "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer func() { _ = root.Close() }()
	go func() {
		if conn, err := root.Accept(); err == nil {
			fmt.Fprint(conn, "hello from the root")
			_ = conn.Close()
		}
	}()

	// Another process would get the ID from messages.ParseID(token).
	endpoint, err := netio.NewEndpoint(netio.Config{ID: root.ID()})
	if err != nil {
		panic(err)
	}
	defer func() { _ = endpoint.Close() }()
	conn, err := endpoint.DialRoot(context.Background())
	if err != nil {
		panic(err)
	}
	defer func() { _ = conn.Close() }()

	text, err := io.ReadAll(conn)
	fmt.Println(string(text), err)
	// Output: hello from the root <nil>
}
