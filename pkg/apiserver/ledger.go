package apiserver

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/utils/clock"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/limits"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/collector"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/storereader"
)

const ledgerTidyInterval = 10 * time.Minute

// namespacedKinds returns the storage of the kinds that tenants' objects are of.
func namespacedKinds(stores *storereader.Stores) []*store.REST {
	return []*store.REST{stores.Instances, stores.Operations, stores.Schedules, stores.RestorePoints}
}

// newLedger returns a Ledger that follows the store from when the server starts.
func newLedger(config *genericserver.RecommendedConfig, stores *storereader.Stores) (*limits.Ledger, error) {
	ledger := limits.NewLedger(clock.RealClock{})
	var feeds []*store.Feed
	for _, kind := range namespacedKinds(stores) {
		feed := kind.NewFeed(ledger.Book(kind.DefaultQualifiedResource.Resource))
		ledger.AddFeed(feed)
		feeds = append(feeds, feed)
	}
	return ledger, config.AddPostStartHook("namespace-limits", func(ctx genericserver.PostStartHookContext) error {
		for _, feed := range feeds {
			go feed.Run(ctx)
		}
		go collector.Pace(ctx, ledger.LargeBytes)
		go wait.Until(ledger.Tidy, ledgerTidyInterval, ctx.Done())
		return nil
	})
}
