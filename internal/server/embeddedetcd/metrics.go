package embeddedetcd

import "github.com/prometheus/client_golang/prometheus"

// Describe implements prometheus.Collector. It describes nothing, as the series depend on what the server is asked to do later.
func (*Server) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *Server) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	size, used, quota := s.sizes()
	gauge("vworkspace_store_size_bytes", "Size of the embedded store's database file.", size)
	gauge("vworkspace_store_used_bytes", "The part of that file that holds data.", used)
	gauge("vworkspace_store_quota_bytes", "The size at which the embedded store refuses writes.", quota)
	if kept := s.keeping.Load(); kept != nil {
		gauge("vworkspace_store_last_snapshot_timestamp_seconds", "When the newest kept snapshot was taken, or 0 if there is none.", kept.newest)
		gauge("vworkspace_store_snapshot_interval_seconds", "How often the store is snapshotted.", int64(kept.interval.Seconds()))
		gauge("vworkspace_store_snapshots", "How many snapshots are kept.", int64(kept.count))
	}
}
