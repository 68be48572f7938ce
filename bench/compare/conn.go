package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/bench"
	"github.com/muster/muster/internal/tlsconn"
)

// connRankVar makes this program one end of the net.Conn or tls.Conn baseline.
const connRankVar = "COMPARE_CONN_RANK"

// runConn hands the ends of one TCP connection to two copies of this program.
func (l launcher) runConn(ctx context.Context, cancel func(), j job) (out []byte, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	open := []io.Closer{listener}
	defer func() {
		for _, c := range open {
			err = cmp.Or(err, c.Close())
		}
	}()
	dial := func() (*net.TCPConn, error) { return net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)) }
	threads := fmt.Sprint("GOMAXPROCS=", max(runtime.GOMAXPROCS(0)/2, 1)) // as muster run gives two ranks
	var ranks []*exec.Cmd
	for rank, connect := range []func() (*net.TCPConn, error){dial, listener.AcceptTCP} {
		conn, err := connect()
		if err != nil {
			return nil, err
		}
		open = append(open, conn)
		file, err := conn.File()
		if err != nil {
			return nil, err
		}
		open = append(open, file)
		cmd := command(ctx, l.self, l.budget.String(), strings.Join(j.ops(), ","), j.peer)
		cmd.Env, cmd.ExtraFiles = append([]string{threads}, append(os.Environ(), fmt.Sprint(connRankVar, "=", rank))...), []*os.File{file}
		ranks = append(ranks, cmd)
	}
	return runAll(cancel, ranks...)
}

func connRank() error {
	rank, rankErr := strconv.Atoi(os.Getenv(connRankVar))
	budget, budgetErr := time.ParseDuration(os.Args[1])
	cases, casesErr := bench.ParseCases(os.Args[2])
	conn, connErr := net.FileConn(os.NewFile(3, "conn"))
	if err := errors.Join(rankErr, budgetErr, casesErr, connErr); err != nil {
		return err
	}
	if os.Args[3] == "tls.Conn" {
		var err error
		if conn, err = withTLS(conn, rank); err != nil {
			return err
		}
	}
	p, report := pair{conn}, bench.Report{Ranks: 2}
	for _, c := range cases {
		timing, err := bench.Measure(p, bench.RoundTrip(rank, c.Bytes, p.send, p.recv), budget)
		if err != nil {
			return err
		}
		report.Results = append(report.Results, bench.Result{Case: c, Timing: timing})
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}

// withTLS returns one end of a TLS 1.3 connection, with crypto/tls's defaults otherwise.
func withTLS(conn net.Conn, rank int) (net.Conn, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}
	if rank == 0 {
		return tls.Client(conn, config), nil
	}
	certificate, err := tlsconn.SelfSigned()
	config.Certificates = []tls.Certificate{certificate}
	return tls.Server(conn, config), err
}

// pair is the bench.Team of a connection's two ends.
type pair struct{ conn net.Conn }

func (p pair) send(buf []byte) error {
	_, err := p.conn.Write(buf)
	return err
}

func (p pair) recv(buf []byte) error {
	_, err := io.ReadFull(p.conn, buf)
	return err
}

func (p pair) Barrier() error {
	_, err := p.Max(0)
	return err
}

func (p pair) Max(mine int64) (int64, error) {
	var theirs int64
	err := cmp.Or(binary.Write(p.conn, binary.BigEndian, mine), binary.Read(p.conn, binary.BigEndian, &theirs))
	return max(mine, theirs), err
}
