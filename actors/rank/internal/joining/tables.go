package joining

import (
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/table"
)

// tables lets the ranks of an actor system fetch and hold one copy between them.
var tables = struct {
	sync.Mutex
	entries map[tableKey]*tableEntry
}{entries: map[tableKey]*tableEntry{}}

type tableKey struct {
	system  *actor.ActorSystem
	epochID uint64
}

type tableEntry struct {
	table   *table.Table
	askedAt time.Time
	// users wait for the table, or are in its epoch.
	users map[*TableUser]uint64 // with the order in which they came
	came  uint64
}

// TableUser is one rank's access to the tables of its actor system.
type TableUser struct {
	System *actor.ActorSystem
	// Shared is called, on another goroutine, when a table that the rank waits for has come.
	Shared func(epochID uint64)
}

// use returns the table, or else whether this rank should be the one to ask for it.
func (u *TableUser) use(epochID uint64, canAsk bool, now time.Time) (t *table.Table, ask bool) {
	tables.Lock()
	defer tables.Unlock()
	key := tableKey{u.System, epochID}
	entry := tables.entries[key]
	if entry == nil {
		entry = &tableEntry{users: map[*TableUser]uint64{}}
		tables.entries[key] = entry
	}
	entry.came++
	entry.users[u] = entry.came
	if ask = canAsk && entry.table == nil && now.Sub(entry.askedAt) >= fetchTimeout/2; ask {
		entry.askedAt = now
	}
	return entry.table, ask
}

// share stores a table that the rank uses, and wakes the others that wait for it.
func (u *TableUser) share(epochID uint64, t *table.Table) *table.Table {
	tables.Lock()
	defer tables.Unlock()
	entry := tables.entries[tableKey{u.System, epochID}]
	if entry.table != nil {
		return entry.table
	}
	entry.table = t
	var others []*TableUser
	for user := range ordered.By(entry.users, func(user *TableUser) uint64 { return entry.users[user] }) {
		if user != u {
			others = append(others, user)
		}
	}
	if others != nil {
		go func() {
			for _, user := range others {
				user.Shared(epochID)
			}
		}()
	}
	return t
}

// Release is for a rank that is through with an epoch.
func (u *TableUser) Release(epochID uint64) {
	tables.Lock()
	defer tables.Unlock()
	key := tableKey{u.System, epochID}
	if entry := tables.entries[key]; entry != nil {
		if delete(entry.users, u); len(entry.users) == 0 {
			delete(tables.entries, key)
		}
	}
}
