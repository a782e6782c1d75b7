package limits

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
)

// Feed tells a Ledger of one kind's stored objects, whichever replica writes them.
type Feed interface {
	// CatchUp returns once the Ledger has been told of every write that this process has acknowledged.
	CatchUp(ctx context.Context) error
}

// catchUpPatience bounds the wait for a Feed.
const catchUpPatience = 5 * time.Second

// Ledger keeps a running total of what each namespace uses, so that no request has to count.
type Ledger struct {
	clock clock.PassiveClock
	feeds []Feed

	mutex    sync.Mutex
	accounts map[string]*account
}

// account is one namespace's part of the Ledger.
type account struct {
	// entries holds only the objects that weigh anything, and stored is their sum.
	entries map[types.UID]entry
	stored  weight
	// reservations are the admitted writes that a Feed may not have reported yet.
	reservations []*reservation
	oldVersions  oldVersions
}

type entry struct {
	weight
	resource string
	// steered is how many bytes steering has added past the limit.
	steered int64
}

// reservation holds room for a write, so that concurrent writes can't all take the same.
type reservation struct {
	uid    types.UID
	weight weight
	// replaced is the weight in bytes of the version that the write makes an old one.
	replaced int64
	// ended is closed with the request.
	ended <-chan struct{}
}

// NewLedger returns an empty Ledger.
func NewLedger(clock clock.PassiveClock) *Ledger {
	return &Ledger{clock: clock, accounts: map[string]*account{}}
}

// AddFeed must be called for each Book before the first request.
func (l *Ledger) AddFeed(feed Feed) {
	l.feeds = append(l.feeds, feed)
}

// Book is where a Feed enters the objects of one kind.
type Book struct {
	ledger   *Ledger
	resource string
}

// Book returns the Book of a kind.
func (l *Ledger) Book(resource string) Book {
	return Book{l, resource}
}

// Replace enters all objects of the kind, and forgets any other.
func (b Book) Replace(objects []runtime.Object) {
	weighty := map[types.UID]object{}
	for _, stored := range objects {
		if o := stored.(object); weigh(o) != (weight{}) {
			weighty[o.GetUID()] = o
		}
	}
	b.ledger.mutex.Lock()
	defer b.ledger.mutex.Unlock()
	for _, a := range b.ledger.accounts {
		for uid, known := range a.entries {
			if known.resource == b.resource && weighty[uid] == nil {
				a.enter(uid, b.resource, weight{})
			}
		}
	}
	for uid, o := range weighty {
		b.ledger.accountOf(o.GetNamespace()).enter(uid, b.resource, weigh(o))
	}
}

// Set enters an object that is new or has changed.
func (b Book) Set(stored runtime.Object) {
	o := stored.(object)
	w := weigh(o)
	b.ledger.edit(o.GetNamespace(), func(a *account) {
		isRewrite := func(r *reservation) bool { return r.uid == o.GetUID() && r.replaced > 0 }
		if i := slices.IndexFunc(a.reservations, isRewrite); i >= 0 {
			a.oldVersions.add(a.reservations[i].replaced)
			a.reservations[i].replaced = 0
		}
		a.enter(o.GetUID(), b.resource, w)
	})
}

// Remove enters a deletion.
func (b Book) Remove(stored runtime.Object) {
	o := stored.(object)
	b.ledger.edit(o.GetNamespace(), func(a *account) {
		a.oldVersions.add(a.entries[o.GetUID()].bytes)
		a.enter(o.GetUID(), b.resource, weight{})
	})
}

// edit calls a function on a namespace's account, under the lock.
func (l *Ledger) edit(namespace string, change func(*account)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	a := l.accountOf(namespace)
	a.oldVersions.age(l.clock.Now())
	change(a)
	if a.isEmpty() {
		delete(l.accounts, namespace)
	}
}

// Tidy forgets the namespaces whose last old versions have aged away, such as deleted ones.
func (l *Ledger) Tidy() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for namespace, a := range l.accounts {
		if a.oldVersions.age(l.clock.Now()); a.isEmpty() {
			delete(l.accounts, namespace)
		}
	}
}

// LargeBytes returns what counts against storedBytes, in all namespaces together.
func (l *Ledger) LargeBytes() int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var total int64
	for _, a := range l.accounts {
		total += a.stored.bytes
	}
	return total
}

func (l *Ledger) accountOf(namespace string) *account {
	if l.accounts[namespace] == nil {
		l.accounts[namespace] = &account{entries: map[types.UID]entry{}}
	}
	return l.accounts[namespace]
}

// settle makes a namespace's account exact. It drops the reservations of requests that have ended, once the Feeds
// have reported whatever those wrote.
func (l *Ledger) settle(ctx context.Context, namespace string) error {
	ended := map[*reservation]bool{}
	l.edit(namespace, func(a *account) {
		for _, r := range a.reservations {
			select {
			case <-r.ended:
				ended[r] = true
			default:
			}
		}
	})
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	for _, feed := range l.feeds {
		if err := feed.CatchUp(ctx); err != nil {
			return err
		}
	}
	l.edit(namespace, func(a *account) {
		a.reservations = slices.DeleteFunc(a.reservations, func(r *reservation) bool { return ended[r] })
	})
	return nil
}

func (a *account) isEmpty() bool {
	return len(a.entries) == 0 && len(a.reservations) == 0 && a.oldVersions.bytes == 0
}

func (a *account) enter(uid types.UID, resource string, w weight) {
	before := a.entries[uid]
	a.stored = a.stored.beyond(before.weight).plus(w)
	if w == (weight{}) {
		delete(a.entries, uid)
	} else {
		a.entries[uid] = entry{weight: w, resource: resource, steered: before.steered}
	}
}

// use returns what is stored and reserved, leaving out the reservations for one object. Its cost grows only with the requests in flight.
func (a *account) use(except types.UID) weight {
	total := a.stored
	counted := map[types.UID]weight{}
	for _, r := range a.reservations {
		if r.uid != except {
			extra := r.weight.beyond(a.entries[r.uid].plus(counted[r.uid]))
			total, counted[r.uid] = total.plus(extra), counted[r.uid].plus(extra)
		}
	}
	return total
}
