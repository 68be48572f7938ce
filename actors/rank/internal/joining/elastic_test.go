package joining_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// tableWithSpares is that of a job which only its spares make elastic.
func (r *rank) tableWithSpares() {
	flag, err := proto.Marshal(&wire.Table{Elastic: true})
	if err != nil {
		r.T.Fatal(err)
	}
	r.tableOf(append(parttest.Encode(hosts, 0), flag...))
}

func (r *rank) moveToAnotherRoot() {
	r.rootDown(mesh.Silent)
	r.Pass(time.Second)
	r.link.remote++
	r.rootUp()
}

func TestNumberedRankBesideSparesGivesUpItsPortForAnotherRoot(t *testing.T) {
	r := waiting(t)
	r.tableWithSpares()
	r.Take()
	r.rejoin()
	r.Confirm(1)
	r.Take()
	r.moveToAnotherRoot()
	r.Expect(`
		dial
		drop port 1021
		check in for seat 20 from port 1022, after epoch 1, in epoch id 0`)
}

func TestNumberedRankThatLearnsOfSparesTooLateEntersNoEpoch(t *testing.T) {
	r := waiting(t)
	r.Confirm(1)
	r.moveToAnotherRoot()
	r.Take()
	r.tableWithSpares()
	r.Expect(`
		drop port 1020
		check in for seat 20 from port 1021, after epoch 0, in epoch id 0`)
}

// That is how a further Run finds a hosted root: it may first reach the one that is stopping.
func TestRankKeepsAPortThatTheEarlierRootNeverConfirmed(t *testing.T) {
	r := waiting(t)
	r.moveToAnotherRoot()
	r.Take()
	r.Confirm(1)
	r.Take()
	r.tableWithSpares()
	r.Expect("epoch 1 has formed, with seat 20 and 0 early events")
}

func TestRankOnASharedEndpointCannotTellWhetherItWasConfirmed(t *testing.T) {
	r := waiting(t)
	r.SharesEndpoint = true
	r.moveToAnotherRoot()
	r.Take()
	r.tableWithSpares()
	r.Expect(`
		drop port 1020
		check in for seat 20 from port 1021, after epoch 0, in epoch id 0`)
}
